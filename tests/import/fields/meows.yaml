repository: text
organization: text
credentialSecretName: text
replicas: 3
maxRunnerPods: 3
workVolume: {emptyDir: {medium: Memory}}
setupCommand: [text]
recreateDeadline: text
denyDisruption: true
notification.slack.enable: true
notification.slack.channel: text
notification.slack.agentServiceName: text
notification.extendDuration: 5m
template.metadata.labels: {key: text}
template.metadata.annotations: {key: text}
template.runnerContainer.image: text
template.runnerContainer.imagePullPolicy: text
template.runnerContainer.securityContext: {runAsUser: 5}
template.runnerContainer.env: [{name: A, value: b}]
template.runnerContainer.envFrom: [{secretRef: {name: more}}]
template.runnerContainer.resources: {limits: {cpu: 1}}
template.runnerContainer.volumeMounts: [{name: work, mountPath: /more}]
template.imagePullSecrets: [{name: login}]
template.volumes: [{name: more, emptyDir: {medium: Memory}}]
template.nodeSelector: {key: text}
template.serviceAccountName: text
template.automountServiceAccountToken: true
template.tolerations: [{operator: Exists}]
