# A copy, made by `make generate`. Do not edit.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Mutating webhooks are called in the order of these names, and this one must follow those that inject containers.
  name: zz-paddock-sidecars
webhooks:
# It makes native sidecars of injected containers, such as a service mesh's proxy, so that they outlive the job.
- name: sidecars.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  timeoutSeconds: 5
  # The controller keeps caBundle filled in.
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /mutate/pods
  objectSelector:
    matchLabels: {paddock.dev/state: starting}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
    scope: Namespaced
  matchConditions:
  - name: has-injected-containers
    expression: "object.spec.containers.exists(it, !(it.name in ['runner', 'paddock-job']))"
# It writes the defaults into a pool that has no class. The controller assumes them if they are missing.
- name: defaults.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 5
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /mutate/runnerpools
  rules:
  - apiGroups: [paddock.dev]
    apiVersions: [v1alpha1]
    resources: [runnerpools]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  matchConditions:
  - name: spec-changes
    expression: has(object.spec) && (oldObject == null || object.spec != oldObject.spec)
