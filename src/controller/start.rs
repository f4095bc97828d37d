//! Builds the controller from its parts, and runs it until SIGTERM.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context as _;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use paddock_api::{
    ClusterId,
    names::{label, port, system},
};
use paddock_providers::{Config, Providers, Quotas};
use paddock_runtime::{
    Clock, Events, KeyedMutex, Lease, Server,
    certificates::Authority,
    clients,
    watch::{BackgroundTasks, WatchScope},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tracing::{info, warn};

use crate::{
    admission::{Admission, DryRun},
    demand::{Deliveries, DeliveryServer, DemandSources, Polling},
    dispatch::Dispatcher,
    exposure::Exposure,
    fleet::{Classes, Pacing, QuotaController, Shares},
    gateway::{Assignments, Authenticator, Gateway, JobContainers, Registrar, ReportWriter},
    history::History,
    installation,
    jobs::{
        AbandonNotifier, EventSink, LogSink, MetricsSink, Outbox, Recorder, RerunNotifier, WebhookNotifier,
        slack::{SlackClient, SlackNotifier, SlackSocket},
    },
    metrics::ReplicaMetrics,
    migration,
    options::Options,
    pod_limiter::PodRateLimiter,
    pod_writer::PodWriter,
    pool::{Observer, PoolReconciler, PoolWriter},
    probes,
    pull_secret::AgentPullSecret,
    rate_limits::RateLimitSharing,
    registry::Registries,
    runners::{Listening, LostJobs, Maintenance, Retirement, Sweep},
    state::{Cache, Change, Settings, run_for_pools, watches::Watches},
    task::{Clusters, RunSecrets, TaskObserver, TaskReconciler},
};

/// The replica keeps serving for this long after SIGTERM, while it is removed from the Services' endpoints.
const LINGER: Duration = Duration::from_secs(3);

pub async fn run(options: Options, mut config: kube::Config) -> anyhow::Result<()> {
    // The proxy in the environment is meant for GitHub, so calls to the API server bypass it.
    config.proxy_url = None;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut tasks = BackgroundTasks::new();
    let start = async {
        let replica = Replica::new(options, config).await?;
        replica.serve(&mut tasks).await.map(|()| replica)
    };
    let replica = tokio::select! {
        replica = start => replica?,
        _ = terminate.recv() => return Ok(()),
    };
    info!(version = env!("CARGO_PKG_VERSION"), "serving");

    let Replica { options, config, watch_client, clock, .. } = &replica;
    let mut lease = Lease::new(
        &options.namespace,
        &options.pod_name,
        clients::for_calls(config)?,
        watch_client.clone(),
        clock.clone(),
    );
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
        outcome = replica.lead_whenever_elected(&mut lease) => outcome,
        Some(ended) = tasks.join_next() => ended?.and(Err(anyhow::anyhow!("a watch has ended"))),
    };
    // The controllers were dropped with their future, so it is safe to release the Lease.
    replica.set_leading(false);
    lease.release().await;
    info!("shutting down");
    sleep(LINGER).await;
    outcome
}

/// The parts that more than one server or controller is built from. Nothing outside this file sees it.
struct Replica {
    options: Options,
    config: kube::Config,
    client: Client,
    watch_client: Client,
    clock: Clock,
    authority: Arc<Authority>,
    cache: Arc<Cache>,
    settings: Arc<Settings>,
    events: Events,
    metrics: Arc<ReplicaMetrics>,
    quotas: Arc<Quotas>,
    providers: Providers,
    deliveries: Arc<Deliveries>,
    slack: Arc<SlackClient>,
    outbox: Arc<Outbox>,
    recorder: Recorder,
}

