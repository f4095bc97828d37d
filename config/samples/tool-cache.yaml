# Actions such as setup-node find their downloads here. Any job can change what later ones run, so
# share it only among repositories that trust each other.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: tool-cache}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: cached}
spec:
  organization: acme
  template:
    spec:
      securityContext: {fsGroup: 1001, fsGroupChangePolicy: OnRootMismatch}
      containers:
      - name: runner
        # With spec.docker, a mount below _work is shared with dockerd too.
        volumeMounts: [{name: tools, mountPath: /home/runner/_work/_tool}]
      volumes:
      - name: tools
        persistentVolumeClaim: {claimName: tool-cache}
