apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: prefetching}
spec:
  organization: acme
  docker: {}
  # `cache: {}` is enough for actions/cache. The two lists are fetched while a pod is idle.
  cache:
    images: [postgres:17]
    actions: [actions/checkout@v4, actions/cache@v4]
