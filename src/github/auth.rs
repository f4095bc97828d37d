//! Authenticates one credential to one GitHub. An App signs a JWT, finds its installation, and mints a token for it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use chrono::TimeDelta;
use http::Method;
use octocrab::{
    Octocrab,
    models::{InstallationId, RunnerGroupId, apps::CreateInstallationAccessToken},
};
use paddock_api::{GithubUrl, Scope, Time};
use paddock_runtime::{KeyedMutex, TtlCache};
use secrecy::SecretString;
use serde::Deserialize;
use tokio::time::sleep;
use url::Url;

use crate::{
    credential::{App, Credential},
    error::ApiError,
    quota::{Quota, QuotaId, Quotas},
    request::{Request, Response},
    rest::{self, SCOPE},
    transport::Transport,
};

/// GitHub may refuse a new installation token for a few seconds.
const TOKEN_WARM_UP: TimeDelta = TimeDelta::seconds(5);
/// Whether an owner exists is cached this long, because unauthenticated calls are limited to 60 an hour.
const OWNER_RECHECK: TimeDelta = TimeDelta::minutes(10);
/// An installation that is removed sooner is noticed when GitHub answers 404.
const INSTALLATION_RECHECK: TimeDelta = TimeDelta::days(1);

/// The client for one credential. It caches tokens and lookups, so that pools with that credential share them.
pub struct GithubClient {
    pub github: GithubUrl,
    pub credential: Credential,
    pub transport: Transport,
    /// The Actions service is no part of the REST API or of its quota.
    pub service_quota: Arc<Quota>,
    /// The first Secret in which the credential was found, as `NAMESPACE/NAME`.
    secret: String,
    quotas: Arc<Quotas>,
    /// The quota of the App itself, or of the personal token.
    own_quota: Arc<Quota>,
    /// Whether each account exists.
    owners: TtlCache<String, bool>,
    installations: TtlCache<Scope, InstallationId>,
    installation_tokens: TtlCache<InstallationId, InstallationToken>,
    pub registration_tokens: TtlCache<String, RegistrationToken>,
    pub refusals: TtlCache<String, Refused>,
    pub retry_locks: KeyedMutex,
    pub service_auths: TtlCache<String, ServiceAuth>,
    /// The ids of runner groups, by scope and name.
    pub groups: TtlCache<(String, String), RunnerGroupId>,
    /// The deprecation date of each runner version.
    pub deprecations: TtlCache<String, Option<Time>>,
}

#[derive(Clone)]
struct InstallationToken {
    value: SecretString,
    minted_at: Time,
}

/// Both times are by the controller's clock, and not by GitHub's.
#[derive(Clone)]
pub struct RegistrationToken {
    pub value: SecretString,
    pub minted_at: Time,
    pub expires_at: Time,
}

/// GitHub's last refusal of a registration token for a scope.
#[derive(Clone)]
pub struct Refused {
    pub error: ApiError,
    pub since: Time,
    pub retry_at: Time,
}

/// The address of a scope's Actions service, and the token that administers it.
#[derive(Clone, Deserialize)]
pub struct ServiceAuth {
    pub url: Url,
    pub token: SecretString,
}

impl GithubClient {
    pub fn new(
        github: GithubUrl,
        credential: Credential,
        secret: String,
        transport: Transport,
        quotas: Arc<Quotas>,
    ) -> Self {
        let clock = &transport.clock.clone();
        Self {
            secret,
            own_quota: quotas.get(QuotaId::of(&[&github.to_string(), &credential.identity()])),
            service_quota: quotas.get(QuotaId::of(&[&github.to_string(), &credential.identity(), "service"])),
            quotas,
            github,
            credential,
            transport,
            owners: TtlCache::new(clock),
            installations: TtlCache::new(clock),
            installation_tokens: TtlCache::new(clock),
            registration_tokens: TtlCache::new(clock),
            refusals: TtlCache::new(clock),
            retry_locks: KeyedMutex::default(),
            service_auths: TtlCache::new(clock),
            groups: TtlCache::new(clock),
            deprecations: TtlCache::new(clock),
        }
    }

    pub fn now(&self) -> Time {
        self.transport.clock.now()
    }

    /// Returns the quota that has the scope's pauses, even before its installation is known. An App has one per owner.
    pub fn quota(&self, scope: &Scope) -> Arc<Quota> {
        match &self.credential {
            Credential::Personal(_) => self.own_quota.clone(),
            Credential::App(app) => {
                self.quotas.get(QuotaId::of(&[&self.github.to_string(), &app.id, &scope.owner().to_lowercase()]))
            }
        }
    }

