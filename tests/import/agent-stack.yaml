# The least that works.
agentToken: hunter2
config: {tags: [queue=small], prohibit-kubernetes-plugin: true}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: builds, namespace: buildkite}
spec:
  chart: {spec: {chart: agent-stack-k8s}}
  values:
    agentStackSecret: stack
    monitoring: {deployGrafanaDashboard: true}
    config:
      queue: builds
      tags: [os=linux]
      image: registry.example/agent:3
      max-in-flight: "40"
      job-ttl: 5m
      workspace-volume: {name: workspace, emptyDir: {sizeLimit: 20Gi}}
      resource-classes: {large: {resource: {requests: {cpu: 8}}}}
      default-metadata: {labels: {team: platform}}
      agent-config:
        shell: /bin/bash -ec
        experiment: [one, two]
        no-plugins: true
        hooksVolume: {name: hooks, configMap: {name: hooks, defaultMode: 493}}
        signing-jwks-key-id: current
        verification-jwks-file: public.json
        verificationJWKSVolume: {name: keys, secret: {secretName: keys}}
      default-checkout-params:
        cloneFlags: --depth 1
        envFrom: [{secretRef: {name: git-ssh}}]
        gitCredentialsSecret: {secretName: git}
        gitMirrors: {volume: {name: mirrors, persistentVolumeClaim: {claimName: mirrors}}, lockTimeout: 60}
      pod-spec-patch:
        serviceAccountName: builds
        tolerations: [{key: ci, operator: Exists}]
        containers:
        - {name: checkout, envFrom: [{secretRef: {name: git-ssh}}], resources: {limits: {memory: 64Mi}}}
        - {name: container-0, resources: {requests: {cpu: 2}}}
        - {name: proxy, image: registry.example/proxy:1}
