# Runs a script from a private repository every night, with the pool's image and volumes.
apiVersion: paddock.dev/v1alpha1
kind: RunnerTask
metadata: {name: warm-cache}
spec:
  pool: build
  source: {url: https://github.com/acme/app, ref: main}
  script: ci/warm-cache.sh
  schedule: "0 4 * * *"
