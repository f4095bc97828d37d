# Refuses to uninstall while pools exist, and says which. --no-hooks skips it.
apiVersion: batch/v1
kind: Job
metadata:
  name: paddock-delete-the-pools-first
  {{- include "paddock.metadata" . | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    metadata:
      # An injected proxy would never exit, and the Job would never end.
      labels: {sidecar.istio.io/inject: "false", kuma.io/sidecar-injection: disabled}
      annotations: {linkerd.io/inject: disabled, consul.hashicorp.com/connect-inject: "false"}
    spec:
      {{- include "paddock.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
      - name: check
        {{- include "paddock.container" . | nindent 8 }}
        args: {{ prepend .Values.namespaces "before-uninstall" | toJson }}
