# A pull-through mirror of Docker Hub. Nobody can push to it, and it deletes an image after a week.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mirror}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: mirror}
  template:
    metadata:
      labels: {app: mirror, role: registry}
    spec:
      automountServiceAccountToken: false
      # The registry would read a Service's variables as its own settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
      - name: registry
        image: registry:3
        env:
        - {name: REGISTRY_PROXY_REMOTEURL, value: "https://registry-1.docker.io"}
        - {name: REGISTRY_STORAGE_DELETE_ENABLED, value: "true"}
        - {name: OTEL_TRACES_EXPORTER, value: none}
        readinessProbe:
          httpGet: {path: /, port: 5000}
          periodSeconds: 2
        resources:
          requests: {cpu: 100m, memory: 128Mi}
        volumeMounts: [{name: data, mountPath: /var/lib/registry}]
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: mirror}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mirror}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata: {name: mirror}
spec:
  selector: {app: mirror}
  ports: [{port: 5000}]
---
# A registry for the layers of builds. Every job of the pool can push to it, so let only jobs that you trust use this pool.
apiVersion: apps/v1
kind: Deployment
metadata: {name: layers}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: layers}
  template:
    metadata:
      labels: {app: layers, role: registry}
    spec:
      automountServiceAccountToken: false
      # The registry would read a Service's variables as its own settings.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
      containers:
      - name: registry
        image: registry:3
        env:
        - {name: REGISTRY_STORAGE_DELETE_ENABLED, value: "true"}
        - {name: OTEL_TRACES_EXPORTER, value: none}
        readinessProbe:
          httpGet: {path: /, port: 5000}
          periodSeconds: 2
        resources:
          requests: {cpu: 100m, memory: 128Mi}
        volumeMounts: [{name: data, mountPath: /var/lib/registry}]
      volumes:
      - name: data
        persistentVolumeClaim: {claimName: layers}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: layers}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: v1
kind: Service
metadata: {name: layers}
spec:
  selector: {app: layers}
  ports: [{port: 5000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: registries}
spec:
  podSelector:
    matchLabels: {role: registry}
  ingress:
  - from:
    - podSelector:
        matchLabels: {paddock.dev/pool: builds}
---
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: builds}
spec:
  organization: acme
  docker:
    registryMirrors: ["http://mirror:5000"]
  template:
    spec:
      containers:
      - name: dind
        args: ["--insecure-registry=layers:5000", "--insecure-registry=mirror:5000"]
