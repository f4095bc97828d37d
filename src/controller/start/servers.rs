//! Starts the watches and the servers, which every replica has.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use kube::Api;
use paddock_api::names::{label, port, system};
use paddock_runtime::{
    Server, clients,
    watch::{BackgroundTasks, WatchScope},
};

use super::replica::Replica;
use crate::{
    admission::{Admission, DryRun},
    cache::{Archives, GrantSigner, Grants},
    demand::DeliveryServer,
    exposure::Exposure,
    gateway::{Assignments, Authenticator, CacheAccess, Gateway, JobContainers, Registrar},
    jobs::slack::SlackSocket,
    pod_limiter::PodRateLimiter,
    probes,
    rate_limits::RateLimitSharing,
    registry::Registries,
    state::{Change, watches::Watches},
    store::{Access, Queries, StoreClient},
};

impl Replica {
    pub async fn serve(&self, tasks: &mut BackgroundTasks) -> anyhow::Result<()> {
        let Self { options, client, clock, cache, settings, authority, .. } = self;
        let bind = |port, tls| Server::bind(options.listen_address, port, tls);
        let ready = Arc::new(AtomicBool::new(false));
        let probes = probes::routes(
            ready.clone(),
            cache.clone(),
            self.metrics.clone(),
            self.quotas.clone(),
            settings.policy.clone(),
            clock.clone(),
        );
        tasks.spawn(bind(port::PROBES, None)?.serve(probes));
        self.watch(tasks).await;

        let [for_agents, for_api_server] = authority.server_configs(&options.namespace, clock.clone())?;
        let exposure = Arc::new(Exposure::new(clients::for_calls(&self.config)?, &options.namespace, clock));
        let admission = Admission {
            cache: cache.clone(),
            policy: settings.policy.clone(),
            webhook_keys: settings.webhook_keys.clone(),
            slack_tokens: settings.slack_tokens.clone(),
            namespaces: options.namespaces.clone(),
            dry_run: DryRun::new(clients::for_calls(&self.config)?, settings.installation.clone(), exposure.clone()),
        };
        let routes = admission.routes(self.pod_writer(client)).merge(self.queries()?.routes());
        tasks.spawn(bind(options.webhook_port, Some(for_api_server))?.serve(routes));
        tasks.spawn(bind(port::GATEWAY, Some(for_agents))?.serve(self.gateway(exposure)?.routes()));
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
        let bus = cache.bus.clone();
        watches.own_config_maps(label::BACKLOG, self.backlog.index.clone(), move |_| bus.publish(Change::Backlog));
        watches.nodes(cache, clock);
        watches.classes_and_quotas(cache);
        if options.agent_pull_secret.is_some() {
            watches.service_accounts(&self.settings, &WatchScope::of(&options.namespaces));
        }
        watches.pools(cache, WatchScope::of(&options.namespaces), clock).await;
        watches.listed().await;
    }

    fn queries(&self) -> kube::Result<Queries> {
        let (client, has_volume) =
            (clients::for_calls(&self.config)?, self.options.store.store_postgres_secret.is_none());
        Ok(Queries {
            claims: has_volume.then(|| Api::namespaced(client.clone(), &self.options.namespace)),
            access: Access::new(client, &self.clock),
            store: self.store.clone(),
            policy: self.settings.policy.clone(),
        })
    }

    fn cache_access(&self) -> anyhow::Result<CacheAccess> {
        let Self { options, authority, settings, clock, .. } = self;
        let signer = Arc::new(GrantSigner::new(&authority.store_token(), &options.namespace, clock));
        let store = StoreClient::http(authority, &options.namespace, options.store.store_address)?.reqwest();
        let archives =
            options.store.is_enabled.then(|| Archives::new(settings.http.clone(), store, signer.clone(), clock));
        let grants = Grants::new(settings.http.clone(), self.providers.clone(), clock);
        Ok(CacheAccess::new(grants, signer, archives, self.events.clone()))
    }

    /// Authentication and reports each have their own client, so that neither waits for the other or for a reconciler.
    fn gateway(&self, exposure: Arc<Exposure>) -> anyhow::Result<Gateway> {
        let authenticator = Authenticator {
            client: clients::for_calls(&self.config)?,
            cache: self.cache.clone(),
            signer: Arc::new(self.authority.signer("agents")),
            clock: self.clock.clone(),
        };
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
            cache: self.cache_access()?,
            network: self.settings.network.clone(),
        })
    }
}
