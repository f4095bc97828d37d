//! What every part of the controller shares.

use std::{net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use kube::{
    Client,
    runtime::reflector::{self, ObjectRef, Store, store::Writer},
};
use parking_lot::RwLock;
use tokio::sync::{Notify, watch};

use super::{departures::Departures, index::Index, metrics::Metrics, network, wakeups::Wakeups};
use crate::{
    api::{
        GoDuration, PoolKey, RunnerPool,
        names::{ClusterId, OwnerLabel, system},
        policy::PolicyInForce,
        validate::is_dns_label,
    },
    demand::{records, scale_set},
    gateway,
    github::{self, Mark},
    notify::Couriers,
    pool::{Budget, Installation, Paces, RunnerPod, WarmSet},
    protocol::Network,
    token,
};

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// The controller's own namespace, which holds the policy, the CA and the Lease
    #[arg(long, env = "PADDOCK_NAMESPACE", default_value = system::NAMESPACE)]
    pub namespace: String,
    /// Serve only these namespaces, which needs no cluster-wide rights to Secrets or pods [default: all]
    #[arg(long, env = "PADDOCK_NAMESPACES", value_name = "A,B", value_delimiter = ',', value_parser = namespace)]
    pub namespaces: Vec<String>,
    /// A directory of certificates to trust, for the controller and the runners, beside the usual ones
    #[arg(long, env = "PADDOCK_TRUST_DIRECTORY", default_value = "/etc/paddock/trust")]
    pub trust_directory: PathBuf,
    /// This replica's name, for the Lease and for Events
    #[arg(long, env = "PADDOCK_POD_NAME", default_value = "paddock")]
    pub pod_name: String,
    /// The one address to serve on [default: all]
    #[arg(long, env = "PADDOCK_LISTEN_ADDRESS", value_name = "IP")]
    pub listen_address: Option<IpAddr>,
    /// The image that runner pods copy the agent from [default: that of the controller's own pod]
    #[arg(long, env = "PADDOCK_AGENT_IMAGE")]
    pub agent_image: Option<String>,
    /// The runner image of pools that name none
    #[arg(long, env = "PADDOCK_RUNNER_IMAGE", default_value = "ghcr.io/actions/actions-runner:latest")]
    pub runner_image: String,
    /// A pull secret in the controller's namespace for the agent's image. Each pool gets a copy
    #[arg(long, env = "PADDOCK_AGENT_PULL_SECRET", value_name = "NAME")]
    pub agent_pull_secret: Option<String>,
    /// The dockerd image of pools that name none
    #[arg(long, env = "PADDOCK_DOCKER_IMAGE", default_value = "docker:dind")]
    pub docker_image: String,
    /// The image that tasks clone their source with. It needs git, and ssh for SSH [default: --runner-image]
    #[arg(long, env = "PADDOCK_GIT_IMAGE")]
    pub git_image: Option<String>,
    /// Tells this cluster's runners from another's [default: the UID of namespace kube-system]
    #[arg(long, env = "PADDOCK_CLUSTER_ID")]
    pub cluster_id: Option<String>,
    /// How often GitHub's list of runners is compared with the pods
    #[arg(long, env = "PADDOCK_SWEEP_INTERVAL", default_value = "5m", value_parser = duration)]
    pub sweep_interval: Duration,
    /// A runner that gets a job this soon after it starts listening proves a backlog
    #[arg(long, env = "PADDOCK_RAMP_WINDOW", default_value = "3s", value_parser = duration)]
    pub ramp_window: Duration,
    /// The address of Slack's Web API. GovSlack has another
    #[arg(long, env = "PADDOCK_SLACK_URL", default_value = "https://slack.com/api")]
    pub slack_url: url::Url,
    /// How long a deleted pool goes on trying to deregister its runners, and a task to delete its Jobs elsewhere
    #[arg(long, env = "PADDOCK_DEREGISTER_TIMEOUT", default_value = "15m", value_parser = duration)]
    pub deregister_timeout: Duration,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| is_dns_label(name)).ok_or("must be a namespace's name")
}

