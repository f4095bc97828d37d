apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: runners}
spec:
  destination: {namespace: ci}
  sources:
  - {repoURL: "https://git.example/infra", ref: here}
  - chart: gha-runner-scale-set
    helm:
      valueFiles: [$here/values/base.yaml, $here/values/small.yaml]
      valuesObject: {minRunners: 2}
      parameters: [{name: minRunners, value: "3"}]
  - {path: umbrella, helm: {valueFiles: [production.yaml]}}
