# A copy, made by `make generate`. Do not edit.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: paddock
webhooks:
- name: runnerpools.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 5
  # The controller keeps caBundle filled in.
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /validate/runnerpools
  rules:
  - apiGroups: [paddock.dev]
    apiVersions: [v1alpha1]
    resources: [runnerpools]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  # Finalizers and labels can be changed while the webhook is down, and on a pool that it would refuse.
  matchConditions:
  - name: spec-changes
    expression: oldObject == null || object.spec != oldObject.spec
- name: runnertasks.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 5
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /validate/runnertasks
  rules:
  - apiGroups: [paddock.dev]
    apiVersions: [v1alpha1]
    resources: [runnertasks]
    operations: [CREATE, UPDATE]
    scope: Namespaced
  matchConditions:
  - name: spec-changes
    expression: oldObject == null || object.spec != oldObject.spec
- name: fleet.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Fail
  timeoutSeconds: 5
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /validate/fleet
  rules:
  - apiGroups: [paddock.dev]
    apiVersions: [v1alpha1]
    resources: [runnerclasses, runnerquotas]
    operations: [CREATE, UPDATE]
    scope: Cluster
  matchConditions:
  - name: spec-changes
    expression: oldObject == null || object.spec != oldObject.spec
# This one refuses nothing. It lets the Event of an interrupted job name who deleted the pod.
- name: pods.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /observe/pods
  objectSelector:
    matchLabels: {paddock.dev/state: busy}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [DELETE]
    scope: Namespaced
  matchConditions:
  - name: first-deletion
    expression: "!has(oldObject.metadata.deletionTimestamp)"
# A terminating pod starts no container, so this one puts off the deletion of a pod that runs container jobs. It never
# sees a deletion with a shortened grace period, so such a pod can be deleted with --now while the controller is down.
- name: container-jobs.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Fail
  timeoutSeconds: 10
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /validate/deletions
  objectSelector:
    matchExpressions:
    - {key: paddock.dev/container-jobs, operator: Exists}
    - {key: paddock.dev/state, operator: In, values: [starting, idle, busy]}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [DELETE]
    scope: Namespaced
  matchConditions:
  - name: first-deletion
    expression: "!has(oldObject.metadata.deletionTimestamp)"
  - name: whole-grace-period
    expression: >-
      !has(request.options.gracePeriodSeconds) ||
      request.options.gracePeriodSeconds >= oldObject.spec.terminationGracePeriodSeconds
# This one takes the place of a PodDisruptionBudget. An Eviction has no labels to select by, so it sees those of all
# pods, and must not block them while the controller is down. An evicted pod's job then has its grace period to finish.
- name: evictions.paddock.dev
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 8
  clientConfig:
    service:
      namespace: paddock-system
      name: paddock-webhook
      path: /validate/evictions
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kube-node-lease]}
  rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods/eviction]
    operations: [CREATE]
    scope: Namespaced
