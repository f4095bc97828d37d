//! Reaches a pool's provider as the controller does: with the pool's credential, which the user must be allowed to read.

use std::sync::Arc;

use paddock_api::Reason;
use paddock_providers::{Config, Providers, Quotas};
use paddock_runtime::{Clock, Error, HttpClient, Live, network};

use super::cluster::Cluster;

pub async fn connect(cluster: &Cluster) -> anyhow::Result<Providers> {
    // A tenant may not read the policy. Each pool's status then says what it was last allowed.
    let policy = cluster.policy().await.unwrap_or_default();
    Ok(Providers::new(Config {
        client: cluster.client.clone(),
        http: Arc::new(HttpClient::new(&network::from_environment()?)?),
        quotas: Quotas::new(Clock::system(), || {}),
        policy: Live::new(Arc::new(policy).into()),
        namespace: cluster.home.clone(),
        replica: String::new(),
        cluster: None,
        clock: Clock::system(),
    }))
}

/// A failure to reach a server may be this machine's alone.
pub fn from_this_machine(error: Error) -> Error {
    match error.reason {
        Reason::GitHubUnavailable | Reason::KubernetesError => {
            Error { message: error.message + ", from this machine", ..error }
        }
        _ => error,
    }
}
