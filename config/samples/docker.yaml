# For `docker build`, and for `container:` and `services:` jobs. dockerd is privileged, so every job is root on its node.
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: docker}
spec:
  organization: acme
  docker:
    registryMirrors: [https://mirror.acme.example]
  template:
    spec:
      containers:
      # Optional. Builds run here, so this is where their resources go.
      - name: dind
        args: [--max-concurrent-downloads=8]
        resources:
          requests: {cpu: 1, memory: 2Gi}
