# Steps reach this pool with `agents: {queue: kubernetes}`. It needs a cluster's agent token:
#
#   kubectl create secret generic buildkite-credentials --from-file=buildkite-agent-token=FILE
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata:
  name: steps
spec:
  buildkite:
    queue: kubernetes
    # Lets steps that have `image:` or the kubernetes plugin run, each in a pod that is made for it.
    stepPods: {}