fn duration(text: &str) -> Result<Duration, String> {
    let length = GoDuration::try_from(text.to_owned())?.length();
    if length < Duration::from_secs(1) { Err("must be at least 1s".into()) } else { Ok(length) }
}

pub struct Context {
    pub client: Client,
    pub options: Options,
    pub installation: Installation,
    pub network: Network,
    pub github: github::Clients,
    pub couriers: Couriers,
    pub allowances: gateway::Allowances,
    pub jit_turns: gateway::Turns,
    pub metrics: Metrics,
    cluster: ClusterId,

    // Kept current by the watches.
    pub(super) policy: RwLock<Arc<PolicyInForce>>,
    pub(super) webhook_keys: RwLock<Arc<[hmac::Key]>>,
    pub pools: Store<RunnerPool>,
    pub pods: Index<RunnerPod>,
    pub deployments: Index<WarmSet>,
    pub budgets: Index<Budget>,
    pub departures: Departures,
    pub paces: Paces,
    pub token_secret_changed: Notify,
    pub finished_pod_changed: Notify,
    /// A pool's spec, or the policy.
    pub task_inputs_changed: watch::Sender<()>,

    pub tokens: token::Board,
    pub batches: records::Batches,
    pub scale_sets: scale_set::Board,
    pub wake_scale_sets: Wakeups,
    pub wake_pools: Wakeups,
    pub wake_tokens: Wakeups,
    pub wake_pull_secrets: Wakeups,
    pub wake_sweep: Wakeups,
}

impl Context {
    pub(super) fn new(
        client: Client,
        options: Options,
        cluster: ClusterId,
        installation: Installation,
        network: Network,
    ) -> anyhow::Result<(Arc<Self>, Writer<RunnerPool>)> {
        let (pools, writer) = reflector::store();
        let context = Self {
            installation,
            github: github::Clients::new(client.clone(), &options.namespace, network::http_client(&network)?)?,
            couriers: Couriers::new(&options.slack_url, network::http_client(&network)?)?,
            network,
            allowances: gateway::Allowances::default(),
            jit_turns: gateway::Turns::default(),
            client,
            options,
            cluster,
            pools,
            metrics: Metrics::default(),
            policy: RwLock::default(),
            webhook_keys: RwLock::default(),
            pods: Index::default(),
            deployments: Index::default(),
            budgets: Index::default(),
            departures: Departures::default(),
            paces: Paces::default(),
            token_secret_changed: Notify::new(),
            task_inputs_changed: watch::Sender::new(()),
            finished_pod_changed: Notify::new(),
            tokens: token::Board::default(),
            batches: records::Batches::default(),
            scale_sets: scale_set::Board::default(),
            wake_scale_sets: Wakeups::default(),
            wake_pools: Wakeups::default(),
            wake_tokens: Wakeups::default(),
            wake_pull_secrets: Wakeups::default(),
            wake_sweep: Wakeups::default(),
        };
        Ok((Arc::new(context), writer))
    }

    pub fn policy(&self) -> Arc<PolicyInForce> {
        self.policy.read().clone()
    }

    pub fn pool(&self, key: &PoolKey) -> Option<Arc<RunnerPool>> {
        self.pools.get(&ObjectRef::new(&key.name).within(&key.namespace))
    }

    /// The pods that are `pool`'s, and not merely labelled so.
    pub fn pods_of(&self, pool: &RunnerPool) -> Vec<Arc<RunnerPod>> {
        let mut pods = self.pods.of(&pool.key());
        pods.retain(|pod| pod.belongs_to(pool));
        pods
    }

    pub fn webhook_keys(&self) -> Arc<[hmac::Key]> {
        self.webhook_keys.read().clone()
    }

    pub fn mark(&self, pool: &RunnerPool) -> Mark {
        Mark::of(pool, self.owner_label(&pool.key()))
    }

    pub fn owner_label(&self, pool: &PoolKey) -> OwnerLabel {
        OwnerLabel::new(&self.cluster, pool)
    }
}
