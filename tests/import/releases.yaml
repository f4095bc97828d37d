githubConfigUrl: https://github.com/acme/app
githubConfigSecret: {github_token: hunter2}
runnerScaleSetName: bare
runnerGroup: default
containerMode: {type: dind}
controllerServiceAccount: {namespace: arc-systems, name: arc}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: flux, namespace: flux-system}
spec:
  targetNamespace: arc
  chart: {spec: {chart: gha-runner-scale-set}}
  values:
    githubConfigUrl: https://github.com/acme/
    githubConfigSecret: acme-app
    maxRunners: 5
    containerMode: {type: kubernetes, kubernetesModeWorkVolumeClaim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
    template:
      spec:
        containers:
        - {name: runner, command: [sh, -c, "login ghp_hunter2hunter2 && /home/runner/run.sh"]}
        - {name: cache, image: cache:1, args: [ghp_hunter2hunter2, --password=hunter2]}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: argo, namespace: argocd}
spec:
  destination: {namespace: arc}
  source:
    chart: gha-runner-scale-set
    helm:
      releaseName: from-argo
      values: |
        githubConfigUrl: https://github.com/acme
        minRunners: 1
      parameters:
      - {name: maxRunners, value: "8"}
      - {name: githubConfigSecret.github_token, value: hunter2}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: elsewhere}
spec:
  chart: {spec: {chart: gha-runner-scale-set}}
  valuesFrom: [{kind: ConfigMap, name: all}]
