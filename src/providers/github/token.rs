//! `registration: Token`. The pool keeps a registration token in a Secret, and each runner registers itself with it.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use paddock_api::{Reason, Time};
use paddock_core::provider::RemoteRunner;
use paddock_protocol::{Configure, Registration};
use paddock_runtime::Error;
use secrecy::ExposeSecret;

use super::{
    account::{CredentialRef, GithubAccount},
    token_secret::TokenSecret,
};
use crate::{
    provider::{Ownership, Provider, RunnerIdentity},
    state::{CredentialState, ProviderState},
};

/// A token must be valid for this much longer, so that the runner's `configure` has time to use it.
const MARGIN: TimeDelta = TimeDelta::seconds(2);

pub struct Token(pub Arc<GithubAccount>);

impl Token {
    async fn secret(&self) -> Result<TokenSecret<'_>, Error> {
        TokenSecret::read(&self.0.pool, &self.0.shared.client).await
    }
}

#[async_trait]
impl Provider for Token {
    async fn maintain(&self, state: &mut CredentialState) -> Result<Time, Error> {
        // A shared credential's token is not stored, because it would let this namespace manage every team's runners.
        if self.0.pool.spec.shared_credential.is_some() {
            return self.0.test_credential(state, None).await;
        }
        let secret = self.secret().await?;
        let stored = secret.token();
        state.status.expires_at = stored.as_ref().map(|stored| stored.expires_at);
        state.refresh = stored.map(|stored| stored.refresh);
        self.0.test_credential(state, Some(secret)).await
    }

    async fn register(&self, runner: &RunnerIdentity) -> Result<Registration, Error> {
        let GithubAccount { pool, owner, credential, shared, .. } = &*self.0;
        let stored = match self.secret().await {
            Err(error) if error.reason.is_transient() => return Err(error),
            secret => secret.ok().and_then(|secret| secret.token()),
        };
        let missing =
            || Error::not_ready(format!("pool {} has no registration token; its conditions say why", pool.key()));
        let stored = stored.filter(|stored| stored.expires_at > shared.clock.now() + MARGIN).ok_or_else(missing)?;
        let CredentialRef { github, scope, .. } = credential.clone()?;
        Ok(Registration::Token(Configure {
            url: scope.web_url(&github),
            token: stored.token.expose_secret().into(),
            name: runner.name.clone(),
            labels: runner.labels.iter().cloned().chain([owner.as_str().into()]).collect(),
            default_labels: runner.default_labels,
            runner_group: runner.group.clone(),
        }))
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

    async fn tear_down(&self, _: &ProviderState) -> Result<(), Error> {
        match self.secret().await {
            Err(error) if error.reason == Reason::NameConflict => Ok(()),
            secret => secret?.delete().await,
        }
    }
}
