apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata: {name: rendered, namespace: arc}
spec:
  githubConfigUrl: https://git.acme.example/enterprises/acme-corp
  githubConfigSecret: rendered-gha-rs-github-secret
  runnerGroup: builds
  runnerScaleSetName: Big_Builds
  minRunners: 1
  maxRunners: 40
  vaultConfig: {type: azure_key_vault}
  proxy: {https: {url: "http://me:hunter2@proxy.example:3128"}}
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: rendered-gha-rs-kube-mode
      containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:2.336.0@sha256:0000000000000000000000000000000000000000000000000000000000000000
        command: [/home/runner/run.sh]
        env:
        - {name: ACTIONS_RUNNER_CONTAINER_HOOKS, value: /home/runner/k8s/index.js}
        - {name: TZ, value: UTC}
---
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata: {name: windows, namespace: arc}
spec:
  githubConfigUrl: https://github.com/acme
  githubConfigSecret: acme-app
  template: {spec: {nodeSelector: {kubernetes.io/os: windows}}}
---
apiVersion: v1
kind: Secret
metadata: {name: acme-app}
stringData: {github_token: hunter2}
