apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: small}
spec:
  chart: {spec: {chart: gha-runner-scale-set}}
  values: {githubConfigUrl: "https://github.com/acme", githubConfigSecret: github, maxRunners: 3}
