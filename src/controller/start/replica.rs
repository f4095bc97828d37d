//! Builds the parts that the servers and the controllers share.

use std::sync::Arc;

use anyhow::Context as _;
use futures::FutureExt;
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Api, Client, ResourceExt};
use paddock_api::ClusterId;
use paddock_providers::{Config, Providers, Quotas};
use paddock_runtime::{Clock, Events, KeyedMutex, certificates::Authority, clients, watch::BackgroundTasks};

use crate::{
    demand::Deliveries,
    gateway::ReportWriter,
    installation,
    jobs::{
        AbandonNotifier, EventSink, LogSink, MetricsSink, Outbox, Recorder, RerunNotifier, Sink, TraceSink,
        WebhookNotifier,
        slack::{SlackClient, SlackNotifier},
    },
    metrics::ReplicaMetrics,
    options::Options,
    pod_writer::PodWriter,
    state::{Cache, Change, Settings},
    store::{Backlog, StoreClient, StoreSink, Workload},
};

/// The parts that more than one server or controller is built from. Nothing outside this directory sees it.
pub struct Replica {
    pub options: Options,
    pub config: kube::Config,
    pub client: Client,
    pub watch_client: Client,
    pub clock: Clock,
    pub authority: Arc<Authority>,
    pub cache: Arc<Cache>,
    pub settings: Arc<Settings>,
    pub events: Events,
    pub metrics: Arc<ReplicaMetrics>,
    pub quotas: Arc<Quotas>,
    pub providers: Providers,
    pub deliveries: Arc<Deliveries>,
    pub slack: Arc<SlackClient>,
    pub outbox: Arc<Outbox>,
    pub recorder: Recorder,
    /// This is `None` if the store is turned off.
    pub store: Option<StoreClient>,
    pub backlog: Arc<Backlog>,
    /// The controller's own Deployment.
    pub owner: Option<OwnerReference>,
}

impl Replica {
    pub async fn new(options: Options, config: kube::Config, tasks: &mut BackgroundTasks) -> anyhow::Result<Self> {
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
        let outbox = Outbox::new(Api::namespaced(records.clone(), own_namespace), cache.clone(), events.clone())
            .with(SlackNotifier { client: slack.clone(), policy: policy.clone(), locks: KeyedMutex::default() })
            .with(WebhookNotifier { http: http.clone(), policy: policy.clone(), secrets, locks: KeyedMutex::default() })
            .with(AbandonNotifier(providers.clone()))
            .with(RerunNotifier::new(providers.clone(), &clock));
        let outbox = Arc::new(outbox);
        let mut sinks: Vec<Arc<dyn Sink>> =
            vec![outbox.clone(), Arc::new(EventSink(events.clone())), Arc::new(MetricsSink), Arc::new(LogSink)];
        if let Some(endpoint) = &options.otlp_endpoint {
            let (sink, export) = TraceSink::new(endpoint, http.clone());
            sinks.push(Arc::new(sink));
            tasks.spawn(export.map(Ok));
        }
        let (metrics, owner) = (Arc::<ReplicaMetrics>::default(), Workload::owner(&client, own_namespace).await?);
        let backlog = Arc::new(Backlog::new(Api::namespaced(records, own_namespace), owner.clone(), metrics.clone()));
        let store = StoreClient::new(&authority, own_namespace, options.store.store_address)?;
        let store = options.store.is_enabled.then_some(store);
        if let Some(store) = store.clone() {
            // It comes last, so that reading a pod's log delays no notification.
            sinks.push(Arc::new(StoreSink { client: clients::for_calls(&config)?, store, backlog: backlog.clone() }));
        }
        Ok(Self {
            recorder: Recorder(sinks),
            deliveries: Deliveries::new(Api::namespaced(client.clone(), own_namespace)),
            watch_client: clients::for_watches(&config)?,
            metrics,
            store,
            backlog,
            owner,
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

    pub fn pod_writer(&self, client: &Client) -> PodWriter {
        PodWriter { client: client.clone(), pods: self.cache.pods.clone(), clock: self.clock.clone() }
    }

    pub fn report_writer(&self) -> kube::Result<ReportWriter> {
        Ok(ReportWriter {
            pods: self.pod_writer(&clients::for_calls(&self.config)?),
            recorder: self.recorder.clone(),
            ramp_window: self.options.ramp_window,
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
