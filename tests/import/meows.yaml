apiVersion: meows.cybozu.com/v1alpha1
kind: RunnerPool
metadata: {name: smallest, namespace: ci}
spec:
  repository: acme/app
  replicas: 3
  maxRunnerPods: 0
status: {bound: true}
---
apiVersion: meows.cybozu.com/v1alpha1
kind: RunnerPool
metadata:
  name: full
  namespace: ci
  labels: {team: web, app.kubernetes.io/managed-by: Helm}
spec:
  organization: acme
  credentialSecretName: acme-app
  replicas: 2
  maxRunnerPods: 10
  denyDisruption: true
  recreateDeadline: 12h
  setupCommand: [sh, -c, make tools]
  workVolume: {emptyDir: {medium: Memory}}
  notification:
    extendDuration: 8h
    slack: {enable: true, channel: "#web", agentServiceName: slack-agent.meows.svc}
  template:
    metadata: {labels: {team: web}}
    nodeSelector: {pool: ci}
    runnerContainer:
      image: registry.example/runner:3
      env:
      - {name: NPM_TOKEN, value: hunter2}
      - {name: MIRROR, value: "https://ci:hunter2@mirror.example/npm"}
      - {name: SECRET_KEY_BASE, value: hunter2}
      - {name: FEED, value: "https://:hunter2@feed.example/x"}
      - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /var/secrets/key.json}
      - {name: LANG, value: C.UTF-8}
      lifecycle: {preStop: {exec: {command: [sync]}}}