impl Replica {
    async fn new(options: Options, config: kube::Config) -> anyhow::Result<Self> {
        let (client, clock, cache) = (clients::for_calls(&config)?, Clock::system(), Cache::new());
        let own_namespace = &options.namespace;
        let authority = Arc::new(Authority::create_or_read(&client, own_namespace, clock.now()).await?);
        let installation = installation::discover(&client, &options, &authority).await?;
        let settings =
            Arc::new(Settings::new(&options.trust_directory, installation, authority.clone(), cache.bus.clone())?);
        let Settings { http, policy, slack_tokens, .. } = &*settings;
        let bus = cache.bus.clone();
        let quotas = Quotas::new(clock.clone(), move || bus.publish(Change::RateLimited));
        let providers = Providers::new(Config {
            client: client.clone(),
            http: http.clone(),
            quotas: quotas.clone(),
            policy: policy.clone(),
            namespace: own_namespace.clone(),
            replica: options.pod_name.clone(),
            cluster: Some(cluster_id(&client, &options).await?),
            clock: clock.clone(),
        });

        // Job records have their own client, so that a job's last report does not wait behind the reconcilers.
        let records = clients::for_calls(&config)?;
        let events = Events { client: records.clone(), instance: options.pod_name.clone(), clock: clock.clone() };
        let slack = SlackClient::new(&options.slack_url, http.clone(), slack_tokens.clone());
        let secrets = Api::namespaced(client.clone(), own_namespace);
        let outbox = Outbox::new(Api::namespaced(records, own_namespace), cache.clone(), events.clone())
            .with(SlackNotifier { client: slack.clone(), policy: policy.clone(), locks: KeyedMutex::default() })
            .with(WebhookNotifier { http: http.clone(), policy: policy.clone(), secrets, locks: KeyedMutex::default() })
            .with(AbandonNotifier(providers.clone()))
            .with(RerunNotifier::new(providers.clone(), &clock));
        let outbox = Arc::new(outbox);
        Ok(Self {
            recorder: Recorder(vec![
                outbox.clone(),
                Arc::new(EventSink(events.clone())),
                Arc::new(MetricsSink),
                Arc::new(LogSink),
            ]),
            deliveries: Deliveries::new(Api::namespaced(client.clone(), own_namespace)),
            watch_client: clients::for_watches(&config)?,
            metrics: Arc::default(),
            options,
            config,
            client,
            clock,
            authority,
            cache,
            settings,
            events,
            quotas,
            providers,
            slack,
            outbox,
        })
    }

    fn pod_writer(&self, client: &Client) -> PodWriter {
        PodWriter { client: client.clone(), pods: self.cache.pods.clone(), clock: self.clock.clone() }
    }

    fn report_writer(&self) -> kube::Result<ReportWriter> {
        Ok(ReportWriter { pods: self.pod_writer(&clients::for_calls(&self.config)?), recorder: self.recorder.clone() })
    }

    /// Starts what every replica runs, whether or not it leads.
    async fn serve(&self, tasks: &mut BackgroundTasks) -> anyhow::Result<()> {
        let Self { options, client, clock, cache, settings, authority, .. } = self;
        let bind = |port, tls| Server::bind(options.listen_address, port, tls);
        let ready = Arc::new(AtomicBool::new(false));
        let probes =
            probes::routes(ready.clone(), cache.clone(), self.metrics.clone(), self.quotas.clone(), clock.clone());
        tasks.spawn(bind(port::PROBES, None)?.serve(probes));
        self.watch(tasks).await;

        let tls = authority.server_config(&options.namespace, clock.clone())?;
        let exposure = Arc::new(Exposure::new(clients::for_calls(&self.config)?, &options.namespace, clock));
        let admission = Admission {
            cache: cache.clone(),
            policy: settings.policy.clone(),
            webhook_keys: settings.webhook_keys.clone(),
            slack_tokens: settings.slack_tokens.clone(),
            namespaces: options.namespaces.clone(),
            dry_run: DryRun::new(clients::for_calls(&self.config)?, settings.installation.clone(), exposure.clone()),
        };
        tasks.spawn(bind(options.webhook_port, Some(tls.clone()))?.serve(admission.routes(self.pod_writer(client))));
        tasks.spawn(bind(port::GATEWAY, Some(tls))?.serve(self.gateway(exposure)?.routes()));
        let (deliveries, keys) = (self.deliveries.clone(), settings.webhook_keys.clone());
        let deliveries = DeliveryServer { cache: cache.clone(), deliveries, keys, clock: clock.clone() };
        tasks.spawn(bind(port::DELIVERIES, None)?.behind_a_proxy().serve(deliveries.routes()));

        authority.publish(client, &options.namespace).await?;
        tasks.spawn(authority.clone().keep_published(
            options.namespace.clone(),
            client.clone(),
            self.watch_client.clone(),
        ));
        let socket = SlackSocket {
            client: self.slack.clone(),
            http: settings.http.clone(),
            cache: cache.clone(),
            pods: self.pod_writer(client),
            policy: settings.policy.clone(),
        };
        tasks.spawn(Arc::new(socket).keep_open());
        ready.store(true, Relaxed);
        Ok(())
    }

