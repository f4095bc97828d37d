//! Builds the Secrets for what must not be in a run's pod spec: the Git credential, the proxy, and the pull secret.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, ResourceExt};
use paddock_api::{
    Reason, RunnerPool,
    names::{self, annotation},
    task::RunnerTask,
    time::rfc3339,
};
use paddock_core::task::{
    credential::{self, Origin},
    render,
    run::Run,
};
use paddock_protocol::{GitCredential, Network, layout};
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{Clock, Error, Live};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::{pull_secret::AgentPullSecret, state::Cache};

/// A run's Secret is refreshed at half of a token's lifetime, so that a retried pod can still clone.
const REFILL_AFTER: Duration = Duration::from_mins(30);

pub struct RunSecrets {
    pub client: Client,
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub pull_secret: Arc<AgentPullSecret>,
    pub network: Live<Network>,
    pub clock: Clock,
}

impl RunSecrets {
    /// Returns the run's Secrets. The one annotated with the run's UID is last, so that it is written last.
    pub async fn for_run(&self, task: &RunnerTask, run: &Run) -> Result<Vec<Secret>, Error> {
        let name = task.name_any();
        let pull_secret = self.pull_secret.copy(render::child(task, &names::task_pull_secret(&name))).await?;
        let mut data = BTreeMap::from([(layout::TASK_NETWORK.1, json!(**self.network.load()))]);
        let pool = task.pool_key().and_then(|key| self.cache.pool(&key));
        if let Some(origin) = credential::origin(task, pool.as_deref()) {
            data.insert(layout::GIT_CREDENTIAL.1, json!(self.git_credential(task, &origin).await?));
        }
        let notes = [
            (annotation::FILLED_FOR.into(), run.uid.clone()),
            (annotation::REFRESH_AT.into(), rfc3339(self.clock.now() + REFILL_AFTER)),
        ];
        let own = Secret {
            metadata: ObjectMeta { annotations: Some(notes.into()), ..render::child(task, &names::run_secret(&name)) },
            data: Some(data.into_iter().map(|(key, json)| (key.into(), ByteString(json.to_string().into()))).collect()),
            ..Secret::default()
        };
        Ok(pull_secret.into_iter().chain([own]).collect())
    }

    pub async fn git_credential(&self, task: &RunnerTask, origin: &Origin<'_>) -> Result<GitCredential, Error> {
        let address = task.spec.source.as_ref().and_then(|source| source.address());
        let address = address.ok_or_else(|| Error::new(Reason::InvalidSpec, "spec.source.url is not an address"))?;
        match origin {
            Origin::Secret(name) => {
                let secret =
                    Api::<Secret>::namespaced(self.client.clone(), &task.key().namespace).get_opt(name).await?;
                let cure =
                    format!("Secret {name} does not exist; create it, or correct spec.source.credentialSecretName");
                let data = secret.ok_or_else(|| Error::new(Reason::SecretNotFound, cure))?.data.unwrap_or_default();
                Ok(credential::parse(name, &data, &address)?)
            }
            Origin::PoolsApp { pool, repository } => {
                let pool = Arc::new(RunnerPool::clone(pool));
                let minted =
                    async { self.providers.admit(&pool, Purpose::ReadSource)?.account.source_token(repository).await };
                match minted.await {
                    Ok(token) => Ok(GitCredential::Password {
                        origin: address.origin().ascii_serialization(),
                        username: "x-access-token".into(),
                        password: token.expose_secret().into(),
                    }),
                    Err(error) if error.reason.is_transient() => Err(error),
                    Err(error) => Ok(GitCredential::None { why: error.message }),
                }
            }
        }
    }
}
