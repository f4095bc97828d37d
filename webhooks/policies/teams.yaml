# Teams share one GitHub App, in Secret paddock-system/acme-app, and none of them can read it.
githubUrls: [https://github.com]
organizationRule: acme
namespaces:
- match: platform
# Repository pools only, so that no other team's jobs can land on these runners.
- match: team-a-.*
  repositoryRule: acme/a-.*
  labelRule: team-a-.*
  maxRunnerPods: 50
  sharedCredentials: [acme-app]
# Organization pools, in a group that GitHub opens to this team's repositories alone.
- match: team-b-.*
  repositoryRule: acme/b-.*
  organizationRule: acme
  runnerGroupRule: team-b
  labelRule: team-b-.*
  sharedCredentials: [acme-app]
