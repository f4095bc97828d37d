# As `make push` was given it. Runner pods copy their agent from the same image.
image: paddock:0.1.0
imagePullPolicy: ""
# A Secret in the release's namespace. Each pool gets a copy, for the agent.
imagePullSecret: ""
# For pools that name none. Empty is GitHub's own image, docker:dind, and Buildkite's own image.
runnerImage: ""
dockerImage: ""
rootlessDockerImage: ""
buildkiteImage: ""

# What pools may do: policy.yaml, as docs/policy.md describes it.
policy:
  githubUrls: [https://github.com]

# Serve only these namespaces, which must exist, with no cluster-wide rights to Secrets or pods.
namespaces: []

# For the controller and the runners. To keep a password out of the values, leave these empty and
# create Secret paddock-proxy, with HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
proxy:
  https: ""
  http: ""
  noProxy: ""

# Private CAs, as PEM. Or create ConfigMap paddock-trust.
trust:
  certificates: ""

# Or create Secret paddock-slack, with bot-token, app-token and channel.
slack:
  botToken: ""
  appToken: ""
  channel: ""

# GitHub's workflow_job webhook, which wakes pools from zero at once.
deliveries:
  # Or create Secret paddock-github-webhook, with the key secret.
  secret: ""
  ingress:
    # With a host, an Ingress brings https://HOST/github to Paddock, and nothing else.
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}

# Keeps jobs away from the controller's ports for deliveries, probes and metrics.
networkPolicy:
  enabled: true
  # Private addresses that may reach those ports and are not pods', such as a load balancer's: [10.0.0.0/24].
  extraCidrs: []

# The records of finished jobs, as docs/usage.md describes them.
store:
  enabled: true
  # With 0 it is 90.
  retentionDays: 0
  # These two are used when the claim is created. Empty is 10Gi, and the cluster's default class.
  size: ""
  storageClassName: ""
  # A Secret in the release's namespace whose key url is a PostgreSQL database to use instead of a volume.
  postgresSecret: ""
  # Only for PostgreSQL. With 0 it is 2.
  replicas: 0

# What pools with spec.cache save, as docs/cache.md describes it.
cache:
  # A bucket to use instead of the store's volume: s3://BUCKET/PATH, gs://BUCKET or az://CONTAINER.
  url: ""
  # A Secret in the release's namespace whose keys are the bucket's settings, such as AWS_ACCESS_KEY_ID.
  secret: ""
  # Or a service account there, to which the cloud gives access to the bucket.
  serviceAccountName: ""
  # Empty is 500Gi in a bucket. On the volume it is all but 10Gi, and at least half.
  size: ""
  # Empty is 10Gi.
  repositorySize: ""
  # With 0 it is 7.
  unusedDays: 0

monitoring:
  # An OpenTelemetry collector that gets a trace of each job, such as http://collector.monitoring:4318.
  otlpEndpoint: ""
  # These two need the Prometheus operator.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # On all three, for whatever selects them.
  labels: {}

# The controller's pods.
replicas: 2
resources:
  requests: {cpu: 100m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
# Set this where the API server cannot reach pod addresses, as on EKS with an overlay network. Each replica needs a node.
hostNetwork: false
# Where the API server calls the webhooks. With 0 it is 10250, or 9443 on the host's network.
webhookPort: 0
# More of its flags, as variables: {PADDOCK_SWEEP_INTERVAL: 10m}.
env: {}
