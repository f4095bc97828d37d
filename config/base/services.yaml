apiVersion: v1
kind: Service
metadata: {name: paddock-gateway, namespace: paddock-system}
spec:
  selector: {app.kubernetes.io/name: paddock}
  ports:
  - {name: https, port: 443, targetPort: gateway}
---
apiVersion: v1
kind: Service
metadata: {name: paddock-webhook, namespace: paddock-system}
spec:
  selector: {app.kubernetes.io/name: paddock}
  ports:
  - {name: https, port: 443, targetPort: webhook}
---
# For an Ingress to bring GitHub's workflow_job deliveries to. It serves nothing else.
apiVersion: v1
kind: Service
metadata: {name: paddock-deliveries, namespace: paddock-system}
spec:
  selector: {app.kubernetes.io/name: paddock}
  ports:
  - {name: http, port: 80, targetPort: deliveries}
---
# The controller creates the store's Deployment.
apiVersion: v1
kind: Service
metadata: {name: paddock-store, namespace: paddock-system}
spec:
  selector: {app.kubernetes.io/name: paddock-store}
  ports:
  - {name: https, port: 443, targetPort: https}
  - {name: cache, port: 8445, targetPort: cache}
