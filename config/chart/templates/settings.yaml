apiVersion: v1
kind: ConfigMap
metadata:
  name: paddock-policy
  {{- include "paddock.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    {{- toYaml .Values.policy | nindent 4 }}
{{- with .Values.trust.certificates }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: paddock-trust
  {{- include "paddock.metadata" $ | nindent 2 }}
data:
  certificates.pem: {{ quote . }}
{{- end }}
{{- $proxy := dict "HTTPS_PROXY" .Values.proxy.https "HTTP_PROXY" .Values.proxy.http "NO_PROXY" .Values.proxy.noProxy }}
{{- $slack := dict "bot-token" .Values.slack.botToken "app-token" .Values.slack.appToken "channel" .Values.slack.channel }}
{{- if and (not .Values.slack.botToken) (or .Values.slack.appToken .Values.slack.channel) }}
{{- fail "slack.botToken is missing; set it, or leave all of slack empty and create Secret paddock-slack yourself" }}
{{- end }}
{{- range $name, $data := dict "paddock-proxy" $proxy "paddock-slack" $slack "paddock-github-webhook" (dict "secret" .Values.deliveries.secret) }}
{{- if values $data | compact }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "paddock.metadata" $ | nindent 2 }}
data:
  {{- range $key, $value := $data }}
  {{- if $value }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
