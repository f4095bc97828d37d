enterprise: text
organization: text
repository: text
labels: [text]
group: text
ephemeral: false
image: text
workDir: /work
dockerdWithinRunnerContainer: true
dockerEnabled: false
dockerMTU: 3
dockerRegistryMirror: text
dockerVarRunVolumeSizeLimit: 5Gi
volumeSizeLimit: 5Gi
volumeStorageMedium: text
containerMode: kubernetes
githubAPICredentialsFrom.secretRef.name: text
effectiveTime: text
serviceAccountName: text
workVolumeClaimTemplate.storageClassName: text
workVolumeClaimTemplate.accessModes: [text]
workVolumeClaimTemplate.resources: {requests: {storage: 1Gi}}
replicas: 3
selector: {matchLabels: {key: text}}
template: {spec: {nodeSelector: {key: text}}}
volumeClaimTemplates: [{metadata: {name: cache}}]
serviceName: text
podManagementPolicy: text
updateStrategy: {type: OnDelete}
revisionHistoryLimit: 3
minReadySeconds: 3
persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
ordinals: {start: 1}
