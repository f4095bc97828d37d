# The testbed has no StorageClass. A cluster of one node has this volume for the store's claim.
apiVersion: v1
kind: PersistentVolume
metadata: {name: store}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  claimRef: {namespace: paddock-system, name: paddock-store}
  hostPath: {path: /run/store}
