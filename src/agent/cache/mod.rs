//! Sends a job's `actions/cache` to the store, and fetches images and actions before there is a job.
//!
//! The runner sets `ACTIONS_RESULTS_URL` last, so only the program that it starts can change it. The agent takes the
//! place of each `externals/node*/bin/node` ([`wrapper`]), and there points the variable at its own [`relay`]. The relay
//! answers the cache's calls from the store, and passes every other call on to GitHub.

mod github;
mod listener;
pub mod prefetch;
mod relay;
mod saves;
mod store;
mod transfers;
mod twirp;
pub mod wrapper;

use std::{net::IpAddr, path::Path, sync::Arc};

use anyhow::Context;
use paddock_protocol::layout;
use tokio::net::TcpListener;

pub use self::relay::Relay;
use crate::gateway::GatewayClient;

/// Starts the relay, and installs the wrapper for the runner in `home`. `image` is the runner's directory in its image.
pub async fn start(gateway: &GatewayClient, image: &Path, home: &Path) -> anyhow::Result<Arc<Relay>> {
    // Docker's containers and BuildKit cannot reach the pod's loopback address.
    let address: IpAddr = std::env::var(layout::POD_IP_VARIABLE)?.parse()?;
    let socket = TcpListener::bind((address, 0)).await.with_context(|| format!("cannot listen on {address}"))?;
    let relay = Arc::new(Relay::new(socket.local_addr()?, gateway.clone())?);
    let (settings, image, home) = (relay.wrapper.clone(), image.to_owned(), home.to_owned());
    tokio::task::spawn_blocking(move || wrapper::install(&settings, &image, &home)).await??;
    tokio::spawn(listener::serve(socket, twirp::routes(relay.clone()).merge(transfers::routes(relay.clone()))));
    Ok(relay)
}
