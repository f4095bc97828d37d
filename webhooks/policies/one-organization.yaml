# Pools for the organization acme, and for any of its repositories.
githubUrls: [https://github.com]
organizationRule: acme
