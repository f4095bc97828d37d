apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: fixed, namespace: ci}
spec:
  replicas: 2
  template:
    spec: {repository: acme/app, labels: [small], containerMode: kubernetes, ephemeral: false}
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: scaler, namespace: ci}
spec:
  scaleTargetRef: {name: scaled}
  minReplicas: 0
  maxReplicas: 20
  scaleDownDelaySecondsAfterScaleOut: 300
  metrics: [{type: PercentageRunnersBusy}]
  scheduledOverrides:
  - {startTime: "2024-01-06T00:00:00+09:00", endTime: "2024-01-08T00:00:00+09:00", recurrenceRule: {frequency: Weekly}, minReplicas: 4}
  - {startTime: "2024-12-24T00:00:00Z", endTime: "2024-12-27T00:00:00Z", minReplicas: 0}
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: scaled, namespace: ci}
spec:
  template:
    metadata: {annotations: {team: web}}
    spec:
      organization: acme
      group: builds
      labels: [large]
      githubAPICredentialsFrom: {secretRef: {name: acme-app}}
      image: summerwind/actions-runner:ubuntu-24.04
      resources: {limits: {cpu: 2}}
      volumes: [{name: a}, {name: b}]
      volumeMounts: [{name: a, mountPath: /a}]
      containers: [{name: runner, volumeMounts: [{name: b, mountPath: /b}]}]
      dockerMTU: 1400
      dockerRegistryMirror: https://mirror.example
      dockerdContainerResources: {limits: {memory: 4Gi}}
      volumeSizeLimit: 10Gi
---
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerSet
metadata: {name: stateful}
spec:
  organization: acme
  labels: ["gpu, large"]
  workDir: /home/runner/work
  dockerdWithinRunnerContainer: true
  template:
    spec:
      containers:
      - name: runner
        image: summerwind/actions-runner-dind:latest
        command: [bash, -c, "warm-up && entrypoint-dind.sh"]
        env: [{name: https_proxy, value: "http://proxy.example"}, {name: MTU, value: "1400"}]
        volumeMounts: [{name: layers, mountPath: /var/lib/docker}, {name: tools, mountPath: /home/runner/work/_tool}]
      volumes: [{name: tools, emptyDir: {}}]
  volumeClaimTemplates:
  - {metadata: {name: layers}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 50Gi}}}}
