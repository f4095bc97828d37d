namespace: ci
helmCharts:
- {name: gha-runner-scale-set, releaseName: inflated, valuesFile: ../../values/base.yaml, valuesInline: {maxRunners: 11}}
