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
---
# Helm marks a release as uninstalling before it runs that Job, and would leave it so after a refusal. It carries on if
# the mark cannot be stored, so this policy keeps a release that stays installed at `deployed`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: paddock-stays-deployed
  labels: {app.kubernetes.io/part-of: paddock}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    objectSelector:
      matchLabels: {owner: helm, name: {{ quote .Release.Name }}, status: uninstalling}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps], operations: [UPDATE]}
  validations:
  - expression: object.metadata.labels.status != 'uninstalling'
    message: Paddock's release stays marked as deployed until it is gone, which is harmless
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: paddock-stays-deployed
  labels: {app.kubernetes.io/part-of: paddock}
spec:
  policyName: paddock-stays-deployed
  validationActions: [Deny]
