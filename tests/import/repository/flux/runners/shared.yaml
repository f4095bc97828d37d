apiVersion: v1
kind: ConfigMap
metadata: {name: shared}
data:
  values.yaml: |
    githubConfigUrl: https://github.com/acme
    maxRunners: 99
