resources: [validating.yaml]
