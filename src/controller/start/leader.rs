//! Builds and runs the controllers, which only the leader has.

use std::sync::Arc;

use futures::FutureExt;
use kube::Api;
use paddock_runtime::{Lease, clients, watch::WatchScope};
use tracing::{info, warn};

use super::replica::Replica;
use crate::{
    demand::{AutoWarm, DemandSources, Polling, QueueTimes},
    dispatch::Dispatcher,
    eviction_webhook::EvictionWebhook,
    fleet::{Classes, Pacing, QuotaController, Shares},
    headroom::Headroom,
    history::History,
    migration,
    pool::{Observer, PoolReconciler, PoolWriter},
    pull_secret::AgentPullSecret,
    runners::{Listening, LostJobs, Maintenance, Retirement, Sweep},
    state::run_for_pools,
    store::{IdleTime, Workload},
    task::{Clusters, RunSecrets, TaskObserver, TaskReconciler},
};

impl Replica {
    pub async fn lead_whenever_elected(&self, lease: &mut Lease) -> anyhow::Result<()> {
        loop {
            lease.acquire().await;
            info!("leading");
            self.set_leading(true);
            tokio::select! {
                biased;
                () = lease.keep() => warn!("the Lease is lost; no longer leading"),
                outcome = self.lead() => return outcome.and(Err(anyhow::anyhow!("a controller has ended"))),
            }
            self.set_leading(false);
        }
    }

    pub fn set_leading(&self, leading: bool) {
        self.cache.reset_leader_state();
        self.metrics.set_leading(leading);
    }

    /// Runs the controllers. None of them ends by itself.
    async fn lead(&self) -> anyhow::Result<()> {
        let Self { options, settings, .. } = self;
        let (cache, providers, clock) = (|| self.cache.clone(), || self.providers.clone(), || self.clock.clone());
        let (pods, policy) = (|| self.pod_writer(&self.client), || settings.policy.clone());
        let deregister_timeout = options.deregister_timeout;
        let retirement = Retirement {
            cache: cache(),
            providers: providers(),
            pods: pods(),
            policy: policy(),
            deregister_timeout,
            clock: clock(),
        };
        let sweep = Sweep {
            cache: cache(),
            providers: providers(),
            pods: pods(),
            interval: options.sweep_interval,
            clock: clock(),
        };
        let polling = Polling { cache: cache(), providers: providers(), clock: clock() };
        let (namespace, name) = (options.namespace.clone(), options.agent_pull_secret.clone());
        let pull_secret = Arc::new(AgentPullSecret { client: self.client.clone(), namespace, name, policy: policy() });
        let tasks = Arc::new(self.task_reconciler(pull_secret.clone())?);
        let scopes = WatchScope::of(&options.namespaces);
        let lost_jobs = LostJobs { cache: cache(), providers: providers(), pods: pods(), clock: clock() };
        let reports = self.report_writer()?;
        let (shares, api, rollouts) = (Shares::new(cache()), Api::all(self.client.clone()), Default::default());
        let classes = Arc::new(Classes {
            api,
            cache: cache(),
            policy: policy(),
            events: self.events.clone(),
            clock: clock(),
            rollouts,
        });
        let quotas = QuotaController { client: self.client.clone(), shares: shares.clone(), clock: clock() };
        let pools = Arc::new(self.pool_reconciler(classes.clone(), shares.clone()));
        let auto_warm = Arc::new(AutoWarm {
            cache: cache(),
            maps: Api::namespaced(self.client.clone(), &options.namespace),
            owner: self.owner.clone(),
            policy: policy(),
            ramp_window: options.ramp_window,
            clock: clock(),
        });
        let headroom = Headroom { client: self.client.clone(), cache: cache(), events: self.events.clone() };
        let queue_times = QueueTimes { cache: cache(), demand: pools.observer.demand.clone(), pods: pods() };
        let dispatcher =
            Dispatcher { cache: cache(), providers: providers(), shares, reports, policy: policy(), clock: clock() };
        let eviction_webhook = EvictionWebhook { api: Api::all(self.client.clone()), cache: cache() };
        let migrate = migration::delete_budgets(&self.client, &self.cache, &scopes).then(|()| std::future::pending());
        tokio::select! {
            () = migrate => {}
            () = run_for_pools(pools, cache()) => {}
            () = classes.run() => {}
            () = quotas.run() => {}
            () = run_for_pools(Arc::new(lost_jobs), cache()) => {}
            () = run_for_pools(Arc::new(History { client: self.client.clone() }), cache()) => {}
            () = run_for_pools(Arc::new(Maintenance { providers: providers(), clock: clock() }), cache()) => {}
            () = run_for_pools(Arc::new(Listening { providers: providers(), cache: cache(), clock: clock() }), cache()) => {}
            () = run_for_pools(Arc::new(dispatcher), cache()) => {}
            () = run_for_pools(Arc::new(retirement), cache()) => {}
            () = run_for_pools(pull_secret, cache()) => {}
            () = run_for_pools(Arc::new(queue_times), cache()) => {}
            () = run_for_pools(auto_warm.clone(), cache()) => {}
            () = auto_warm.collect_garbage() => {}
            () = run_for_pools(Arc::new(headroom), cache()) => {}
            () = eviction_webhook.run(&self.watch_client) => {}
            () = self.run_store() => {}
            () = sweep.run() => {}
            () = polling.run() => {}
            () = self.deliveries.collect_garbage(cache()) => {}
            () = self.outbox.clone().run() => {}
            () = tasks.run(&scopes, &self.watch_client) => {}
        }
        Ok(())
    }

