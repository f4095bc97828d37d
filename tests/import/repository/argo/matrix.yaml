apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: teams}
spec:
  goTemplate: true
  generators:
  - matrix:
      generators:
      - list: {elements: [{team: {name: red}}, {team: {name: blue}}]}
      - list: {elements: [{size: small}, {size: large}]}
  template:
    metadata: {name: "{{ .team.name }}-{{ .size }}"}
    spec:
      destination: {namespace: "{{ .team.name }}"}
      source: {chart: gha-runner-scale-set, helm: {valueFiles: [$here/values/base.yaml, "$here/values/{{ .size }}.yaml"]}}
