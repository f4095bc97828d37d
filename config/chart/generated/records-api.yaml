# A copy, made by `make generate`. Do not edit.
# The API behind `paddock jobs`, `logs`, `why`, `usage` and `advise`.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.records.paddock.dev}
spec:
  group: records.paddock.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  # The controller keeps caBundle filled in.
  service: {namespace: paddock-system, name: paddock-webhook, port: 443}
---
# Anybody may ask. The controller answers only about namespaces in which the user may list pools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock-job-queries}
rules:
- apiGroups: [records.paddock.dev]
  resources: [jobqueries]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock-job-queries}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-job-queries}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
