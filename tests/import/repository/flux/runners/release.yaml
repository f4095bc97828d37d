apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: "ci-${SITE}", namespace: ci}
spec:
  chartRef: {kind: OCIRepository, name: runners}
  valuesFrom:
  - {kind: ConfigMap, name: shared}
  - {kind: Secret, name: absent, valuesKey: token, targetPath: githubConfigSecret.github_token}
  values: {minRunners: "${LEAST:=1}", maxRunners: "${MOST:=2}"}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: runners}
spec: {url: "oci://registry.example/charts/gha-runner-scale-set"}
