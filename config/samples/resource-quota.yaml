# The quota has room for one pod more than the pool, which a rollout needs while old pods end.
apiVersion: v1
kind: ResourceQuota
metadata: {name: runners}
spec:
  hard: {requests.cpu: 11, requests.memory: 22Gi, limits.memory: 44Gi}
---
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: metered}
spec:
  organization: acme
  maxRunnerPods: 10
  template:
    spec:
      containers:
      - name: runner
        resources:
          requests: {cpu: 1, memory: 2Gi}
          limits: {memory: 4Gi}
