replicas: 3
effectiveTime: text
selector: {matchLabels: {key: text}}
template.metadata: {labels: {key: text}}
template.spec.enterprise: text
template.spec.organization: text
template.spec.repository: text
template.spec.labels: [text]
template.spec.group: text
template.spec.ephemeral: false
template.spec.image: text
template.spec.workDir: /work
template.spec.dockerdWithinRunnerContainer: true
template.spec.dockerEnabled: false
template.spec.dockerMTU: 3
template.spec.dockerRegistryMirror: text
template.spec.dockerVarRunVolumeSizeLimit: 5Gi
template.spec.volumeSizeLimit: 5Gi
template.spec.volumeStorageMedium: text
template.spec.containerMode: kubernetes
template.spec.githubAPICredentialsFrom.secretRef.name: text
template.spec.dockerdContainerResources: {limits: {cpu: 1}}
template.spec.dockerVolumeMounts: [{name: work, mountPath: /more}]
template.spec.dockerEnv: [{name: A, value: b}]
template.spec.containers: [{name: more, image: more}]
template.spec.imagePullPolicy: text
template.spec.env: [{name: A, value: b}]
template.spec.envFrom: [{secretRef: {name: more}}]
template.spec.resources: {limits: {cpu: 1}}
template.spec.volumeMounts: [{name: work, mountPath: /more}]
template.spec.volumes: [{name: more, emptyDir: {medium: Memory}}]
template.spec.enableServiceLinks: true
template.spec.initContainers: [{name: more, image: more}]
template.spec.nodeSelector: {key: text}
template.spec.serviceAccountName: text
template.spec.automountServiceAccountToken: true
template.spec.sidecarContainers: [{name: more, image: more}]
template.spec.securityContext: {fsGroup: 5}
template.spec.imagePullSecrets: [{name: login}]
template.spec.affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
template.spec.tolerations: [{operator: Exists}]
template.spec.priorityClassName: text
template.spec.terminationGracePeriodSeconds: 3
template.spec.ephemeralContainers: [{name: more}]
template.spec.hostAliases: [{ip: 192.0.2.1}]
template.spec.topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
template.spec.runtimeClassName: text
template.spec.dnsPolicy: text
template.spec.dnsConfig: {searches: [example]}
template.spec.workVolumeClaimTemplate.storageClassName: text
template.spec.workVolumeClaimTemplate.accessModes: [text]
template.spec.workVolumeClaimTemplate.resources: {requests: {storage: 1Gi}}