    /// Sends `request` with whatever token the credential has for `scope`.
    pub async fn call(self: &Arc<Self>, scope: &Scope, request: &Request) -> Result<Response, ApiError> {
        match &self.credential {
            Credential::Personal(token) => {
                self.transport.send(request, Some(token), self.own_quota.spent_on(scope, &self.secret)).await
            }
            Credential::App(app) => {
                let outcome = self.call_as_installation(app, scope, request).await;
                // After a 404 the installation is looked up again: the App may have been reinstalled, or lost access.
                self.installations
                    .remove_if(scope, |_| matches!(outcome, Err(ApiError::NotFound | ApiError::NotInstalled)));
                outcome
            }
        }
    }

    /// Whether GitHub says that the scope's owner does not exist. GitHub also answers 404 to a credential
    /// that cannot see the scope, and only an unauthenticated call tells the two cases apart.
    pub async fn owner_is_missing(&self, scope: &Scope) -> bool {
        let name = scope.owner().to_lowercase();
        let ask = async {
            let anonymous = self.quotas.get(QuotaId::of(&[&self.github.to_string()]));
            let answer =
                self.transport.send(&Request::new(Method::GET, format!("/users/{name}")), None, &anonymous).await;
            Ok::<_, Infallible>((!matches!(answer, Err(ApiError::NotFound)), self.now() + OWNER_RECHECK))
        };
        !matches!(scope, Scope::Enterprise(_)) && self.owners.get_or_fetch(&name, ask).await == Ok(false)
    }

    async fn call_as_installation(
        self: &Arc<Self>,
        app: &App,
        scope: &Scope,
        request: &Request,
    ) -> Result<Response, ApiError> {
        let by_name = self.quota(scope);
        by_name.limits.lock().check_endpoint(request.written_endpoint(), self.now())?;
        let id = self.installation_id(app, scope).await?;
        // An installation has one quota, whichever key, App ID or Client ID leads to it.
        let quota = self.quotas.get(QuotaId::of(&[&self.github.to_string(), &id.to_string()]));
        let mut token = self.installation_token(app, scope, id).await?;
        let mut renewed = false;
        // A 401 means that nothing was done, so even a POST is safe to send again.
        loop {
            match self.transport.send(request, Some(&token.value), quota.spent_on(scope, &self.secret)).await {
                Err(ApiError::Unauthorized(_)) if self.now() - token.minted_at < TOKEN_WARM_UP => {
                    sleep(Duration::from_secs(1)).await;
                }
                Err(ApiError::Unauthorized(_)) if !renewed => {
                    self.installation_tokens.remove_if(&id, |cached| cached.minted_at == token.minted_at);
                    token = self.installation_token(app, scope, id).await?;
                }
                outcome => {
                    by_name.follow(&quota, self.now());
                    return outcome;
                }
            }
            renewed = true;
        }
    }

    pub async fn installation_id(self: &Arc<Self>, app: &App, scope: &Scope) -> Result<InstallationId, ApiError> {
        let look_up = async {
            let installation = self.as_app(app, scope).apps().get_org_installation(SCOPE).await?;
            Ok((installation.id, self.now() + INSTALLATION_RECHECK))
        };
        match app.installation {
            Some(id) => Ok(id),
            None => self.installations.get_or_fetch(scope, look_up).await,
        }
    }

    async fn installation_token(
        self: &Arc<Self>,
        app: &App,
        scope: &Scope,
        id: InstallationId,
    ) -> Result<InstallationToken, ApiError> {
        let mint = async {
            let everything = CreateInstallationAccessToken::default();
            let minted = self.as_app(app, scope).apps().create_installation_access_token(id, &everything).await?;
            let expires_at: Time = minted.expires_at.and_then(|at| at.parse().ok()).ok_or_else(ApiError::unreadable)?;
            let minted_at = self.now();
            let life = expires_at - minted_at - self.transport.skew();
            Ok((InstallationToken { value: minted.token.into(), minted_at }, minted_at + life / 10 * 9))
        };
        self.installation_tokens.get_or_fetch(&id, mint).await
    }

    /// Returns an octocrab that calls as the App itself, and not as one of its installations.
    pub fn as_app(self: &Arc<Self>, app: &App, scope: &Scope) -> Octocrab {
        let shared = (self.clone(), app.clone());
        rest::octocrab(scope, move |request| {
            let (client, app) = shared.clone();
            async move { client.call_as_app(&app, &request).await }
        })
    }

    async fn call_as_app(&self, app: &App, request: &Request) -> Result<Response, ApiError> {
        let send = |skew| async move {
            self.transport.send(request, Some(&app.jwt(self.now() + skew)), &self.own_quota).await
        };
        let believed = self.transport.skew();
        let outcome = match send(believed).await {
            // The 401's Date header shows that the JWT was signed with the wrong time, so it is signed again.
            Err(ApiError::Unauthorized(_)) if (self.transport.skew() - believed).abs() > TimeDelta::seconds(5) => {
                send(self.transport.skew()).await
            }
            outcome => outcome,
        };
        outcome.map_err(|error| if matches!(error, ApiError::NotFound) { ApiError::NotInstalled } else { error })
    }
}
