//! The runners of one scope, as one credential sees them.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use http::Method;
use secrecy::SecretString;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    auth::{Client, Minted},
    budget::{Bucket, Priority},
    error::{Error, Refusal},
    jit::GroupId,
    recall::Recall,
    request::{Request, Response},
    scale_set::AGENTS,
    service::Tenant,
};
use crate::api::{Lenient, RegistrationKind, RunnerPool, ScaleSetId, Scope, Time, names::OwnerLabel};

/// Twenty full runner groups.
const MAX_PAGES: usize = 2000;

#[derive(Clone)]
pub struct Access {
    pub(super) client: Arc<Client>,
    pub scope: Scope,
    pub(super) secret_name: String,
    pub(super) priority: Priority,
    /// Changes whenever the credential Secret does.
    pub secret_version: String,
}

/// What one pool has learnt with a credential, and others that hold it need not ask again.
#[derive(Default)]
pub(super) struct Memory {
    /// By scope, for the first quarter of their life. Locked across a call, so that callers share one.
    tokens: tokio::sync::Mutex<Recall<String, RegistrationToken>>,
    /// By scope, so that many pools with one fault do not each ask whether it is cured.
    refusals: Recall<String, Refused>,
    /// By scope and name.
    pub groups: Recall<(String, String), GroupId>,
    /// By scope.
    pub tenants: tokio::sync::Mutex<Recall<String, Tenant>>,
    /// By runner version.
    pub cut_offs: tokio::sync::Mutex<Recall<String, Option<Time>>>,
}

#[derive(Clone)]
struct Refused {
    error: Error,
    since: Time,
    at: Time,
}

impl Refused {
    /// A little less than the token updater waits, which is longer once nobody seems to be at the fault.
    fn stands(&self, now: Time) -> bool {
        let recent = self.at - self.since < TimeDelta::minutes(15);
        now - self.at < if recent { TimeDelta::milliseconds(1400) } else { TimeDelta::seconds(44) }
    }
}

#[derive(Clone)]
pub struct RegistrationToken {
    pub value: SecretString,
    /// Both by our clock.
    pub minted_at: Time,
    pub expires_at: Time,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Runner {
    id: u64,
    pub name: String,
    /// `online` or `offline`.
    pub status: Option<Lenient<String>>,
    #[serde(default)]
    pub busy: bool,
    #[serde(default)]
    labels: Vec<Label>,
    /// Only the Actions service tells this.
    #[serde(rename = "runnerScaleSetId")]
    pub(super) scale_set: Option<ScaleSetId>,
}

/// What makes a runner a pool's.
#[derive(Clone, Debug)]
pub enum Mark {
    Label(OwnerLabel),
    /// Membership, which the REST API does not show. The prefix of names only narrows down whom to ask about.
    ScaleSet {
        id: Option<ScaleSetId>,
        prefix: String,
    },
}

impl Mark {
    /// Of the pool's runners that register in this way.
    pub fn of(pool: &RunnerPool, kind: RegistrationKind, owner: OwnerLabel) -> Self {
        match kind {
            RegistrationKind::ScaleSet => {
                Self::ScaleSet { id: pool.scale_set_id(), prefix: format!("{}-", pool.key().name) }
            }
            RegistrationKind::Token | RegistrationKind::Jit => Self::Label(owner),
        }
    }

    /// Of all of the pool's runners. There are two while it changes to or from a scale set.
    pub fn all(pool: &RunnerPool, owner: &OwnerLabel) -> Vec<Self> {
        let has_set = pool.uses(RegistrationKind::ScaleSet) || pool.scale_set_id().is_some();
        let has_labels = pool.uses(RegistrationKind::Token) || pool.uses(RegistrationKind::Jit);
        let kinds = [(has_set, RegistrationKind::ScaleSet), (has_labels, RegistrationKind::Token)];
        kinds.into_iter().filter(|(used, _)| *used).map(|(_, kind)| Self::of(pool, kind, owner.clone())).collect()
    }
}

#[derive(Clone, Debug, Deserialize)]
struct Label {
    name: String,
}

impl Runner {
    /// For a runner from the list. [`Access::confirm`] has the last word.
    pub fn may_have(&self, mark: &Mark) -> bool {
        match mark {
            Mark::Label(owner) => self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(owner.as_str())),
            Mark::ScaleSet { prefix, .. } => self.name.starts_with(prefix),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Gone,
    /// GitHub keeps a runner that has, or is being given, a job.
    Busy,
}

impl Access {
    pub fn at(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Whether `other` would get the same list of runners out of the same quota.
    pub fn shares_list_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.client, &other.client) && self.scope.api_path() == other.scope.api_path()
    }

    /// Fails, with no call, while GitHub has told us to wait.
    pub fn check_rate(&self) -> Result<(), Refusal> {
        self.client
            .quota(&self.scope)
            .budget
            .lock()
            .check(Bucket::Core, Utc::now())
            .map_err(|error| self.explain(error))
    }

