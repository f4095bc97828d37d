githubUrls: [http://10.77.0.1]
organizationRule: acme
webhooks:
- {name: audit, url: "http://10.77.0.1/hooks/audit", secretName: audit-webhook}
