# For a namespace labelled pod-security.kubernetes.io/enforce=restricted. Jobs have no sudo and no Docker.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: restricted}
spec:
  organization: acme
  template:
    spec:
      securityContext:
        runAsNonRoot: true
        # Any will do. On OpenShift, which assigns one, leave this out.
        runAsUser: 100123
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: runner
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
