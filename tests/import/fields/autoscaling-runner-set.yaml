githubConfigUrl: https://github.com/other
githubConfigSecret: text
runnerGroup: text
runnerScaleSetName: text
runnerScaleSetLabels: [text]
minRunners: 3
maxRunners: 4
template: {spec: {nodeSelector: {key: text}}}
listenerTemplate: {spec: {nodeSelector: {key: text}}}
proxy.http.url: "http://server.example"
proxy.http.credentialSecretRef: text
proxy.https.url: "http://server.example"
proxy.https.credentialSecretRef: text
proxy.noProxy: [text]
githubServerTLS.certificateFrom.configMapKeyRef: {name: map, key: ca.crt}
vaultConfig.type: text
vaultConfig.azureKeyVault.url: "http://server.example"
vaultConfig.azureKeyVault.tenantId: text
vaultConfig.azureKeyVault.clientId: text
vaultConfig.azureKeyVault.certificatePath: text
vaultConfig.proxy.http.url: "http://server.example"
vaultConfig.proxy.http.credentialSecretRef: text
vaultConfig.proxy.https.url: "http://server.example"
vaultConfig.proxy.https.credentialSecretRef: text
vaultConfig.proxy.noProxy: [text]
listenerMetrics.counters.any.labels: [text]
listenerMetrics.gauges.any.labels: [text]
listenerMetrics.histograms.any.labels: [text]
listenerMetrics.histograms.any.buckets: [text]
autoscalingListener.labels: {key: text}
autoscalingListener.annotations: {key: text}
listenerServiceAccountMetadata.labels: {key: text}
listenerServiceAccountMetadata.annotations: {key: text}
listenerRoleMetadata.labels: {key: text}
listenerRoleMetadata.annotations: {key: text}
listenerRoleBindingMetadata.labels: {key: text}
listenerRoleBindingMetadata.annotations: {key: text}
listenerConfigSecretMetadata.labels: {key: text}
listenerConfigSecretMetadata.annotations: {key: text}
ephemeralRunnerSetMetadata.labels: {key: text}
ephemeralRunnerSetMetadata.annotations: {key: text}
ephemeralRunnerMetadata.labels: {key: text}
ephemeralRunnerMetadata.annotations: {key: text}
ephemeralRunnerConfigSecretMetadata.labels: {key: text}
ephemeralRunnerConfigSecretMetadata.annotations: {key: text}
