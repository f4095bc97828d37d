{{/* Names are fixed, because the controller finds its objects by them and a cluster has one Paddock. */}}
{{- define "paddock.metadata" -}}
namespace: {{ .Release.Namespace }}
labels: {app.kubernetes.io/part-of: paddock}
{{- end }}

{{- define "paddock.monitoringMetadata" -}}
namespace: {{ .Release.Namespace }}
labels: {{ merge (dict "app.kubernetes.io/part-of" "paddock") .Values.monitoring.labels | toJson }}
{{- end }}

{{/* What the controller's pods and the uninstall check's share. */}}
{{- define "paddock.pod" -}}
serviceAccountName: paddock
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.imagePullSecret }}
imagePullSecrets: [{name: {{ quote . }}}]
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "paddock.container" -}}
image: {{ quote .Values.image }}
{{- with .Values.imagePullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* `helm upgrade --reuse-values` leaves out the values that the installed chart did not have. */}}
{{- define "paddock.storeIsOff" -}}
{{- if eq (toString (.Values.store).enabled) "false" }}true{{ end }}
{{- end }}
