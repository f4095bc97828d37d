apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: paddock, namespace: paddock-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: paddock}
  policyTypes: [Ingress]
  ingress:
  # Every runner's agent calls the gateway, and the API server's address is not known.
  - ports: [{port: gateway, protocol: TCP}, {port: webhook, protocol: TCP}]
  # No job may reach these two, because filling them would block deliveries or fail the probes.
  - ports: [{port: deliveries, protocol: TCP}, {port: health, protocol: TCP}]
    from:
    - namespaceSelector: {}
      podSelector:
        matchExpressions:
        - {key: paddock.dev/pool, operator: DoesNotExist}
        - {key: paddock.dev/task-uid, operator: DoesNotExist}
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: paddock-store, namespace: paddock-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: paddock-store}
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: paddock}
  # Runners' agents call the cache.
  - ports: [{port: cache, protocol: TCP}]
