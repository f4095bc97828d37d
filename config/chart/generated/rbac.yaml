# A copy, made by `make generate`. Do not edit.
apiVersion: v1
kind: ServiceAccount
metadata: {name: paddock, namespace: paddock-system}
---
# What it needs wherever there are pools. config/namespaced grants this one namespace at a time.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock-pools}
rules:
# patch is for the finalizer; the controller never writes a spec.
- apiGroups: [paddock.dev]
  resources: [runnerpools, runnertasks]
  verbs: [list, watch, patch]
- apiGroups: [paddock.dev]
  resources: [runnerpools/status, runnertasks/status]
  verbs: [patch]
# To make a pool or a task the blocking owner of its objects.
- apiGroups: [paddock.dev]
  resources: [runnerpools/finalizers, runnertasks/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch, create, patch, delete]
# To check that a pod descends from its pool, and to delete a ReplicaSet without its pods.
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get, list, delete]
# The settings that a pool has worked with, for `paddock rollback`.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [list, create, patch, delete]
# To remove the budgets that pools had in the last release.
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, delete]
# create is for the pods above a pool's floor, for trial pods, and for dry runs of tasks' pods.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
# To keep the end of the logs of a failed job's pod.
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
# For the services and container actions of pools that set containerJobs.
- apiGroups: [""]
  resources: [pods/ephemeralcontainers]
  verbs: [patch]
# To share a quota among a namespace's pools, and to use it as soon as it has room.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
# Their pull secrets are listed beside the agent's, if it has one.
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [list, watch]
# Credentials are read, token Secrets are written, and the watch asks for names only.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, patch, delete]
# Only a pod's Events say why its volumes or its network cannot be set up.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [list, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock-pools}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-pools}
subjects:
- {kind: ServiceAccount, name: paddock, namespace: paddock-system}
---
# What only a ClusterRole can grant.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: paddock}
rules:
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
# To refuse a pool whose service account could read its GitHub credential, and to check who may see jobs.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
# Its UID is the cluster's id.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
# Classes and quotas select namespaces by their labels.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [paddock.dev]
  resources: [runnerclasses, runnerquotas]
  verbs: [list, watch]
- apiGroups: [paddock.dev]
  resources: [runnerclasses/status, runnerquotas/status]
  verbs: [patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [paddock]
  verbs: [get, list, watch, update]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [zz-paddock-sidecars]
  verbs: [get, list, watch, update]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1alpha1.records.paddock.dev]
  verbs: [get, list, watch, update]
# It has the public certificates by which an aggregated API knows the API server.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get]
# To move warm pods off a node that is being drained, and to notice one that has died.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddock}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock}
subjects:
- {kind: ServiceAccount, name: paddock, namespace: paddock-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: paddock, namespace: paddock-system}
rules:
# The policy, the private CAs, the rate limits, the owners of scale sets, each pool's waiting jobs,
# and one for each job that has a notification, a re-run or its record pending.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [paddock]
  verbs: [get, list, watch, update]
# The CA, the proxy, the shared credentials, and those of Slack and the webhooks.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
# Its own, for the image of the agent and of the store.
- apiGroups: [""]
  resources: [pods]
  verbs: [get]
# Their addresses, for pods that do not use the cluster's DNS.
- apiGroups: [""]
  resources: [services]
  resourceNames: [paddock-gateway, paddock-store]
  verbs: [get]
# The store, and the controller's own Deployment as its owner.
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [paddock]
  verbs: [get]
- apiGroups: [apps]
  resources: [deployments]
  resourceNames: [paddock-store]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  resourceNames: [paddock-store]
  verbs: [get, patch]
# RBAC cannot narrow create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [""]
  resources: [secrets, persistentvolumeclaims]
  verbs: [create]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock, namespace: paddock-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: paddock}
subjects:
- {kind: ServiceAccount, name: paddock, namespace: paddock-system}