    /// A new token, which also shows that the credential works.
    pub async fn registration_token(&self) -> Result<RegistrationToken, Refusal> {
        match self.mint().await {
            Err(Error::NotInstalled | Error::NotFound) if self.client.denies_owner(&self.scope).await => {
                Err(self.explain(Error::OwnerUnknown))
            }
            outcome => outcome.map_err(|error| self.explain(error)),
        }
    }

    pub(super) async fn mint(&self) -> Result<RegistrationToken, Error> {
        let (refusals, scope, now) = (&self.client.memory.refusals, self.scope.api_path(), Utc::now());
        let earlier = refusals.get(&scope);
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.stands(now)) {
            return Err(earlier.error.clone());
        }
        let outcome = self.call(Request::new(Method::POST, self.runners_path("/registration-token"))).await;
        match &outcome {
            Err(error @ (Error::Forbidden(_) | Error::NotFound | Error::NotInstalled)) => {
                let refused = Refused { error: error.clone(), since: earlier.map_or(now, |it| it.since), at: now };
                refusals.keep(scope, refused, now + TimeDelta::minutes(2));
            }
            Err(_) => {}
            Ok(_) => refusals.forget(&scope),
        }
        let Minted { token, expires_at } = outcome?.json()?;
        let expires_at = expires_at.checked_sub_signed(self.client.transport.skew()).unwrap_or(expires_at);
        Ok(RegistrationToken { value: token, minted_at: Utc::now(), expires_at })
    }

    /// A token that may be one just minted for another pool. Pools that share one renew together.
    pub async fn recent_registration_token(&self) -> Result<RegistrationToken, Refusal> {
        let (recent, scope) = (self.client.memory.tokens.lock().await, self.scope.api_path());
        if let Some(token) = recent.get(&scope) {
            return Ok(token);
        }
        let token = self.registration_token().await?;
        recent.keep(scope, token.clone(), token.minted_at + (token.expires_at - token.minted_at) / 4);
        Ok(token)
    }

    /// Every runner of the scope. Paging is by offset, so under churn one can be missed.
    pub async fn runners(&self) -> Result<Vec<Runner>, Refusal> {
        self.list(Request::new(Method::GET, self.runners_path("?per_page=100")).conditional()).await
    }

    /// The runner of pod `name`, if it has one and that one has `mark`.
    pub async fn runner(&self, name: &str, mark: &Mark) -> Result<Option<Runner>, Refusal> {
        match mark {
            Mark::ScaleSet { id: None, .. } => Ok(None),
            Mark::ScaleSet { id: Some(set), .. } => self.member(name, *set).await.map_err(|error| self.explain(error)),
            Mark::Label(_) => {
                let named = self.list(Request::new(Method::GET, self.runners_path(&format!("?name={name}")))).await?;
                Ok(named.into_iter().find(|runner| runner.name == name && runner.may_have(mark)))
            }
        }
    }

    pub async fn runner_with_any(&self, name: &str, marks: &[Mark]) -> Result<Option<Runner>, Refusal> {
        for mark in marks {
            if let Some(runner) = self.runner(name, mark).await? {
                return Ok(Some(runner));
            }
        }
        Ok(None)
    }

    /// A runner from the list, if it truly has `mark`.
    pub async fn confirm(&self, listed: &Runner, mark: &Mark) -> Result<Option<Runner>, Refusal> {
        match mark {
            _ if !listed.may_have(mark) => Ok(None),
            Mark::Label(_) => Ok(Some(listed.clone())),
            Mark::ScaleSet { .. } => self.runner(&listed.name, mark).await,
        }
    }

    pub async fn delete(&self, runner: &Runner) -> Result<Deletion, Refusal> {
        let outcome = match runner.scale_set {
            Some(_) => self.administer(Method::DELETE, &format!("{AGENTS}/{}", runner.id), &[], None).await,
            None => self.call(Request::new(Method::DELETE, self.runners_path(&format!("/{}", runner.id)))).await,
        };
        match outcome {
            // This credential has just listed the runner, so here a 404 does mean that it is gone.
            Ok(_) | Err(Error::NotFound) => Ok(Deletion::Gone),
            Err(Error::Unprocessable(_)) => Ok(Deletion::Busy),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn list(&self, first: Request) -> Result<Vec<Runner>, Refusal> {
        #[derive(Deserialize)]
        struct Page {
            runners: Vec<Runner>,
        }
        self.pages(first, |page: Page| page.runners).await.map_err(|error| self.explain(error))
    }

    pub(super) async fn pages<P: DeserializeOwned, T>(
        &self,
        mut request: Request,
        items: fn(P) -> Vec<T>,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = self.call(request.clone()).await?;
            all.extend(items(response.json()?));
            match response.next_page() {
                Some(next) => request.target = next,
                None => return Ok(all),
            }
        }
        Err(Error::Unavailable("its list has no end".into()))
    }

    pub(super) async fn call(&self, request: Request) -> Result<Response, Error> {
        self.client.call(&self.scope, &Request { priority: self.priority, ..request }).await
    }

    pub(super) fn runners_path(&self, rest: &str) -> String {
        format!("{}/actions/runners{rest}", self.scope.api_path())
    }

    pub(super) fn explain(&self, error: Error) -> Refusal {
        error.explain(&self.client.github, &self.scope, &self.client.credential, &self.secret_name)
    }
}
