# kubectl apply --namespace NAMESPACE --filename grant.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: paddock-pools}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: paddock-pools}
subjects:
- {kind: ServiceAccount, name: paddock, namespace: paddock-system}
