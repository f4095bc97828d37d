apiVersion: apps/v1
kind: Deployment
metadata: {name: paddock, namespace: paddock-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
  # A Service routes to a pod a moment after it is ready. Until then no pool can be applied, so an install is not done.
  minReadySeconds: 3
  # Both at once, so that the Lease moves only once.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 2}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock}
    spec:
      serviceAccountName: paddock
      # Otherwise the Services paddock-* would put variables beside the controller's own PADDOCK_*.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: paddock}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: paddock:0.1.0
        args: [controller]
        env:
        # With a heap for each thread, memory that one thread has freed is of no use to the other.
        - {name: MALLOC_ARENA_MAX, value: "1"}
        - name: PADDOCK_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: PADDOCK_POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        ports:
        - {name: health, containerPort: 8080}
        - {name: deliveries, containerPort: 8081}
        - {name: gateway, containerPort: 8443}
        - {name: webhook, containerPort: 10250}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        resources:
          requests: {cpu: 100m, memory: 64Mi}
          limits: {memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
# A drain must leave one replica, or the idle pods on that node could not retire.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: paddock, namespace: paddock-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
