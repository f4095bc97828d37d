apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: build}
spec:
  organization: acme # workflows say  runs-on: <namespace>/build
