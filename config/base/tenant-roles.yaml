# These fold into Kubernetes' own view, edit and admin roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddock-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [paddock.dev]
  resources: [runnerpools, runnerpools/status, runnerpools/scale, runnertasks, runnertasks/status]
  verbs: [get, list, watch]
---
# Never the status: it records what the policy has granted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: paddock-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [paddock.dev]
  resources: [runnerpools, runnerpools/scale, runnertasks]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
