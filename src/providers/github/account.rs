//! A pool's GitHub credential, and the operations that all three providers share.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use paddock_api::{GithubUrl, OwnerLabel, Reason, RunnerPool, Scope, Time};
use paddock_core::{
    demand::{QueueSearch, QueuedJob, RunRef},
    job::{FinishedJob, RerunState},
    provider::{Deletion, Deprecation, RemoteRunner},
};
use paddock_github::{Access, Clients, Priority};
use paddock_protocol::Registration;
use paddock_runtime::{Clock, Error, TtlCache};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::{
    rerun,
    token_secret::{StoredToken, TokenSecret},
};
use crate::{
    credential::SecretRef,
    provider::{Account, Ownership, Provider, RerunOutcome},
    state::{CredentialState, RefreshState},
};

/// A pool's credential is read much more often than this, so only that of a pool that is gone expires.
const REMEMBER_CREDENTIAL: TimeDelta = TimeDelta::hours(3);

/// What all pools' accounts share.
pub struct Shared {
    pub client: Client,
    pub clients: Clients,
    /// Each pool's last credential, by UID. A pool must clean up even if its Secret, or its namespace, is deleted first.
    pub last_access: TtlCache<String, Access>,
    pub namespace: String,
    pub replica: String,
    pub clock: Clock,
}

/// The credential that `Providers::admit` has allowed, and the one server that it may be sent to.
#[derive(Clone)]
pub struct CredentialRef {
    pub secret: SecretRef,
    pub github: GithubUrl,
    pub scope: Scope,
}

pub struct GithubAccount {
    pub pool: Arc<RunnerPool>,
    pub cap: u32,
    pub owner: OwnerLabel,
    pub credential: Result<CredentialRef, Error>,
    pub priority: Priority,
    pub shared: Arc<Shared>,
    pub access: OnceCell<Access>,
}

impl GithubAccount {
    /// The Secret is read on the first use, since a stored registration token works without it.
    pub async fn access(&self) -> Result<&Access, Error> {
        self.access.get_or_try_init(|| self.read_credential()).await
    }

    async fn read_credential(&self) -> Result<Access, Error> {
        let CredentialRef { secret: place, github, scope } = self.credential.clone()?;
        let Shared { client, clients, last_access, clock, .. } = &*self.shared;
        let uid = self.pool.id().to_owned();
        let remember =
            |access: &Access| last_access.insert(uid.clone(), access.clone(), clock.now() + REMEMBER_CREDENTIAL);
        let Some(secret) = Api::<Secret>::namespaced(client.clone(), &place.namespace).get_opt(&place.name).await?
        else {
            if let Some(last) = last_access.get(&uid).inspect(remember).filter(|_| self.pool.is_deleting()) {
                return Ok(last.with_priority(self.priority));
            }
            return Err(place.not_found(match scope {
                Scope::Enterprise(_) => "--from-file=token=FILE",
                _ => "--from-literal=app-id=ID --from-file=app-private-key=KEY.pem",
            }));
        };
        clients
            .access(github, scope, secret, &place.shown, self.priority)
            .map(|it| it.for_tenant(&self.pool.key().namespace))
            .inspect(remember)
    }

    /// Returns the last successful test of the credential, unless its Secret has changed since.
    pub async fn last_test(&self, state: &CredentialState) -> Result<Option<RefreshState>, Error> {
        let version = &self.access().await?.secret_version;
        Ok(state.refresh.clone().filter(|last| last.credential_version == *version))
    }

    /// Tests the credential by minting a registration token, if that is due, and returns when the next test is.
    /// The token goes into `secret`, or is thrown away.
    pub async fn test_credential(
        &self,
        state: &mut CredentialState,
        secret: Option<TokenSecret<'_>>,
    ) -> Result<Time, Error> {
        let access = self.access().await?;
        access.check_rate()?;
        let refresh = match self.last_test(state).await? {
            Some(last) if last.refresh_at > self.shared.clock.now() => last,
            last => {
                // A new credential mints its own token, because a cached token would not show that it works.
                let token = match last {
                    Some(_) => access.recent_registration_token().await?,
                    None => access.registration_token().await?,
                };
                let fresh = StoredToken::new(token, &access.secret_version, fastrand::f64());
                if let Some(secret) = secret {
                    secret.store(&fresh).await?;
                    state.status.expires_at = Some(fresh.expires_at);
                }
                state.refresh.insert(fresh.refresh).clone()
            }
        };
        state.status.deprecation = self.deprecation(access, state.status.deprecation.take()).await;
        Ok(refresh.refresh_at)
    }

