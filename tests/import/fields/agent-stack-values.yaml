agentToken: text
graphqlToken: text
agentStackSecret: text
image: text
nameOverride: text
fullnameOverride: text
controllerEnv: [{name: A, value: b}]
nodeSelector: {key: text}
tolerations: [{operator: Exists}]
labels: {key: text}
annotations: {key: text}
secretsMetadata: {key: text}
serviceAccountMetadata: {key: text}
resources: {limits: {cpu: 1}}
monitoring.namespace: text
monitoring.deployGrafanaDashboard: true
monitoring.podMonitor.deploy: true
monitoring.podMonitor.scrapeInterval: text
config.id: text
config.queue: text
config.namespace: text
config.image: text
config.agent-token-secret: text
config.job-prefix: text
config.job-ttl: text
config.poll-interval: text
config.http-timeout: text
config.query-reset-interval: text
config.profiler-address: text
config.image-pull-backoff-grace-period: text
config.job-cancel-checker-poll-interval: text
config.empty-job-grace-period: text
config.pod-pending-timeout: text
config.default-image-pull-policy: text
config.default-image-check-pull-policy: text
config.image-check-container-cpu-limit: text
config.image-check-container-memory-limit: text
config.workspace-mount-sub-path-expr: text
config.default-resource-class-name: text
config.log-format: text
config.log-level: text
config.org: text
config.cluster-uuid: text
config.graphql-endpoint: text
config.buildkite-token: text
config.max-in-flight: 3
config.job-active-deadline-seconds: 3
config.default-termination-grace-period-seconds: 3
config.job-creation-concurrency: 3
config.prometheus-port: 3
config.pagination-page-size: 3
config.pagination-depth-limit: 3
config.work-queue-limit: 3
config.reservation-expiry-seconds: 3
config.k8s-client-rate-limiter-qps: 3
config.k8s-client-rate-limiter-burst: 3
config.graphql-results-limit: 3
config.debug: true
config.no-color: true
config.log-http-payloads: true
config.enable-queue-pause: true
config.enable-completion-watcher: true
config.enable-job-acquisition-tokens: true
config.skip-image-check-containers: true
config.prohibit-kubernetes-plugin: true
config.allow-pod-spec-patch-unsafe-command-modification: true
config.experimental-stacks-api-support: true
config.tags: [text]
config.additional-redacted-vars: [text]
config.pod-spec-patch: {nodeSelector: {key: text}}
config.workspace-volume: {name: volume, emptyDir: {medium: Memory}}
config.workspaceVolume: {name: volume, emptyDir: {medium: Memory}}
config.resource-classes.any.resource: {limits: {cpu: 1}}
config.resource-classes.any.podResource: {limits: {cpu: 1}}
config.resource-classes.any.nodeSelector: {key: text}
config.agent-config.endpoint: text
config.agent-config.shell: text
config.agent-config.tracing-backend: text
config.agent-config.telemetry-service-name: text
config.agent-config.trace-context-encoding: text
config.agent-config.container-start-timeout: text
config.agent-config.signing-jwks-file: text
config.agent-config.signing-jwks-key-id: text
config.agent-config.verification-jwks-file: text
config.agent-config.verification-failure-behavior: text
config.agent-config.hooks-path: text
config.agent-config.plugins-path: text
config.agent-config.no-http2: true
config.agent-config.no-color: true
config.agent-config.strict-single-hooks: true
config.agent-config.no-multipart-artifact-upload: true
config.agent-config.debug-signing: true
config.agent-config.git-skip-fetch-existing-commits: true
config.agent-config.no-pty: true
config.agent-config.no-command-eval: true
config.agent-config.no-local-hooks: true
config.agent-config.no-plugins: true
config.agent-config.plugin-validation: true
config.agent-config.experiment: [text]
config.agent-config.disable-warnings-for: [text]
config.agent-config.additional-hooks-paths: [text]
config.agent-config.additional-hooks[0].path: text
config.agent-config.additional-hooks[0].volume: {name: volume, emptyDir: {medium: Memory}}
config.agent-config.hooksVolume: {name: volume, emptyDir: {medium: Memory}}
config.agent-config.pluginsVolume: {name: volume, emptyDir: {medium: Memory}}
config.agent-config.signingJWKSVolume: {name: volume, emptyDir: {medium: Memory}}
config.agent-config.verificationJWKSVolume: {name: volume, emptyDir: {medium: Memory}}
config.default-checkout-params.skip: true
config.default-checkout-params.cleanFlags: text
config.default-checkout-params.cloneFlags: text
config.default-checkout-params.fetchFlags: text
config.default-checkout-params.noSubmodules: true
config.default-checkout-params.submoduleCloneConfig: [text]
config.default-checkout-params.gitMirrors.path: text
config.default-checkout-params.gitMirrors.volume: {name: volume, emptyDir: {medium: Memory}}
config.default-checkout-params.gitMirrors.cloneFlags: text
config.default-checkout-params.gitMirrors.lockTimeout: 3
config.default-checkout-params.gitMirrors.skipUpdate: true
config.default-checkout-params.gitCredentialsSecret: {secretName: git}
config.default-checkout-params.envFrom: [{secretRef: {name: more}}]
config.default-checkout-params.extraVolumeMounts: [{name: work, mountPath: /more}]
config.default-command-params.interposer: text
config.default-command-params.envFrom: [{secretRef: {name: more}}]
config.default-command-params.extraVolumeMounts: [{name: work, mountPath: /more}]
config.default-sidecar-params.envFrom: [{secretRef: {name: more}}]
config.default-sidecar-params.extraVolumeMounts: [{name: work, mountPath: /more}]
config.default-metadata.labels: {key: text}
config.default-metadata.annotations: {key: text}
