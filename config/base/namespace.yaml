apiVersion: v1
kind: Namespace
metadata:
  name: paddock-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
