apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: runners, namespace: flux-system}
spec: {path: ./targeted/app, targetNamespace: builds}
