# The runner and the hook template name one service account.
githubConfigUrl: https://github.com/acme
githubConfigSecret: github
maxRunners: 3
containerMode: {type: kubernetes}
template:
  spec:
    serviceAccountName: hook
    containers:
    - name: runner
      env: [{name: ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE, value: /hook/template}]
      volumeMounts: [{name: hook, mountPath: /hook}]
    volumes: [{name: hook, configMap: {name: hook}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook}
data: {template: "spec: {serviceAccountName: hook}"}
