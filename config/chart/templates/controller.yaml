{{- /* On the node's network, 10250 is the kubelet's port. */}}
{{- $webhookPort := .Values.webhookPort | default (ternary 10250 9443 (not .Values.hostNetwork)) | int }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddock
  {{- include "paddock.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
  # A Service routes to a pod a moment after it is ready. Until then no pool can be applied, so an install is not done.
  minReadySeconds: 3
  strategy:
    {{- if .Values.hostNetwork }}
    # A node has room for one replica's ports.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    # Both at once, so that the Lease moves only once.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 2}
    {{- end }}
  template:
    metadata:
      labels: {app.kubernetes.io/name: paddock}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "paddock.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: 15
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: paddock}
      containers:
      - name: controller
        {{- include "paddock.container" . | nindent 8 }}
        args: [controller]
        env:
        # With a heap for each thread, memory that one thread has freed is of no use to the other.
        - {name: MALLOC_ARENA_MAX, value: "1"}
        - name: PADDOCK_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: PADDOCK_POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
        {{- if ne $webhookPort 10250 }}
        - {name: PADDOCK_WEBHOOK_PORT, value: {{ quote $webhookPort }}}
        {{- end }}
        {{- $flags := dict "PADDOCK_RUNNER_IMAGE" .Values.runnerImage "PADDOCK_DOCKER_IMAGE" .Values.dockerImage "PADDOCK_ROOTLESS_DOCKER_IMAGE" .Values.rootlessDockerImage "PADDOCK_BUILDKITE_IMAGE" .Values.buildkiteImage "PADDOCK_AGENT_PULL_SECRET" .Values.imagePullSecret "PADDOCK_NAMESPACES" (join "," .Values.namespaces) }}
        {{- $_ := set $flags "OTEL_EXPORTER_OTLP_ENDPOINT" .Values.monitoring.otlpEndpoint }}
        {{- with .Values.store }}
        {{- $flags = merge $flags (dict "PADDOCK_STORE" (and (include "paddock.storeIsOff" $) "false") "PADDOCK_STORE_RETENTION_DAYS" .retentionDays "PADDOCK_STORE_SIZE" .size "PADDOCK_STORE_STORAGE_CLASS" .storageClassName "PADDOCK_STORE_POSTGRES_SECRET" .postgresSecret "PADDOCK_STORE_REPLICAS" .replicas) }}
        {{- end }}
        {{- with .Values.cache }}
        {{- if and (or .secret .serviceAccountName) (not .url) }}
        {{- fail "cache.url is missing; set it to the bucket that cache.secret or cache.serviceAccountName is for" }}
        {{- end }}
        {{- $flags = merge $flags (dict "PADDOCK_CACHE_URL" .url "PADDOCK_CACHE_SECRET" .secret "PADDOCK_CACHE_SERVICE_ACCOUNT" .serviceAccountName "PADDOCK_CACHE_SIZE" .size "PADDOCK_CACHE_REPOSITORY_SIZE" .repositorySize "PADDOCK_CACHE_UNUSED_DAYS" .unusedDays) }}
        {{- end }}
        {{- range $name, $value := merge $flags .Values.env }}
        {{- if $value }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- end }}
        ports:
        - {name: health, containerPort: 8080}
        - {name: deliveries, containerPort: 8081}
        - {name: gateway, containerPort: 8443}
        - {name: webhook, containerPort: {{ $webhookPort }}}
        readinessProbe:
          httpGet: {path: /readyz, port: health}
          periodSeconds: 2
          timeoutSeconds: 3
        livenessProbe:
          httpGet: {path: /healthz, port: health}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paddock
  {{- include "paddock.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
