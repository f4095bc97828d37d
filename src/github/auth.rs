//! One credential's standing with one GitHub: App JWT, then installation, then installation token.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use http::Method;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::Deserialize;

use super::{
    access::{Access, Memory},
    budget::JIT_ENDPOINT,
    credential::{App, Credential, InstallationId},
    error::{Error, Refusal},
    quota::{Quota, QuotaId, Quotas},
    recall::Recall,
    request::{Request, Response},
    transport::Transport,
};
use crate::api::{GithubUrl, Scope, Time};

/// GitHub may refuse a new installation token for a few seconds.
const TOKEN_WARM_UP: TimeDelta = TimeDelta::seconds(5);
/// Calls with no credential are limited to 60 an hour.
const OWNER_RECHECK: TimeDelta = TimeDelta::minutes(10);

pub struct Client {
    pub github: GithubUrl,
    pub credential: Credential,
    pub transport: Transport,
    /// For the Actions service, which is no part of the REST API or of its quota.
    pub http: reqwest::Client,
    pub service_quota: Arc<Quota>,
    pub memory: Memory,
    quotas: Arc<Quotas>,
    /// The quota of the App itself, or of the personal token.
    own_quota: Arc<Quota>,
    /// By scope. Locked across a lookup, so that callers share one.
    installation_of: tokio::sync::Mutex<HashMap<String, InstallationId>>,
    installations: Mutex<HashMap<InstallationId, Arc<Installation>>>,
    /// Whether each account exists.
    owners: Recall<String, bool>,
}

#[derive(Default)]
struct Installation {
    /// Held while a token is minted, so that callers share one.
    token: tokio::sync::Mutex<Option<InstallationToken>>,
}

#[derive(Clone)]
struct InstallationToken {
    value: SecretString,
    minted_at: Time,
    renew_at: Time,
}

/// The body of both kinds of token.
#[derive(Deserialize)]
pub struct Minted {
    pub token: SecretString,
    pub expires_at: Time,
}

impl Access {
    /// Fails, with no call, while GitHub has told us to wait before we register a just-in-time runner.
    pub fn check_registration_rate(&self) -> Result<(), Refusal> {
        let outcome = self.client.quota(&self.scope).budget.lock().check_endpoint(Some(JIT_ENDPOINT), Utc::now());
        outcome.map_err(|error| self.explain(error))
    }
}

impl Client {
    pub fn new(
        github: GithubUrl,
        credential: Credential,
        transport: Transport,
        http: reqwest::Client,
        quotas: Arc<Quotas>,
    ) -> Self {
        Self {
            own_quota: quotas.get(QuotaId::of(&[&github.to_string(), &credential.identity()])),
            service_quota: quotas.get(QuotaId::of(&[&github.to_string(), &credential.identity(), "service"])),
            quotas,
            http,
            github,
            credential,
            transport,
            memory: Memory::default(),
            installation_of: tokio::sync::Mutex::default(),
            installations: Mutex::default(),
            owners: Recall::default(),
        }
    }

    /// Has the scope's pauses before its installation is known. An App has one for each account.
    pub fn quota(&self, scope: &Scope) -> Arc<Quota> {
        match &self.credential {
            Credential::Personal(_) => self.own_quota.clone(),
            Credential::App(app) => {
                self.quotas.get(QuotaId::of(&[&self.github.to_string(), &app.id, &scope.owner().to_lowercase()]))
            }
        }
    }

    /// Sends `request` with whatever token the credential has for `scope`.
    pub async fn call(&self, scope: &Scope, request: &Request) -> Result<Response, Error> {
        match &self.credential {
            Credential::Personal(token) => {
                self.transport.send(request, Some(token), self.own_quota.spent_on(scope)).await
            }
            Credential::App(app) => {
                let outcome = self.call_as_installation(app, scope, request).await;
                if matches!(outcome, Err(Error::NotFound | Error::NotInstalled)) {
                    // The App may have been reinstalled, or the repository taken out of its reach.
                    self.installation_of.lock().await.remove(&scope.api_path());
                }
                outcome
            }
        }
    }

