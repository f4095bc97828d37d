//! Builds the controller from its parts, and runs it until SIGTERM.

mod leader;
mod replica;
mod servers;

use std::{env, time::Duration};

use paddock_runtime::{Lease, clients, watch::BackgroundTasks};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tracing::info;

use self::replica::Replica;
use crate::options::Options;

/// The replica keeps serving for this long after SIGTERM, while it is removed from the Services' endpoints.
const LINGER: Duration = Duration::from_secs(3);

pub async fn run(options: Options, mut config: kube::Config) -> anyhow::Result<()> {
    // The proxy in the environment is meant for GitHub, so calls to the API server bypass it.
    config.proxy_url = None;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut tasks = BackgroundTasks::new();
    let start = async {
        let replica = Replica::new(options, config, &mut tasks).await?;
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
