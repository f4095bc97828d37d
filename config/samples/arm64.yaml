# The runners get the label ARM64. The agent's image must have that architecture too.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: arm64}
spec:
  organization: acme
  template:
    spec:
      nodeSelector: {kubernetes.io/arch: arm64}
      tolerations: [{key: kubernetes.io/arch, value: arm64, effect: NoSchedule}]