    async fn run_store(&self) {
        let Self { options, cache, clock, .. } = self;
        let workload = Workload {
            client: self.client.clone(),
            namespace: options.namespace.clone(),
            pod_name: options.pod_name.clone(),
            options: options.store.clone(),
            owner: self.owner.clone(),
            authority: self.authority.clone(),
            assigns_uids: self.settings.installation.load().assigns_uids,
            clock: clock.clone(),
        };
        let send = async {
            let Some(store) = &self.store else { return };
            let (maps, owner) = (Api::namespaced(self.client.clone(), &options.namespace), self.owner.clone());
            let idle = IdleTime { cache: cache.clone(), store: store.clone(), maps, owner, clock: clock.clone() };
            tokio::join!(self.backlog.deliver(store, &cache.bus), idle.run());
        };
        tokio::join!(workload.run(&self.watch_client), send);
    }

    fn pool_reconciler(&self, classes: Arc<Classes>, shares: Arc<Shares>) -> PoolReconciler {
        let Self { options, client, cache, settings, providers, clock, .. } = self;
        let (deliveries, webhook_keys) = (self.deliveries.clone(), settings.webhook_keys.clone());
        let demand = Arc::new(DemandSources { deliveries, webhook_keys, ramp_window: options.ramp_window });
        let observer = Observer {
            client: client.clone(),
            cache: cache.clone(),
            demand: demand.clone(),
            providers: providers.clone(),
            policy: settings.policy.clone(),
            installation: settings.installation.clone(),
            deregister_timeout: options.deregister_timeout,
            clock: clock.clone(),
        };
        let writer = PoolWriter {
            client: client.clone(),
            cache: cache.clone(),
            pods: self.pod_writer(client),
            demand,
            providers: providers.clone(),
            recorder: self.recorder.clone(),
            events: self.events.clone(),
            clock: clock.clone(),
        };
        PoolReconciler {
            observer,
            writer,
            classes,
            shares,
            pacing: Pacing::default(),
            metrics: self.metrics.clone(),
            clock: clock.clone(),
        }
    }

    fn task_reconciler(&self, pull_secret: Arc<AgentPullSecret>) -> kube::Result<TaskReconciler> {
        let Self { options, cache, settings, clock, .. } = self;
        let client = clients::for_calls(&self.config)?;
        let (providers, network) = (self.providers.clone(), settings.network.clone());
        let observer = TaskObserver {
            cache: cache.clone(),
            clusters: Clusters::new(client.clone(), &options.namespace, settings.policy.clone(), cache.bus.clone()),
            secrets: RunSecrets {
                client: client.clone(),
                cache: cache.clone(),
                providers,
                pull_secret,
                network,
                clock: clock.clone(),
            },
            policy: settings.policy.clone(),
            installation: settings.installation.clone(),
        };
        let (bus, events) = (cache.bus.clone(), self.events.clone());
        Ok(TaskReconciler {
            client,
            bus,
            observer,
            events,
            metrics: self.metrics.clone(),
            deregister_timeout: options.deregister_timeout,
            clock: clock.clone(),
        })
    }
}
