# One warm runner for every five jobs of the last quarter of an hour. Leave `replicas` out of the pool's own manifest.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: build}
spec:
  scaleTargetRef: {apiVersion: paddock.dev/v1alpha1, kind: RunnerPool, name: build}
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
  - type: prometheus
    metadata:
      serverAddress: http://prometheus.monitoring:9090
      query: sum(increase(paddock_jobs_total{pool="build"}[15m]))
      threshold: "5"