    /// Returns when each watch has had its first list.
    async fn watch(&self, tasks: &mut BackgroundTasks) {
        let Self { options, cache, clock, .. } = self;
        let maps = Api::namespaced(self.client.clone(), &options.namespace);
        let rate_limits = Arc::new(RateLimitSharing {
            maps,
            quotas: self.quotas.clone(),
            bus: cache.bus.clone(),
            clock: clock.clone(),
        });
        tasks.spawn(rate_limits.clone().keep_published());
        let mut watches = Watches::new(self.watch_client.clone(), &options.namespace, tasks);
        watches.settings(&self.settings, self.events.clone());
        watches.own_object(system::PAUSES_CONFIG_MAP, move |live| rate_limits.adopt(live));
        let bus = cache.bus.clone();
        watches.own_config_maps(label::DELIVERIES, self.deliveries.index.clone(), move |it| {
            bus.publish(Change::Demand(it.pool))
        });
        let bus = cache.bus.clone();
        watches.own_config_maps(label::OUTBOX, self.outbox.index.clone(), move |it| {
            bus.publish(Change::Outbox(it.item.uid.clone()))
        });
        watches.nodes(cache, clock);
        watches.classes_and_quotas(cache);
        if options.agent_pull_secret.is_some() {
            watches.service_accounts(&self.settings, &WatchScope::of(&options.namespaces));
        }
        watches.pools(cache, WatchScope::of(&options.namespaces), clock).await;
        watches.listed().await;
    }

    /// Authentication and reports each have their own client, so that neither waits for the other or for a reconciler.
    fn gateway(&self, exposure: Arc<Exposure>) -> kube::Result<Gateway> {
        let authenticator = Authenticator { client: clients::for_calls(&self.config)?, cache: self.cache.clone() };
        let reports = self.report_writer()?;
        let assignments = Assignments {
            authenticator: authenticator.clone(),
            reports: reports.clone(),
            providers: self.providers.clone(),
            limiter: PodRateLimiter::default(),
            exposure: exposure.clone(),
        };
        let registrar = Registrar {
            authenticator: authenticator.clone(),
            reports: reports.clone(),
            providers: self.providers.clone(),
            policy: self.settings.policy.clone(),
            limiter: PodRateLimiter::default(),
            exposure,
            clock: self.clock.clone(),
        };
        let client = clients::for_calls(&self.config)?;
        let registries = Registries::new(client.clone(), self.settings.http.clone(), &self.clock);
        let containers = JobContainers::new(self.pod_writer(&client), self.settings.policy.clone(), registries);
        Ok(Gateway {
            authenticator,
            reports,
            registrar,
            assignments,
            containers,
            network: self.settings.network.clone(),
        })
    }

    async fn lead_whenever_elected(&self, lease: &mut Lease) -> anyhow::Result<()> {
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

    fn set_leading(&self, leading: bool) {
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
        let (reports, events) = (self.report_writer()?, self.events.clone());
        let (shares, api, rollouts) = (Shares::new(cache()), Api::all(self.client.clone()), Default::default());
        let classes = Arc::new(Classes {
            api,
            cache: cache(),
            policy: policy(),
            events: events.clone(),
            clock: clock(),
            rollouts,
        });
        let quotas = QuotaController { client: self.client.clone(), shares: shares.clone(), clock: clock() };
        let pools = Arc::new(self.pool_reconciler(classes.clone(), shares.clone()));
        let dispatcher = Dispatcher {
            cache: cache(),
            providers: providers(),
            shares,
            reports,
            events,
            policy: policy(),
            clock: clock(),
        };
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
            () = sweep.run() => {}
            () = polling.run() => {}
            () = self.deliveries.collect_garbage(cache()) => {}
            () = self.outbox.clone().run() => {}
            () = tasks.run(&scopes, &self.watch_client) => {}
        }
        Ok(())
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

async fn cluster_id(client: &Client, options: &Options) -> anyhow::Result<ClusterId> {
    if let Some(id) = &options.cluster_id {
        return Ok(ClusterId(id.clone()));
    }
    let namespace = Api::<Namespace>::all(client.clone()).get("kube-system").await;
    let namespace =
        namespace.context("cannot read namespace kube-system for the cluster's id; allow it, or pass --cluster-id")?;
    Ok(ClusterId(namespace.uid().unwrap_or_default()))
}
