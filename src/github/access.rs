//! One scope as one credential sees it, and the registration tokens that it can mint there.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use chrono::TimeDelta;
use octocrab::Octocrab;
use paddock_api::{Scope, Time};
use paddock_runtime::{Error, Retry};

use crate::{
    auth::{GithubClient, Refused, RegistrationToken},
    error::ApiError,
    limits::JIT_ENDPOINT,
    request::{DELETE_ENDPOINT, Priority, Request},
    rest::{self, SCOPE},
    transport::NotModified,
};

/// GitHub does not announce that a permission was fixed. So a refusal is retried often at first, when a fix is likely.
const FAST_RETRY_PERIOD: TimeDelta = TimeDelta::minutes(15);
const FAST_RETRY: TimeDelta = TimeDelta::seconds(2);
const SLOW_RETRY: TimeDelta = TimeDelta::minutes(1);
/// A refusal is remembered for longer than any rate limit lasts, so that one does not restart the fast retries.
const REMEMBER_REFUSAL: TimeDelta = TimeDelta::hours(2);

#[derive(Clone)]
pub struct Access {
    pub(crate) client: Arc<GithubClient>,
    pub scope: Scope,
    pub(crate) secret_name: String,
    pub(crate) priority: Priority,
    pub(crate) tenant: Arc<str>,
    /// How many of the calls so far have cost quota.
    pub(crate) counted_calls: Arc<AtomicU32>,
    /// This version changes whenever the credential Secret does.
    pub secret_version: String,
}

impl Access {
    /// Two `Access` values with the same id see the same lists and share a rate limit.
    pub fn id(&self) -> String {
        format!("{} {} {}", self.client.github, self.scope.api_path(), self.client.credential.identity())
    }

    pub fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// The calls count against this namespace's share of the quota.
    pub fn for_tenant(self, namespace: &str) -> Self {
        Self { tenant: namespace.into(), ..self }
    }

    /// Fails while a runner could not be deleted, so that no call is spent on looking it up. It does not call GitHub.
    pub fn check_deletion_rate(&self) -> Result<(), Error> {
        let quota = self.client.quota(&self.scope);
        let outcome = quota.limits.lock().check_write(DELETE_ENDPOINT, &self.tenant, self.client.now());
        outcome.map_err(|error| self.explain(error))
    }

    /// Fails while a rate limit is in force. It does not call GitHub.
    pub fn check_rate(&self) -> Result<(), Error> {
        self.check_endpoint(None)
    }

    /// Fails while a rate limit on just-in-time registration is in force. It does not call GitHub.
    pub fn check_registration_rate(&self) -> Result<(), Error> {
        self.check_endpoint(Some(JIT_ENDPOINT))
    }

    fn check_endpoint(&self, endpoint: Option<&str>) -> Result<(), Error> {
        let outcome = self.client.quota(&self.scope).limits.lock().check_endpoint(endpoint, self.client.now());
        outcome.map_err(|error| self.explain(error))
    }

    /// Mints a new token, which also shows that the credential works.
    pub async fn registration_token(&self) -> Result<RegistrationToken, Error> {
        let error = match self.mint().await {
            Ok(token) => return Ok(token),
            Err(ApiError::NotInstalled | ApiError::NotFound) if self.client.owner_is_missing(&self.scope).await => {
                self.explain(ApiError::OwnerUnknown)
            }
            Err(error) => self.explain(error),
        };
        Err(match self.cached_refusal() {
            Some(refused) => error.with_retry(Retry::At(refused.retry_at)),
            None => error,
        })
    }

    /// Returns a token that may have been minted recently for another pool. Pools that share a token renew together.
    pub async fn recent_registration_token(&self) -> Result<RegistrationToken, Error> {
        let mint = async {
            let token = self.registration_token().await?;
            let share_until = token.minted_at + (token.expires_at - token.minted_at) / 4;
            Ok((token, share_until))
        };
        self.client.registration_tokens.get_or_fetch(&self.scope.api_path(), mint).await
    }

    /// Mints a registration token. After a refusal, pools with this credential take turns, so that only one retries.
    pub(crate) async fn mint(&self) -> Result<RegistrationToken, ApiError> {
        let (refusals, scope) = (&self.client.refusals, self.scope.api_path());
        let since = refusals.get(&scope).map(|earlier| earlier.since);
        let _guard = if since.is_some() { Some(self.client.retry_locks.lock(&scope).await) } else { None };
        if let Some(refused) = self.cached_refusal() {
            return Err(refused.error);
        }
        let outcome = self.rest().actions().create_org_runner_registration_token(SCOPE).await.map_err(ApiError::from);
        let now = self.client.now();
        if let Err(error @ (ApiError::Forbidden(_) | ApiError::NotFound | ApiError::NotInstalled)) = &outcome {
            let since = since.unwrap_or(now);
            let retry_at = now + if now - since < FAST_RETRY_PERIOD { FAST_RETRY } else { SLOW_RETRY };
            refusals.insert(scope.clone(), Refused { error: error.clone(), since, retry_at }, now + REMEMBER_REFUSAL);
        }
        let minted = outcome?;
        refusals.remove_if(&scope, |_| true);
        let expires_at = Time::from_timestamp(minted.expires_at.as_second(), 0).ok_or_else(ApiError::unreadable)?;
        Ok(RegistrationToken {
            value: minted.token.into(),
            minted_at: now,
            expires_at: expires_at - self.client.transport.skew(),
        })
    }

    fn cached_refusal(&self) -> Option<Refused> {
        self.client.refusals.get(&self.scope.api_path()).filter(|refused| self.client.now() < refused.retry_at)
    }

    pub(crate) fn rest(&self) -> Octocrab {
        self.rest_with(false)
    }

    /// Like [`Self::rest`], for reads that are repeated. An answer that has not changed costs no quota.
    pub(crate) fn rest_with_etags(&self) -> Octocrab {
        self.rest_with(true)
    }

    fn rest_with(&self, conditional: bool) -> Octocrab {
        let access = self.clone();
        rest::octocrab(&self.scope, move |request| {
            let Self { client, scope, priority, tenant, counted_calls, .. } = access.clone();
            async move {
                let outcome = client.call(&scope, &Request { priority, tenant, conditional, ..request }).await;
                let is_free = outcome.as_ref().is_ok_and(|answer| answer.extensions().get::<NotModified>().is_some());
                counted_calls.fetch_add((!is_free).into(), Relaxed);
                outcome
            }
        })
    }

    pub(crate) fn runners_path(&self, rest: &str) -> String {
        format!("{}/actions/runners{rest}", self.scope.api_path())
    }

    pub(crate) fn explain(&self, error: impl Into<ApiError>) -> Error {
        error.into().explain(&self.client.github, &self.scope, &self.client.credential, &self.secret_name)
    }
}
