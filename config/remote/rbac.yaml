# Apply this in another cluster, in each namespace that tasks run in. The account is elsewhere, so that no task can run as it:
#   kubectl create namespace paddock-remote && kubectl -n paddock-remote create serviceaccount paddock-tasks
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: paddock-tasks}
rules:
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch, create, patch, delete]
# create is for dry runs, and patch for failFast.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, create, patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock-tasks}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock-tasks}
subjects:
- {kind: ServiceAccount, name: paddock-tasks, namespace: paddock-remote}
