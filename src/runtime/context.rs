//! What every part of the controller shares.

use std::sync::Arc;

use aws_lc_rs::hmac;
use kube::{
    Client,
    runtime::reflector::{self, ObjectRef, Store, store::Writer},
};
use parking_lot::RwLock;
use tokio::sync::{Notify, broadcast};

use super::{Options, clients, index::Index, metrics::Metrics, network, wakeups::Wakeups};
use crate::{
    api::{
        PoolKey, RegistrationKind, RunnerPool,
        names::{ClusterId, OwnerLabel},
        policy::PolicyInForce,
    },
    demand::{catch_up::FoundJobs, records, scale_set},
    gateway,
    github::{self, Access, Mark, Priority},
    notify::Couriers,
    pool::{Budget, Departures, Installation, Paces, RunnerPod, WarmSet},
    protocol::Network,
    token,
};

pub struct Context {
    pub client: Client,
    /// For what agents report, so that marking a pod busy never waits behind the reconcilers.
    pub reports_client: Client,
    /// For checking new agents, which must delay no report and wait for no reconciler.
    pub hello_client: Client,
    pub options: Options,
    installation: Installation,
    pub(super) network: network::Sources,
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
    /// For tasks: the pool whose spec has changed, or `None` for the policy.
    pub task_inputs_changed: broadcast::Sender<Option<PoolKey>>,

    pub tokens: token::Board,
    pub batches: records::Batches,
    pub scale_sets: scale_set::Board,
    pub found_jobs: FoundJobs,
    pub wake_retirements: Wakeups,
    pub wake_scale_sets: Wakeups,
    pub wake_pools: Wakeups,
    pub wake_tokens: Wakeups,
    pub wake_pull_secrets: Wakeups,
    pub wake_sweep: Wakeups,
}

/// Pools that get the same lists from GitHub out of the same quota.
pub struct ScopeGroup {
    pub access: Access,
    pub pools: Vec<Arc<RunnerPool>>,
}

impl Context {
    pub(super) fn new(
        client: Client,
        config: &kube::Config,
        options: Options,
        cluster: ClusterId,
        installation: Installation,
        network: network::Sources,
    ) -> anyhow::Result<(Arc<Self>, Writer<RunnerPool>)> {
        let (pools, writer) = reflector::store();
        let context = Self {
            installation,
            github: github::Clients::new(
                client.clone(),
                &options.namespace,
                network::http_client(&network.current().0)?,
            )?,
            couriers: Couriers::new(&options.slack_url, network::http_client(&network.current().0)?)?,
            network,
            allowances: gateway::Allowances::default(),
            jit_turns: gateway::Turns::default(),
            client,
            reports_client: clients::for_calls(config)?,
            hello_client: clients::for_calls(config)?,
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
            task_inputs_changed: broadcast::Sender::new(256),
            finished_pod_changed: Notify::new(),
            tokens: token::Board::default(),
            batches: records::Batches::default(),
            scale_sets: scale_set::Board::default(),
            found_jobs: FoundJobs::default(),
            wake_retirements: Wakeups::default(),
            wake_scale_sets: Wakeups::default(),
            wake_pools: Wakeups::default(),
            wake_tokens: Wakeups::default(),
            wake_pull_secrets: Wakeups::default(),
            wake_sweep: Wakeups::default(),
        };
        Ok((Arc::new(context), writer))
    }

    pub fn installation(&self) -> Installation {
        Installation { network: self.network.current().1, ..self.installation.clone() }
    }

    pub fn network(&self) -> Arc<Network> {
        self.network.current().0
    }

    /// For calls that no job waits for. A pool with no usable credential is left out: its conditions already say so.
    pub async fn by_scope(&self, pools: Vec<Arc<RunnerPool>>) -> Vec<ScopeGroup> {
        let mut groups: Vec<ScopeGroup> = Vec::new();
        for pool in pools {
            let Ok(access) = self.github.access(&pool, &self.policy()).await else { continue };
            match groups.iter_mut().find(|group| group.access.shares_list_with(&access)) {
                Some(group) => group.pools.push(pool),
                None => groups.push(ScopeGroup { access: access.at(Priority::Background), pools: vec![pool] }),
            }
        }
        groups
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

    pub(super) fn wake_tasks(&self, of_pool: Option<PoolKey>) {
        // Only the leader listens.
        let _ = self.task_inputs_changed.send(of_pool);
    }

    pub fn webhook_keys(&self) -> Arc<[hmac::Key]> {
        self.webhook_keys.read().clone()
    }

    pub fn mark(&self, pool: &RunnerPool, kind: RegistrationKind) -> Mark {
        Mark::of(pool, kind, self.owner_label(&pool.key()))
    }

    pub fn marks(&self, pool: &RunnerPool) -> Vec<Mark> {
        Mark::all(pool, &self.owner_label(&pool.key()))
    }

    pub fn owner_label(&self, pool: &PoolKey) -> OwnerLabel {
        OwnerLabel::new(&self.cluster, pool)
    }
}
