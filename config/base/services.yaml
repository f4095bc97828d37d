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
