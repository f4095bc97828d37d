githubConfigUrl: https://github.com/acme
githubConfigSecret: acme-app
runnerScaleSetName: containers
maxRunners: 8
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
githubServerTLS:
  certificateFrom: {configMapKeyRef: {name: authority, key: ca.crt}}
  runnerMountPath: /usr/local/share/ca-certificates/
template:
  spec:
    serviceAccountName: makes-job-pods
    securityContext: {runAsUser: 1001, fsGroup: 123}
    nodeSelector: {size: small}
    containers:
    - name: runner
      command: [/home/runner/run.sh]
      resources: {limits: {memory: 512Mi}}
      env: [{name: ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE, value: /hook/pod.yaml}, {name: TZ, value: CET}, {name: TZ, value: UTC}]
      volumeMounts: [{name: hook, mountPath: /hook}]
    volumes: [{name: hook, configMap: {name: hook}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook}
data:
  pod.yaml: |
    metadata: {labels: {team: web}}
    spec:
      serviceAccountName: deploys
      nodeSelector: {size: large}
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
      containers:
      - {name: $job, resources: {limits: {nvidia.com/gpu: 1}}, volumeMounts: [{name: shm, mountPath: /dev/shm}]}
---
githubConfigUrl: https://github.com/acme
githubConfigSecret: acme-app
runnerScaleSetName: bound
maxRunners: 1
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deploys}
subjects: [{kind: ServiceAccount, name: bound-gha-rs-no-permission}]
