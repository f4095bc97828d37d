apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: patched}
spec: {template: {spec: {organization: acme}}}
