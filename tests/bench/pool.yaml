# The spec of a fleet's pools, as a platform team might write it.
labels: [linux-large, docker]
docker: {}
template:
  metadata:
    labels: {team: platform, cost-center: "4210", app.kubernetes.io/part-of: ci}
    annotations: {prometheus.io/scrape: "false", sidecar.istio.io/inject: "false"}
  spec:
    nodeSelector: {kubernetes.io/os: linux}
    tolerations:
    - {key: dedicated, operator: Equal, value: ci, effect: NoSchedule}
    - {key: spot, operator: Exists, effect: NoSchedule}
    affinity:
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          preference:
            matchExpressions: [{key: node.kubernetes.io/instance-type, operator: In, values: [m7i.4xlarge, m6i.4xlarge]}]
    securityContext: {fsGroup: 1001}
    containers:
    - name: runner
      image: testbed.invalid/runner:1
      env:
      - {name: TZ, value: UTC}
      - {name: RUNNER_TOOL_CACHE, value: /opt/hostedtoolcache}
      - {name: GOPROXY, value: "https://artifacts.acme.example/go"}
      - {name: NPM_CONFIG_REGISTRY, value: "https://artifacts.acme.example/npm"}
      - {name: PIP_INDEX_URL, value: "https://artifacts.acme.example/pypi/simple"}
      - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
      - {name: CACHE_KEY, valueFrom: {secretKeyRef: {name: build-cache, key: key, optional: true}}}
      resources:
        requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 20Gi}
        limits: {memory: 8Gi}
      volumeMounts:
      - {name: tools, mountPath: /opt/hostedtoolcache}
      - {name: shared-memory, mountPath: /dev/shm}
    - name: log-shipper
      image: testbed.invalid/busybox:1
      command: [tail, -F, /work/build.log]
      resources:
        requests: {cpu: 10m, memory: 32Mi}
      volumeMounts: [{name: work, mountPath: /work, readOnly: true}]
    volumes:
    - {name: tools, emptyDir: {sizeLimit: 10Gi}}
    - {name: shared-memory, emptyDir: {medium: Memory}}
