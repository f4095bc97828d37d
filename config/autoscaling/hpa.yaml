# One warm runner for every five open pull requests. The metric is yours to serve, with an adapter
# such as prometheus-adapter. Leave `replicas` out of the pool's own manifest.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: build}
spec:
  scaleTargetRef: {apiVersion: paddock.dev/v1alpha1, kind: RunnerPool, name: build}
  minReplicas: 2
  maxReplicas: 20
  metrics:
  - type: External
    external:
      metric: {name: open_pull_requests}
      target: {type: AverageValue, averageValue: "5"}
