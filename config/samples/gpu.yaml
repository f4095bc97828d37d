# An idle runner holds its GPU, so keep few warm.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: gpu}
spec:
  organization: acme
  labels: [gpu]
  # Otherwise jobs that ask only for self-hosted would land here.
  defaultLabels: false
  maxRunnerPods: 4
  template:
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
      - name: runner
        resources:
          limits: {nvidia.com/gpu: 1, memory: 16Gi}
