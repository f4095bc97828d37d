{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: paddock
  {{- include "paddock.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: paddock}
  podMetricsEndpoints:
  # So that `namespace` stays the pool's.
  - {port: health, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: paddock
  {{- include "paddock.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: paddock-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (dict "app.kubernetes.io/part-of" "paddock") .Values.monitoring.labels (dict "grafana_dashboard" "1") | toJson }}
data:
  paddock.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
