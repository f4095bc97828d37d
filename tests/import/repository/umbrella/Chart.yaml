apiVersion: v2
name: all-runners
version: 1.0.0
dependencies:
- {name: gha-runner-scale-set-controller, alias: controller}
- {name: gha-runner-scale-set, alias: intel}
- {name: gha-runner-scale-set, alias: arm, condition: sizes.arm}
