# Repository pools only, and only for these. With no organizationRule, organization pools are refused.
githubUrls: [https://github.com]
repositoryRule: acme/(api|web|infra-.*)
