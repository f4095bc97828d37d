# Takes away the controller's cluster-wide rights to pools, pods and Secrets. With it, set
# PADDOCK_NAMESPACES, and apply grant.yaml in each of those namespaces.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    $patch: delete
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: paddock-pools}
