# Reclaim gives a job two minutes at most. This has the agent cancel it in that time, so that GitHub
# hears at once and not after ten minutes. A pod that is deleted for any other reason gets no longer.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: spot}
spec:
  organization: acme
  labels: [spot]
  replicas: 2
  drainTimeout: 100s
  template:
    spec:
      nodeSelector: {karpenter.sh/capacity-type: spot}
