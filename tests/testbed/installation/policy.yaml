githubUrls: [http://10.77.0.1]
organizationRule: acme
