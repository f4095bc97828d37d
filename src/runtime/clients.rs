//! Clients of an API server.

use std::time::Duration;

use kube::{Client, Config, client::ClientBuilder};
use tower::limit::ConcurrencyLimitLayer;

/// Each takes a connection. A new leader has a call for every pool, and would open hundreds at once.
const CALLS_AT_ONCE: usize = 16;

/// Its calls have a time limit, and wait their turn. Those of another such client do not wait for them.
pub fn for_calls(config: &Config) -> kube::Result<Client> {
    let mut config = prepared(config);
    config.read_timeout = Some(Duration::from_secs(15));
    config.reset_reader_on_write = true;
    Ok(ClientBuilder::try_from(config)?.with_layer(&ConcurrencyLimitLayer::new(CALLS_AT_ONCE)).build())
}

/// With no time limit, since a watch is meant to stay quiet.
pub fn for_watches(config: &Config) -> kube::Result<Client> {
    prepared(config).try_into()
}

fn prepared(config: &Config) -> Config {
    let mut config = config.clone();
    config.connect_timeout = Some(Duration::from_secs(5));
    config.write_timeout = Some(Duration::from_secs(15));
    // kube's own retries can wait for minutes. Every caller here has its own.
    config.default_retry = false;
    config
}