    async fn deprecation(&self, access: &Access, known: Option<Deprecation>) -> Option<Deprecation> {
        let version = self.pool.stored_status().runner_version.clone()?;
        let last_known = known.filter(|known| known.version == version).map(|known| known.at);
        Some(Deprecation { at: access.deprecation(&version, last_known).await?, version })
    }

    /// Outside a scale set, the owner label alone makes a runner the pool's.
    pub fn ownership_by_label(&self, runner: &RemoteRunner) -> Ownership {
        let has_label = runner.labels.iter().any(|label| label.eq_ignore_ascii_case(self.owner.as_str()));
        if has_label { Ownership::Ours } else { Ownership::Foreign }
    }

    pub async fn find_by_label(&self, name: &str) -> Result<Option<RemoteRunner>, Error> {
        Ok(self.access().await?.runner_named(name).await?.filter(|it| self.ownership_by_label(it) == Ownership::Ours))
    }

    pub fn describe_by_label(&self) -> String {
        format!("those labelled {}", self.owner.as_str())
    }

    /// Calls `generate`, which returns `None` if the runner's name is taken. That means that the response to an
    /// earlier call was lost. A JIT configuration cannot be fetched again, so that runner is deleted and recreated.
    pub async fn just_in_time<F>(
        &self,
        provider: &dyn Provider,
        name: &str,
        generate: impl Fn() -> F,
    ) -> Result<Registration, Error>
    where
        F: Future<Output = Result<Option<SecretString>, Error>>,
    {
        let access = self.access().await?;
        let mut config = generate().await?;
        if config.is_none()
            && let Some(earlier) = provider.find_runner(name).await?
            && access.delete(&earlier).await? == Deletion::Gone
        {
            config = generate().await?;
        }
        Ok(Registration::Jit { jit_config: config.ok_or_else(|| access.name_is_taken(name))?.expose_secret().into() })
    }
}

#[async_trait]
impl Account for GithubAccount {
    async fn id(&self) -> Result<String, Error> {
        Ok(self.access().await?.id())
    }

    async fn runners(&self) -> Result<Vec<RemoteRunner>, Error> {
        self.access().await?.runners().await
    }

    async fn check_deletion_rate(&self) -> Result<(), Error> {
        self.access().await?.check_deletion_rate()
    }

    async fn delete_runner(&self, runner: &RemoteRunner) -> Result<Deletion, Error> {
        self.access().await?.delete(runner).await
    }

    async fn queued_jobs(
        &self,
        search: &mut QueueSearch,
        watched: Vec<RunRef>,
    ) -> Result<Option<Vec<QueuedJob>>, Error> {
        self.access().await?.queued_jobs(search, watched).await
    }

    async fn waiting_jobs(&self, run: &RunRef) -> Result<Vec<QueuedJob>, Error> {
        let mut jobs = self.access().await?.jobs(&run.repository, run.id).await?;
        jobs.retain(|job| job.conclusion.is_none() && job.runner_name.as_deref().is_none_or(str::is_empty));
        Ok(jobs.into_iter().map(|job| job.queued_in(run)).collect())
    }

    async fn rerun(&self, job: &FinishedJob, state: RerunState) -> Result<RerunOutcome, Error> {
        let run = rerun::run_of(job, &self.pool)?;
        rerun::attempt(self.access().await?, &run, &job.pod, state).await
    }

    async fn cancel_run(&self, job: &FinishedJob) -> Result<(), Error> {
        let run = rerun::run_of(job, &self.pool)?;
        self.access().await?.force_cancel(&run.repository, run.id).await
    }

    async fn source_token(&self, repository: &str) -> Result<SecretString, Error> {
        self.access().await?.read_only_token(repository).await
    }

    async fn repository_id(&self, repository: &Scope) -> Result<Option<u64>, Error> {
        self.access().await?.repository_id(repository).await
    }

    async fn check(&self) -> Result<String, Error> {
        let access = self.access().await?;
        access.registration_token().await?;
        let may_rerun = if self.pool.spec.rerun_interrupted { access.may_rerun().await? } else { None };
        if may_rerun == Some(false) {
            let cure = "spec.rerunInterrupted needs the App's repository permission Actions (write); grant it, and accept it on the installation";
            return Err(Error::new(Reason::PermissionDenied, cure));
        }
        let reruns = if may_rerun.is_some() { ", and re-run jobs" } else { "" };
        Ok(format!("its credential may manage the runners of {}{reruns}", access.scope))
    }
}
