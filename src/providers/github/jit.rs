//! `registration: JIT`. The controller has GitHub make each runner, so no token enters the pool's namespace.

use std::sync::Arc;

use async_trait::async_trait;
use paddock_api::{OwnerLabel, Time};
use paddock_core::provider::RemoteRunner;
use paddock_protocol::{Registration, text::distinct};
use paddock_runtime::{Error, Retry};

use super::account::GithubAccount;
use crate::{
    provider::{Ownership, Provider, RunnerIdentity},
    state::CredentialState,
};

pub struct Jit(pub Arc<GithubAccount>);

#[async_trait]
impl Provider for Jit {
    async fn maintain(&self, state: &mut CredentialState) -> Result<Time, Error> {
        let access = self.0.access().await?;
        access.check_registration_rate()?;
        match access.check_rate() {
            // JIT registration has its own rate limit, so the pool still works and the next test can wait.
            Err(Error { retry: Retry::At(at), .. }) if self.0.last_test(state).await?.is_some() => Ok(at),
            _ => self.0.test_credential(state, None).await,
        }
    }

    async fn register(&self, runner: &RunnerIdentity) -> Result<Registration, Error> {
        let access = self.0.access().await?;
        let labels = labels(runner, &self.0.owner);
        let generate = || access.generate_jit_config(&runner.name, runner.group.as_deref(), &labels);
        self.0.just_in_time(self, &runner.name, generate).await
    }

    fn ownership(&self, listed: &RemoteRunner) -> Ownership {
        self.0.ownership_by_label(listed)
    }

    async fn find_runner(&self, name: &str) -> Result<Option<RemoteRunner>, Error> {
        self.0.find_by_label(name).await
    }

    fn describe_runners(&self) -> String {
        self.0.describe_by_label()
    }
}

/// Returns what `configure` would give the runner: the defaults first, and no label twice.
fn labels(runner: &RunnerIdentity, owner: &OwnerLabel) -> Vec<String> {
    let defaults = runner.architecture.default_labels().into_iter().filter(|_| runner.default_labels);
    distinct(defaults.chain(runner.labels.iter().map(String::as_str)).chain([owner.as_str()]).map(String::from))
}

#[cfg(test)]
mod tests {
    use paddock_api::{ClusterId, PoolKey};
    use paddock_protocol::Architecture;

    use super::*;

    #[test]
    fn the_labels_are_those_that_configure_would_give() {
        let owner = OwnerLabel::new(&ClusterId("here".into()), &PoolKey::new("ci", "build"));
        for (default_labels, expected) in
            [(true, "self-hosted Linux ARM64 ci/build gpu"), (false, "ci/build linux gpu")]
        {
            let own = ["ci/build", "linux", "gpu", "GPU"].map(String::from).into();
            let runner = RunnerIdentity {
                name: "pod".into(),
                labels: own,
                default_labels,
                group: None,
                architecture: Architecture::Arm64,
            };
            assert_eq!(labels(&runner, &owner).join(" "), format!("{expected} {}", owner.as_str()));
        }
    }
}
