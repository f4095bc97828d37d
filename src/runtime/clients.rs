//! Builds the clients for the Kubernetes API server.

use std::time::Duration;

use kube::{Client, Config, client::ClientBuilder};
use tower::limit::ConcurrencyLimitLayer;

/// Each call takes a connection. A new leader has a call for every pool, and would otherwise open hundreds at once.
const CALLS_AT_ONCE: usize = 16;

/// Returns a client whose calls have a timeout and a concurrency limit. Clients do not share that limit.
pub fn for_calls(config: &Config) -> kube::Result<Client> {
    let mut config = prepared(config);
    config.read_timeout = Some(Duration::from_secs(15));
    config.reset_reader_on_write = true;
    Ok(ClientBuilder::try_from(config)?.with_layer(&ConcurrencyLimitLayer::new(CALLS_AT_ONCE)).build())
}

/// Returns a client with no read timeout, because a watch can be silent for a long time.
pub fn for_watches(config: &Config) -> kube::Result<Client> {
    prepared(config).try_into()
}

fn prepared(config: &Config) -> Config {
    let mut config = config.clone();
    config.connect_timeout = Some(Duration::from_secs(5));
    config.write_timeout = Some(Duration::from_secs(15));
    // kube's built-in retries can wait for minutes, and every caller in Paddock does its own retrying.
    config.default_retry = false;
    config
}
