resources: [runners.yaml]
patches:
- target: {kind: RunnerDeployment}
  patch: '[{"op": "add", "path": "/spec/replicas", "value": 6}]'
