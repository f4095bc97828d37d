apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: runners}
spec:
  path: ./flux/runners
  postBuild: {substitute: {SITE: east}, substituteFrom: [{kind: ConfigMap, name: settings}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {MOST: "7", SITE: overridden}
