# Jobs can build and run images, and are not root on their node.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: rootless}
spec:
  organization: acme
  docker: {rootless: true}
