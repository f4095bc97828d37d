{{- with .Values.deliveries.ingress }}
{{- if .host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: paddock-deliveries
  {{- include "paddock.metadata" $ | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls:
  - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }}}
  {{- end }}
  rules:
  - host: {{ quote .host }}
    http:
      paths:
      - path: /github
        pathType: Exact
        backend:
          service: {name: paddock-deliveries, port: {name: http}}
{{- end }}
{{- end }}
