//! Finds the client for a credential, and makes one only for a credential not seen before.

use std::sync::Arc;

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use paddock_api::{GithubUrl, Reason, Scope};
use paddock_runtime::{Clock, Error, Http, TtlCache};
use parking_lot::Mutex;

use crate::{
    access::Access, auth::GithubClient, credential::Credential, quota::Quotas, request::Priority, transport::Transport,
};

/// An unused client is kept for longer than any token or rate-limit pause lasts, so dropping it loses nothing.
const UNUSED_FOR: TimeDelta = TimeDelta::minutes(70);

pub struct Clients {
    http: Arc<dyn Http>,
    quotas: Arc<Quotas>,
    clock: Clock,
    known: Mutex<TtlCache<(GithubUrl, String), Arc<GithubClient>>>,
}

impl Clients {
    pub fn new(http: Arc<dyn Http>, quotas: Arc<Quotas>, clock: Clock) -> Self {
        Self { http, quotas, known: Mutex::new(TtlCache::new(&clock)), clock }
    }

    /// `secret_name` is how messages name the Secret.
    pub fn access(
        &self,
        github: GithubUrl,
        scope: Scope,
        secret: Secret,
        secret_name: &str,
        priority: Priority,
    ) -> Result<Access, Error> {
        let secret_version =
            format!("{}/{}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default());
        let place = format!("{}/{}", secret.namespace().unwrap_or_default(), secret.name_any());
        let credential = Credential::parse(secret_name, &secret.data.unwrap_or_default())?;
        if let (Credential::App(_), Scope::Enterprise(_)) = (&credential, &scope) {
            let message = format!(
                "Secret {secret_name} holds a GitHub App, and GitHub lets none manage an enterprise's runners; store a personal token with the scope manage_runners:enterprise under the key token"
            );
            return Err(Error::new(Reason::CredentialUnsuitable, message));
        }
        let key = (github.clone(), credential.identity());
        let known = self.known.lock();
        let client = known.get(&key).unwrap_or_else(|| {
            let transport = Transport::new(&github, self.http.clone(), self.clock.clone());
            Arc::new(GithubClient::new(github, credential, place, transport, self.quotas.clone()))
        });
        known.insert(key, client.clone(), self.clock.now() + UNUSED_FOR);
        Ok(Access {
            client,
            scope,
            secret_name: secret_name.into(),
            secret_version,
            priority,
            tenant: "".into(),
            counted_calls: Arc::default(),
        })
    }
}
