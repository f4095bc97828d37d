# The testbed has no StorageClass. This volume is for the store's claim.
apiVersion: v1
kind: PersistentVolume
metadata: {name: store}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  claimRef: {namespace: paddock-system, name: paddock-store}
  hostPath: {path: /run/store}
