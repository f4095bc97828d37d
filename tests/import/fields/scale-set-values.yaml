githubConfigUrl: https://github.com/other
githubConfigSecret.github_token: text
githubConfigSecret.github_app_id: text
githubConfigSecret.github_app_installation_id: text
githubConfigSecret.github_app_private_key: text
runnerGroup: text
runnerScaleSetName: text
scaleSetLabels: [text]
minRunners: 3
maxRunners: 4
template: {spec: {nodeSelector: {key: text}}}
listenerTemplate: {spec: {nodeSelector: {key: text}}}
nameOverride: text
namespaceOverride: text
labels: {key: text}
annotations: {key: text}
proxy.http.url: "http://server.example"
proxy.http.credentialSecretRef: text
proxy.https.url: "http://server.example"
proxy.https.credentialSecretRef: text
proxy.noProxy: [text]
githubServerTLS.certificateFrom.configMapKeyRef: {name: map, key: ca.crt}
githubServerTLS.runnerMountPath: text
keyVault.type: text
keyVault.azureKeyVault.url: "http://server.example"
keyVault.azureKeyVault.tenantId: text
keyVault.azureKeyVault.clientId: text
keyVault.azureKeyVault.certificatePath: text
keyVault.azureKeyVault.secretKey: text
keyVault.azure_key_vault.url: "http://server.example"
keyVault.azure_key_vault.client_id: text
keyVault.azure_key_vault.tenant_id: text
keyVault.azure_key_vault.certificate_path: text
keyVault.proxy.http.url: "http://server.example"
keyVault.proxy.http.credentialSecretRef: text
keyVault.proxy.https.url: "http://server.example"
keyVault.proxy.https.credentialSecretRef: text
keyVault.proxy.noProxy: [text]
containerMode.type: dind
containerMode.kubernetesModeWorkVolumeClaim: {accessModes: [ReadWriteOnce]}
containerMode.kubernetesModeAdditionalRoleRules: [{verbs: [get]}]
listenerMetrics.counters.any.labels: [text]
listenerMetrics.gauges.any.labels: [text]
listenerMetrics.histograms.any.labels: [text]
listenerMetrics.histograms.any.buckets: [text]
controllerServiceAccount.namespace: text
controllerServiceAccount.name: text
resourceMeta.autoscalingRunnerSet.labels: {key: text}
resourceMeta.autoscalingRunnerSet.annotations: {key: text}
resourceMeta.githubConfigSecret.labels: {key: text}
resourceMeta.githubConfigSecret.annotations: {key: text}
resourceMeta.kubernetesModeRole.labels: {key: text}
resourceMeta.kubernetesModeRole.annotations: {key: text}
resourceMeta.kubernetesModeRoleBinding.labels: {key: text}
resourceMeta.kubernetesModeRoleBinding.annotations: {key: text}
resourceMeta.kubernetesModeServiceAccount.labels: {key: text}
resourceMeta.kubernetesModeServiceAccount.annotations: {key: text}
resourceMeta.managerRole.labels: {key: text}
resourceMeta.managerRole.annotations: {key: text}
resourceMeta.managerRoleBinding.labels: {key: text}
resourceMeta.managerRoleBinding.annotations: {key: text}
resourceMeta.noPermissionServiceAccount.labels: {key: text}
resourceMeta.noPermissionServiceAccount.annotations: {key: text}
resourceMeta.autoscalingListener.labels: {key: text}
resourceMeta.autoscalingListener.annotations: {key: text}
resourceMeta.listenerServiceAccount.labels: {key: text}
resourceMeta.listenerServiceAccount.annotations: {key: text}
resourceMeta.listenerRole.labels: {key: text}
resourceMeta.listenerRole.annotations: {key: text}
resourceMeta.listenerRoleBinding.labels: {key: text}
resourceMeta.listenerRoleBinding.annotations: {key: text}
resourceMeta.listenerConfigSecret.labels: {key: text}
resourceMeta.listenerConfigSecret.annotations: {key: text}
resourceMeta.ephemeralRunnerSet.labels: {key: text}
resourceMeta.ephemeralRunnerSet.annotations: {key: text}
resourceMeta.ephemeralRunner.labels: {key: text}
resourceMeta.ephemeralRunner.annotations: {key: text}
resourceMeta.ephemeralRunnerConfigSecret.labels: {key: text}
resourceMeta.ephemeralRunnerConfigSecret.annotations: {key: text}
