//! The runners of one scope, as one credential sees them.

use std::sync::Arc;

use http::Method;
use secrecy::SecretString;
use serde::Deserialize;

use super::{
    auth::{Client, Minted},
    error::{Error, Refusal},
    transport::Request,
};
use crate::api::{Scope, Time, names::OwnerLabel};

/// Twenty full runner groups.
const MAX_PAGES: usize = 2000;

#[derive(Clone)]
pub struct Access {
    pub(super) client: Arc<Client>,
    pub(super) scope: Scope,
    pub(super) secret_name: String,
    /// Changes whenever the credential Secret does.
    pub secret_version: String,
}

pub struct RegistrationToken {
    pub value: SecretString,
    /// By our clock.
    pub expires_at: Time,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Runner {
    id: u64,
    pub name: String,
    labels: Vec<Label>,
}

#[derive(Clone, Debug, Deserialize)]
struct Label {
    name: String,
}

impl Runner {
    pub fn is_marked(&self, owner: &OwnerLabel) -> bool {
        self.labels.iter().any(|label| label.name.eq_ignore_ascii_case(owner.as_str()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Gone,
    /// GitHub keeps a runner that has, or is being given, a job.
    Busy,
}

impl Access {
    /// Whether `other` would get the same list of runners out of the same quota.
    pub fn shares_list_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.client, &other.client) && self.scope.api_path() == other.scope.api_path()
    }

    pub async fn registration_token(&self) -> Result<RegistrationToken, Refusal> {
        let request = Request::new(Method::POST, self.runners_path("/registration-token"));
        let minted = self.client.call(&self.scope, &request).await.and_then(|response| response.json::<Minted>());
        match minted {
            Ok(minted) => {
                let expires_at =
                    minted.expires_at.checked_sub_signed(self.client.transport.skew()).unwrap_or(minted.expires_at);
                Ok(RegistrationToken { value: minted.token, expires_at })
            }
            Err(Error::NotInstalled | Error::NotFound) if self.client.denies_owner(&self.scope).await => {
                Err(self.explain(Error::OwnerUnknown))
            }
            Err(error) => Err(self.explain(error)),
        }
    }

    /// Every runner of the scope. Paging is by offset, so under churn one can be missed.
    pub async fn runners(&self) -> Result<Vec<Runner>, Refusal> {
        self.list("?per_page=100").await.map_err(|error| self.explain(error))
    }

    /// The runner of pod `name`, if it has one and that one is `owner`'s.
    pub async fn runner(&self, name: &str, owner: &OwnerLabel) -> Result<Option<Runner>, Refusal> {
        let named = self.list(&format!("?name={name}")).await.map_err(|error| self.explain(error))?;
        Ok(named.into_iter().find(|runner| runner.name == name && runner.is_marked(owner)))
    }

    pub async fn delete(&self, runner: &Runner) -> Result<Deletion, Refusal> {
        let request = Request::new(Method::DELETE, self.runners_path(&format!("/{}", runner.id)));
        match self.client.call(&self.scope, &request).await {
            // This credential has just listed the runner, so here a 404 does mean that it is gone.
            Ok(_) | Err(Error::NotFound) => Ok(Deletion::Gone),
            Err(Error::Unprocessable(_)) => Ok(Deletion::Busy),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn list(&self, query: &str) -> Result<Vec<Runner>, Error> {
        #[derive(Deserialize)]
        struct Page {
            runners: Vec<Runner>,
        }
        let (mut runners, mut target) = (Vec::new(), self.runners_path(query));
        for _ in 0..MAX_PAGES {
            let response = self.client.call(&self.scope, &Request::new(Method::GET, target)).await?;
            runners.extend(response.json::<Page>()?.runners);
            match response.next_page() {
                Some(next) => target = next,
                None => return Ok(runners),
            }
        }
        Err(Error::Unavailable("its list of runners has no end".into()))
    }

    fn runners_path(&self, rest: &str) -> String {
        format!("{}/actions/runners{rest}", self.scope.api_path())
    }

    fn explain(&self, error: Error) -> Refusal {
        error.explain(&self.client.github, &self.scope, &self.client.credential, &self.secret_name)
    }
}
