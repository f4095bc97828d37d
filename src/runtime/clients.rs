//! The clients of one API server.

use std::time::Duration;

use kube::{Client, Config, client::ClientBuilder};
use tower::limit::ConcurrencyLimitLayer;

/// Each takes a connection. A new leader has a call for every pool, and would open hundreds at once.
const CALLS_AT_ONCE: usize = 24;

pub struct Clients {
    /// With a time limit, and in turn.
    pub calls: Client,
    /// With a time limit, and past the queue.
    pub urgent: Client,
    /// With none, since a watch is meant to stay quiet.
    pub watches: Client,
}

impl Clients {
    pub fn new(mut config: Config) -> anyhow::Result<Self> {
        config.connect_timeout = Some(Duration::from_secs(5));
        config.write_timeout = Some(Duration::from_secs(15));
        // kube's own retries can wait for minutes. Every caller here has its own.
        config.default_retry = false;
        let watches = Client::try_from(config.clone())?;
        config.read_timeout = Some(Duration::from_secs(15));
        config.reset_reader_on_write = true;
        let urgent = Client::try_from(config.clone())?;
        let calls = ClientBuilder::try_from(config)?.with_layer(&ConcurrencyLimitLayer::new(CALLS_AT_ONCE)).build();
        Ok(Self { calls, urgent, watches })
    }
}
