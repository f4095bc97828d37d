# Runs `container:`, `services:` and `docker://` actions with no privilege, even in a restricted namespace.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: containers}
spec:
  organization: acme
  containerJobs: {}
  template:
    spec:
      # Without the two security contexts, each image runs as its own user, and so `apt-get install` works as root.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: runner
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        # The job's container gets these.
        resources:
          requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 10Gi}
          limits: {memory: 4Gi}
