apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: default-deny}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# Nothing ever calls a runner's pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: runners}
spec:
  podSelector:
    matchExpressions: [{key: paddock.dev/pool, operator: Exists}]
  policyTypes: [Egress]
  egress:
  # DNS, at any address, because NodeLocal DNSCache and Cloud DNS are not pods. OpenShift's pods listen on 5353.
  - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  - to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: openshift-dns}
    ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
  # The gateway, by its pods' port and not its Service's.
  - to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: paddock-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: paddock}
    ports: [{port: 8443}]
  # The store's cache, for pools with spec.cache.
  - to:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: paddock-system}
      podSelector:
        matchLabels: {app.kubernetes.io/name: paddock-store}
    ports: [{port: 8445}]
  # GitHub and whatever jobs download. Add your proxy or Enterprise Server if it has a private address.
  - to:
    - ipBlock:
        cidr: 0.0.0.0/0
        except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
    - ipBlock:
        cidr: ::/0
        except: ["fc00::/7", "fe80::/10"]
    ports: [{port: 443}]
---
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: fenced}
spec:
  organization: acme
