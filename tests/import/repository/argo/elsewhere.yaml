apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: partial}
spec: {source: {chart: gha-runner-scale-set, helm: {valueFiles: [$here/values/base.yaml, $other/absent.yaml]}}}