    /// Whether GitHub denies that the scope's owner exists. It answers 404 both to that and to a
    /// credential that cannot see the scope, and only a call with no credential tells them apart.
    pub async fn denies_owner(&self, scope: &Scope) -> bool {
        let name = scope.owner().to_lowercase();
        if let Some(exists) = self.owners.get(&name).or(matches!(scope, Scope::Enterprise(_)).then_some(true)) {
            return !exists;
        }
        let anonymous = self.quotas.get(QuotaId::of(&[&self.github.to_string()]));
        let answer = self.transport.send(&Request::new(Method::GET, format!("/users/{name}")), None, &anonymous).await;
        let exists = !matches!(answer, Err(Error::NotFound));
        self.owners.keep(name, exists, Utc::now() + OWNER_RECHECK);
        !exists
    }

    async fn call_as_installation(&self, app: &App, scope: &Scope, request: &Request) -> Result<Response, Error> {
        let by_name = self.quota(scope);
        by_name.budget.lock().check_endpoint(request.written_endpoint(), Utc::now())?;
        let id = self.installation_id(app, scope).await?;
        // One for the installation, whichever key, App ID or Client ID leads to it.
        let quota = self.quotas.get(QuotaId::of(&[&self.github.to_string(), &id.0.to_string()]));
        let installation = self.installations.lock().entry(id).or_default().clone();
        let mut token = self.token(app, id, &installation, None).await?;
        let mut renewed = false;
        // A 401 means that nothing was done, so even a POST is safe to send again.
        loop {
            match self.transport.send(request, Some(&token.value), quota.spent_on(scope)).await {
                Err(Error::Unauthorized(_)) if Utc::now() - token.minted_at < TOKEN_WARM_UP => {
                    renewed = true;
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                Err(Error::Unauthorized(_)) if !renewed => {
                    renewed = true;
                    token = self.token(app, id, &installation, Some(token.minted_at)).await?;
                }
                outcome => {
                    by_name.follow(&quota, Utc::now());
                    return outcome;
                }
            }
        }
    }

    pub async fn installation_id(&self, app: &App, scope: &Scope) -> Result<InstallationId, Error> {
        #[derive(Deserialize)]
        struct Found {
            id: InstallationId,
        }
        let (path, mut known) = (scope.api_path(), self.installation_of.lock().await);
        if let Some(id) = app.installation.or_else(|| known.get(&path).copied()) {
            return Ok(id);
        }
        let found: Found =
            self.call_as_app(app, &Request::new(Method::GET, format!("{path}/installation"))).await?.json()?;
        known.insert(path, found.id);
        Ok(found.id)
    }

    /// The installation's token, or a new one if it is old or is the one minted at `refused`.
    async fn token(
        &self,
        app: &App,
        id: InstallationId,
        installation: &Installation,
        refused: Option<Time>,
    ) -> Result<InstallationToken, Error> {
        let mut slot = installation.token.lock().await;
        if let Some(token) =
            slot.as_ref().filter(|token| token.renew_at > Utc::now() && Some(token.minted_at) != refused)
        {
            return Ok(token.clone());
        }
        *slot = None;
        let request = Request::new(Method::POST, format!("/app/installations/{}/access_tokens", id.0));
        let minted: Minted = self.call_as_app(app, &request).await?.json()?;
        let minted_at = Utc::now();
        let life = minted.expires_at - minted_at - self.transport.skew();
        Ok(slot
            .insert(InstallationToken { value: minted.token, minted_at, renew_at: minted_at + life / 10 * 9 })
            .clone())
    }

    pub async fn call_as_app(&self, app: &App, request: &Request) -> Result<Response, Error> {
        let send = async |skew| self.transport.send(request, Some(&app.jwt(Utc::now() + skew)), &self.own_quota).await;
        let believed = self.transport.skew();
        let outcome = match send(believed).await {
            // The refusal's own Date header has shown that we signed by the wrong clock.
            Err(Error::Unauthorized(_)) if (self.transport.skew() - believed).abs() > TimeDelta::seconds(5) => {
                send(self.transport.skew()).await
            }
            outcome => outcome,
        };
        outcome.map_err(|error| if matches!(error, Error::NotFound) { Error::NotInstalled } else { error })
    }
}
