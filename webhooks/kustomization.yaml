resources: [validating.yaml, mutating.yaml]
