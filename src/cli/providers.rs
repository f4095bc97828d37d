//! Calls a pool's provider as the controller does, with the pool's credential, which the user must be able to read.

use std::sync::Arc;

use paddock_providers::{Config, Providers, Quotas};
use paddock_runtime::{Clock, Error, HttpClient, Live, network};

use super::cluster::Cluster;

pub async fn connect(cluster: &Cluster) -> anyhow::Result<Providers> {
    // A tenant may be unable to read the policy. Each pool's status then says what the policy last allowed.
    let policy = cluster.policy().await.unwrap_or_default();
    Ok(Providers::new(Config {
        client: cluster.client.clone(),
        http: Arc::new(HttpClient::new(&network::from_environment()?)?),
        quotas: Quotas::new(Clock::system(), || {}),
        policy: Live::new(Arc::new(policy).into()),
        namespace: cluster.controller_namespace.clone(),
        replica: String::new(),
        cluster: None,
        clock: Clock::system(),
    }))
}

/// Adds "from this machine" to a failure to reach a server, because the controller may still reach it.
pub fn from_this_machine(error: Error) -> Error {
    if error.reason.is_an_outage() { Error { message: error.message + ", from this machine", ..error } } else { error }
}
