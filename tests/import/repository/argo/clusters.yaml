apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: everywhere}
spec:
  generators: [{clusters: {}}]
  template:
    metadata: {name: "ci-{{name}}"}
    spec: {source: {chart: gha-runner-scale-set, helm: {valueFiles: [$here/values/base.yaml]}}}
