//! Finds the client for a pool's credential, making one only for a credential not seen before.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use super::{
    Access,
    auth::Client,
    budget::Priority,
    credential::Credential,
    quota::Quotas,
    transport::{Transport, http_client},
};
use crate::api::{CredentialSource, GithubUrl, Problem, Reason, RunnerPool, Scope, policy::PolicyInForce};

/// Longer than any token or rate-limit pause, so nothing of use is forgotten with a client.
const UNUSED_FOR: Duration = Duration::from_mins(70);

pub struct Clients {
    kubernetes: kube::Client,
    system_namespace: String,
    http: Mutex<reqwest::Client>,
    pub quotas: Arc<Quotas>,
    known: Mutex<HashMap<(GithubUrl, String), Known>>,
}

struct Known {
    client: Arc<Client>,
    used_at: Instant,
}

impl Clients {
    pub fn new(kubernetes: kube::Client, system_namespace: &str, http: reqwest::ClientBuilder) -> anyhow::Result<Self> {
        let (http, system_namespace) = (http_client(http)?.into(), system_namespace.into());
        Ok(Self { kubernetes, system_namespace, http, known: Mutex::default(), quotas: Arc::default() })
    }

    /// Takes on another proxy, or other roots of trust. Quotas and their pauses stay.
    pub fn reconfigure(&self, http: reqwest::ClientBuilder) -> anyhow::Result<()> {
        let mut known = self.known.lock();
        *self.http.lock() = http_client(http)?;
        known.clear();
        Ok(())
    }

    /// The one way to a credential, and so the one place that decides who may use it and where it may go.
    pub async fn access(&self, pool: &RunnerPool, policy: &PolicyInForce) -> Result<Access, Problem> {
        let denied = |why| Err(Problem::new(Reason::PolicyDenied, why));
        let (Some(github), Some(scope)) = (policy.destination(pool), pool.spec.scope()) else {
            return denied("the pool's GitHub is not among the policy's githubUrls, so its credential is not used");
        };
        let (namespace, name, shown) = match pool.spec.credential() {
            CredentialSource::Own(name) => (pool.key().namespace, name, name.to_owned()),
            CredentialSource::Shared(name) if policy.lends_to(pool) => {
                (self.system_namespace.clone(), name, format!("{}/{name}", self.system_namespace))
            }
            CredentialSource::Shared(_) => {
                return denied("the policy does not lend spec.sharedCredential to this pool");
            }
        };
        let Some(secret) = Api::<Secret>::namespaced(self.kubernetes.clone(), &namespace).get_opt(name).await? else {
            let keys = match scope {
                Scope::Enterprise(_) => "--from-file=token=FILE",
                _ => "--from-literal=app-id=ID --from-file=app-private-key=KEY.pem",
            };
            let cure = format!("kubectl -n {namespace} create secret generic {name} {keys}");
            return Err(Problem::new(
                Reason::SecretNotFound,
                format!("Secret {shown} does not exist; create it: {cure}"),
            ));
        };
        let secret_version =
            format!("{}/{}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default());
        let credential = Credential::parse(&shown, &secret.data.unwrap_or_default())?;
        if let (Credential::App(_), Scope::Enterprise(_)) = (&credential, &scope) {
            let message = format!(
                "Secret {shown} holds a GitHub App, and GitHub lets none manage an enterprise's runners; store a personal token with the scope manage_runners:enterprise under the key token"
            );
            return Err(Problem::new(Reason::CredentialUnsuitable, message));
        }
        let client = self.client(github, credential)?;
        Ok(Access { client, scope, secret_name: shown, secret_version, priority: Priority::Urgent })
    }

    fn client(&self, github: GithubUrl, credential: Credential) -> Result<Arc<Client>, Problem> {
        let key = (github.clone(), credential.identity());
        let mut known = self.known.lock();
        known.retain(|_, entry| entry.used_at.elapsed() < UNUSED_FOR);
        let client = match known.remove(&key) {
            Some(entry) => entry.client,
            None => {
                let unusable =
                    |error| Problem::new(Reason::GitHubUnavailable, format!("{github} cannot be called: {error}"));
                let transport = Transport::new(&github, self.http.lock().clone()).map_err(unusable)?;
                Arc::new(Client::new(github, credential, transport, self.http.lock().clone(), self.quotas.clone()))
            }
        };
        known.insert(key, Known { client: client.clone(), used_at: Instant::now() });
        Ok(client)
    }
}
