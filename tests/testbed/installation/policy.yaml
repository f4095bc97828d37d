githubUrls: [http://10.77.0.1]
organizationRule: acme
enterpriseRule: acme-corp
buildkiteEndpoints: [http://10.77.0.1/buildkite/v3]
queueRule: .*
slackChannelRule: .*
webhooks:
- {name: audit, url: "http://10.77.0.1/hooks/audit", secretName: audit-webhook}
clusters:
- {name: neighbour, secretName: neighbour, namespaceRule: remote-.*, namespace: default}
prices: {currency: EUR, cpuHour: 0.04, memoryGibHour: 0.005}
