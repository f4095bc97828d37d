//! The controller process. Every replica watches the cluster and serves admission and the gateway.
//! The one that holds the Lease also reconciles, updates tokens and sweeps.

mod certificates;
pub mod clients;
mod context;
mod door;
pub mod events;
mod health;
mod index;
pub mod lean;
mod lease;
pub mod metrics;
pub mod network;
mod options;
mod pauses;
mod reach;
mod server;
mod trust;
mod wakeups;
mod watches;
pub mod write;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Context as _;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{Api, Client, ResourceExt};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::{info, warn};

use self::{certificates::Authority, lease::Lease, server::Server};
pub use self::{
    context::{Context, ScopeGroup},
    index::Indexed,
    options::Options,
    reach::Reach,
    wakeups::Wakeups,
};
use crate::{
    admission,
    api::names::{ClusterId, system},
    demand, gateway, notify,
    pool::{self, Installation},
    pull_secret, sweep, task, token,
};

/// How long to go on serving after SIGTERM, while the Services drop this replica.
const LINGER: Duration = Duration::from_secs(3);

pub async fn run(options: Options, mut config: kube::Config) -> anyhow::Result<()> {
    // The proxy is for GitHub.
    config.proxy_url = None;
    let mut terminate = signal(SignalKind::terminate())?;
    let (client, watch_client) = (clients::for_calls(&config)?, clients::for_watches(&config)?);
    let ready = Arc::new(AtomicBool::new(false));
    let authority = Arc::new(Authority::create_or_read(&client, &options.namespace).await?);
    let cluster = cluster_id(&client, &options).await?;
    let network = network::Sources::new(&options.trust_directory, authority.clone())?;
    let installation = Installation {
        network: None,
        agent_image: agent_image(&client, &options).await?,
        has_pull_secret: options.agent_pull_secret.is_some(),
        docker_image: options.docker_image.clone(),
        git_image: options.git_image.clone().unwrap_or(options.runner_image.clone()),
        runner_image: options.runner_image.clone(),
        gateway: format!("https://{}.{}.svc", system::GATEWAY_SERVICE, options.namespace),
        ca: authority.certificate().into(),
    };
    let (context, pools) = Context::new(client, &config, options, cluster, installation, network)?;

    let bind = |port, tls| Server::bind(context.options.listen_address, port, tls);
    // None of these ends by itself, so any that does takes the process with it.
    let mut duties: JoinSet<anyhow::Result<()>> = JoinSet::new();
    duties.spawn(bind(health::PORT, None)?.serve(health::routes(context.clone(), ready.clone())));
    watches::start(&context, pools, &watch_client, &mut duties).await;
    let tls = authority.server_config(&context.options.namespace)?;
    duties.spawn(bind(admission::PORT, Some(tls.clone()))?.serve(admission::routes(context.clone())));
    duties.spawn(bind(gateway::PORT, Some(tls))?.serve(gateway::routes(context.clone())));
    let deliveries = bind(demand::webhook::PORT, None)?.behind_a_proxy();
    duties.spawn(deliveries.serve(demand::webhook::routes(context.clone())));
    authority.publish(&context.client, &context.options.namespace).await?;
    duties.spawn(authority.keep_published(context.clone(), watch_client.clone()));
    duties.spawn(pauses::keep_published(context.clone()));
    duties.spawn(notify::slack::socket::keep_open(context.clone()));
    ready.store(true, Relaxed);
    info!(version = env!("CARGO_PKG_VERSION"), "serving");

    let mut lease = Lease::new(&context.options, clients::for_calls(&config)?, watch_client.clone());
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = tokio::signal::ctrl_c() => Ok(()),
        error = lead_whenever_elected(&context, &watch_client, &mut lease) => Err(error),
        Some(ended) = duties.join_next() => ended?.and(Err(anyhow::anyhow!("a watch has ended"))),
    };
    // The leader's tasks were dropped with their future, so the Lease is free to go.
    lease.release().await;
    info!("shutting down");
    tokio::time::sleep(LINGER).await;
    outcome
}

async fn lead_whenever_elected(context: &Arc<Context>, watch_client: &Client, lease: &mut Lease) -> anyhow::Error {
    loop {
        lease.acquire().await;
        info!("leading");
        let _exporting = context.metrics.lead();
        tokio::select! {
            biased;
            () = lease.keep() => warn!("the Lease is lost; no longer leading"),
            () = pool::run(context.clone()) => return anyhow::anyhow!("the reconciler has ended"),
            () = pool::retirement::run(context.clone()) => return anyhow::anyhow!("the retirement of runners has ended"),
            never = demand::catch_up::run(context) => match never {},
            () = token::run(context.clone()) => return anyhow::anyhow!("the token updater has ended"),
            () = pull_secret::run(context.clone()) => return anyhow::anyhow!("the copier of pull secrets has ended"),
            never = demand::scale_set::run(context.clone()) => match never {},
            never = notify::run(context.clone(), watch_client) => match never {},
            () = task::run(context.clone(), watch_client) => return anyhow::anyhow!("the reconciler of tasks has ended"),
            never = sweep::run(context) => match never {},
        }
    }
}

/// Read from the pod, so that it follows whatever rewrites the manifest's image.
async fn agent_image(client: &Client, options: &Options) -> anyhow::Result<String> {
    if let Some(image) = &options.agent_image {
        return Ok(image.clone());
    }
    let cure = "cannot find the image of container `controller` in this pod; pass --agent-image";
    let pod = Api::<Pod>::namespaced(client.clone(), &options.namespace).get(&options.pod_name).await.context(cure)?;
    let mut containers = pod.spec.into_iter().flat_map(|spec| spec.containers);
    containers.find(|container| container.name == "controller").and_then(|container| container.image).context(cure)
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
