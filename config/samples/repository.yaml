apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: app}
spec:
  repository: acme/app
  labels: [large]
  replicas: 2
  maxRunnerPods: 20
  setupCommand: [sh, -c, "mkdir -p _work/_tool"]
  template:
    spec:
      containers:
      - name: runner
        resources:
          requests: {cpu: 0.5, memory: 1Gi}
          limits: {memory: 4Gi}
