apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../crds
- ../../webhooks
- namespace.yaml
- rbac.yaml
- tenant-roles.yaml
- controller.yaml
- services.yaml
- network-policy.yaml
- records-api.yaml
- priority-class.yaml
configMapGenerator:
- name: paddock-policy
  namespace: paddock-system
  files: [policy.yaml]
  # The controller reloads it in place.
  options: {disableNameSuffixHash: true}
labels:
- pairs: {app.kubernetes.io/part-of: paddock}
