//! Reads an image's entrypoint from its registry. Kubernetes does not report it, and the agent needs it to start a
//! service or an action as its own child. The controller makes the calls so that no pull secret enters a pod.

mod client;
mod credentials;
mod formats;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use paddock_protocol::{Architecture, ImageConfig, ImageReference, text::one_line};
use paddock_runtime::{Clock, Http, KeyedMutex, TtlCache};
use tokio::time::timeout;

/// An agent waits 25 s for an answer.
const TIMEOUT: Duration = Duration::from_secs(20);
const MOST_PULL_SECRETS: usize = 16;
const DIGEST_LIFETIME: TimeDelta = TimeDelta::hours(24);
/// A tag can move, and a failure can pass.
const OTHER_LIFETIME: TimeDelta = TimeDelta::seconds(10);

/// Answers are kept for each namespace, so that one tenant's pull secret never serves another.
type Key = (String, ImageReference, &'static str);

pub struct Registries {
    client: Client,
    http: Arc<dyn Http>,
    answers: TtlCache<Key, Result<ImageConfig, String>>,
    /// A namespace makes one lookup at a time, so its slow registry delays no other namespace and takes little memory.
    lookups: KeyedMutex,
    clock: Clock,
}

impl Registries {
    pub fn new(client: Client, http: Arc<dyn Http>, clock: &Clock) -> Self {
        Self { client, http, answers: TtlCache::new(clock), lookups: KeyedMutex::default(), clock: clock.clone() }
    }

    /// The error is for the job's log.
    pub async fn config(
        &self,
        image: &ImageReference,
        architecture: Architecture,
        namespace: &str,
        pull_secrets: &[String],
    ) -> Result<ImageConfig, String> {
        let look_up = async {
            let _guard = self.lookups.lock(namespace).await;
            let login = self.login(image, namespace, pull_secrets).await?;
            client::config(&*self.http, image, login, architecture).await
        };
        let fetch = async {
            let found = timeout(TIMEOUT, look_up).await.unwrap_or_else(|_| Err(anyhow::anyhow!("it is too slow")));
            let lifetime = if found.is_ok() && image.digest().is_some() { DIGEST_LIFETIME } else { OTHER_LIFETIME };
            let found = found.map_err(|error| one_line(&format!("registry {}: {error:#}", image.registry()), 400));
            Ok::<_, Infallible>((found, self.clock.now() + lifetime))
        };
        let Ok(answer) =
            self.answers.get_or_fetch(&(namespace.into(), image.clone(), architecture.label()), fetch).await;
        answer
    }

    async fn login(
        &self,
        image: &ImageReference,
        namespace: &str,
        names: &[String],
    ) -> kube::Result<Option<credentials::Login>> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
        for name in names.iter().take(MOST_PULL_SECRETS) {
            if let Some(login) = secrets.get_opt(name).await?.and_then(|secret| credentials::login_for(image, &secret))
            {
                return Ok(Some(login));
            }
        }
        Ok(None)
    }
}
