//! The flags of `paddock controller`.

use std::{net::IpAddr, path::PathBuf, time::Duration};

use paddock_api::{
    GoDuration,
    names::{port, system},
    review::is_dns_label,
};
use paddock_providers::ProviderOptions;

use crate::store::StoreOptions;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The controller's own namespace, which holds the policy, the CA and the Lease
    #[arg(long, env = "PADDOCK_NAMESPACE", default_value = system::NAMESPACE)]
    pub namespace: String,
    /// Serve only these namespaces, which needs no cluster-wide rights to Secrets or pods [default: all]
    #[arg(long, env = "PADDOCK_NAMESPACES", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    pub namespaces: Vec<String>,
    /// A directory of extra CAs for the controller and the runners to trust, in addition to ConfigMap paddock-trust
    #[arg(long, env = "PADDOCK_TRUST_DIRECTORY", default_value = "/etc/paddock/trust")]
    pub trust_directory: PathBuf,
    /// This replica's name, for the Lease and for Events
    #[arg(long, env = "PADDOCK_POD_NAME", default_value = "paddock")]
    pub pod_name: String,
    /// The one address to serve on [default: all]
    #[arg(long, env = "PADDOCK_LISTEN_ADDRESS", value_name = "IP")]
    pub listen_address: Option<IpAddr>,
    /// The port of the admission webhooks
    #[arg(long, env = "PADDOCK_WEBHOOK_PORT", default_value_t = port::ADMISSION)]
    pub webhook_port: u16,
    /// The image that runner pods copy the agent from [default: that of the controller's own pod]
    #[arg(long, env = "PADDOCK_AGENT_IMAGE")]
    pub agent_image: Option<String>,
    /// The runner image of pools that name none
    #[arg(long, env = "PADDOCK_RUNNER_IMAGE", default_value = "ghcr.io/actions/actions-runner:latest")]
    pub runner_image: String,
    #[command(flatten)]
    pub providers: ProviderOptions,
    /// A pull secret in the controller's namespace for the agent's image. Each pool gets a copy
    #[arg(long, env = "PADDOCK_AGENT_PULL_SECRET", value_name = "NAME")]
    pub agent_pull_secret: Option<String>,
    /// The dockerd image of pools that name none
    #[arg(long, env = "PADDOCK_DOCKER_IMAGE", default_value = "docker:dind")]
    pub docker_image: String,
    /// The dockerd image of pools that set docker.rootless and name none
    #[arg(long, env = "PADDOCK_ROOTLESS_DOCKER_IMAGE", default_value = "docker:dind-rootless")]
    pub rootless_docker_image: String,
    /// The image that tasks clone their source with. It needs git, and ssh for SSH [default: --runner-image]
    #[arg(long, env = "PADDOCK_GIT_IMAGE")]
    pub git_image: Option<String>,
    /// Tells this cluster's runners from another's [default: the UID of namespace kube-system]
    #[arg(long, env = "PADDOCK_CLUSTER_ID")]
    pub cluster_id: Option<String>,
    /// How often GitHub's list of runners is compared with the pods
    #[arg(long, env = "PADDOCK_SWEEP_INTERVAL", default_value = "5m", value_parser = duration)]
    pub sweep_interval: Duration,
    /// A runner that gets a job this soon after it starts listening adds a warm pod. GitHub takes up to 8 s to send one
    #[arg(long, env = "PADDOCK_RAMP_WINDOW", default_value = "12s", value_parser = duration)]
    pub ramp_window: Duration,
    /// The address of Slack's Web API. GovSlack has a different one
    #[arg(long, env = "PADDOCK_SLACK_URL", default_value = "https://slack.com/api")]
    pub slack_url: url::Url,
    /// How long a deleted pool keeps trying to deregister its runners, and a deleted task to delete its remote Jobs
    #[arg(long, env = "PADDOCK_DEREGISTER_TIMEOUT", default_value = "15m", value_parser = duration)]
    pub deregister_timeout: Duration,
    /// The address of an OpenTelemetry collector's OTLP/HTTP receiver, which gets a trace of each job
    #[arg(long, env = "OTEL_EXPORTER_OTLP_ENDPOINT", value_name = "URL", value_parser = http_url, hide_env_values = true)]
    pub otlp_endpoint: Option<url::Url>,
    #[command(flatten)]
    pub store: StoreOptions,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| is_dns_label(name)).ok_or("must be a namespace's name")
}

fn http_url(text: &str) -> Result<url::Url, &'static str> {
    let url = text.trim().parse().ok().filter(|url: &url::Url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("must be an address such as http://collector.monitoring:4318")
}

fn duration(text: &str) -> Result<Duration, String> {
    let length = GoDuration::try_from(text.to_owned())?.length();
    if length < Duration::from_secs(1) { Err("must be at least 1s".into()) } else { Ok(length) }
}
