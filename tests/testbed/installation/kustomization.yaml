# The shipped manifests, pointed at the simulator and the stand-in runner.
resources: [../../../config/base]
configMapGenerator:
- name: paddock-policy
  namespace: paddock-system
  behavior: replace
  files: [policy.yaml]
secretGenerator:
- name: paddock-slack
  namespace: paddock-system
  literals: [bot-token=xoxb-testbed, app-token=xapp-testbed, channel=#ci]
- name: audit-webhook
  namespace: paddock-system
  literals: [secret=the auditor's secret]
generatorOptions: {disableNameSuffixHash: true}
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: paddock, namespace: paddock-system}
    spec:
      # The scenarios wait for the webhook themselves.
      minReadySeconds: 0
      template:
        spec:
          containers:
          - name: controller
            # The node is overcommitted, and CPU time is shared out by request.
            resources: {requests: {cpu: 2}}
            env:
            - {name: PADDOCK_RUNNER_IMAGE, value: "testbed.invalid/runner:1"}
            - {name: PADDOCK_DOCKER_IMAGE, value: "testbed.invalid/services:1"}
            - {name: PADDOCK_ROOTLESS_DOCKER_IMAGE, value: "testbed.invalid/services:1"}
            - {name: PADDOCK_GIT_IMAGE, value: "testbed.invalid/git:1"}
            - {name: PADDOCK_BUILDKITE_IMAGE, value: "testbed.invalid/buildkite:1"}
            - {name: PADDOCK_SLACK_URL, value: "http://10.77.0.1/slack/api"}
