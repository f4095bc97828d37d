githubConfigUrl: https://github.com/acme
githubConfigSecret: acme-app
minRunners: 1
maxRunners: 5
