//! Reaches GitHub as a pool does: with its credential, which the user must be allowed to read.

use super::cluster::Cluster;
use crate::{
    api::{Problem, RunnerPool, policy::PolicyInForce},
    github::{Access, Clients},
    runtime::network,
};

pub struct Github {
    clients: Clients,
    policy: PolicyInForce,
}

impl Github {
    pub async fn new(cluster: &Cluster) -> anyhow::Result<Self> {
        let clients =
            Clients::new(cluster.client.clone(), &cluster.home, network::http_client(&network::from_environment()?)?)?;
        // A tenant may not read it. Each pool's status then says what it was last allowed.
        Ok(Self { clients, policy: cluster.policy().await.unwrap_or_default() })
    }

    pub async fn access(&self, pool: &RunnerPool) -> Result<Access, Problem> {
        self.clients.access(pool, &self.policy).await.map_err(for_a_person)
    }
}

/// Nothing tries again here.
pub fn for_a_person(problem: Problem) -> Problem {
    Problem::new(problem.reason, problem.message.replace(Problem::RETRYING, ", from this machine"))
}
