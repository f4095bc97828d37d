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
    credential::Credential,
    transport::{Transport, http_client},
};
use crate::api::{GithubUrl, Problem, Reason, RunnerPool, policy::PolicyInForce};

/// Longer than any token or rate-limit pause, so nothing of use is forgotten with a client.
const UNUSED_FOR: Duration = Duration::from_mins(70);

pub struct Clients {
    kubernetes: kube::Client,
    http: reqwest::Client,
    known: Mutex<HashMap<(GithubUrl, String), Known>>,
}

struct Known {
    client: Arc<Client>,
    used_at: Instant,
}

impl Clients {
    pub fn new(kubernetes: kube::Client) -> anyhow::Result<Self> {
        Ok(Self { kubernetes, http: http_client()?, known: Mutex::default() })
    }

    /// The one way to a credential, and so the one place that decides where it may be sent.
    pub async fn access(&self, pool: &RunnerPool, policy: &PolicyInForce) -> Result<Access, Problem> {
        let (Some(github), Some(scope)) = (policy.destination(pool), pool.spec.scope()) else {
            return Err(Problem::new(
                Reason::PolicyDenied,
                "the pool's GitHub is not among the policy's githubUrls, so its credential is not used",
            ));
        };
        let (namespace, name) = (pool.key().namespace, pool.spec.credential_secret_name());
        let secret = Api::<Secret>::namespaced(self.kubernetes.clone(), &namespace).get_opt(name).await?.ok_or_else(|| {
            let cure = format!("kubectl -n {namespace} create secret generic {name} --from-literal=app-id=ID --from-file=app-private-key=KEY.pem");
            Problem::new(Reason::SecretNotFound, format!("Secret {name} does not exist; create it: {cure}"))
        })?;
        let secret_version =
            format!("{}/{}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default());
        let client = self.client(github, Credential::parse(name, &secret.data.unwrap_or_default())?)?;
        Ok(Access { client, scope, secret_name: name.into(), secret_version })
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
                let transport = Transport::new(&github, self.http.clone()).map_err(unusable)?;
                Arc::new(Client::new(github, credential, transport))
            }
        };
        known.insert(key, Known { client: client.clone(), used_at: Instant::now() });
        Ok(client)
    }
}
