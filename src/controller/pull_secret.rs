//! Copies the pull secret of the agent's image to each pool, because a pod can name only a Secret
//! of its own namespace.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, ResourceExt};
use paddock_api::{
    Explanation, PoolKey, Reason, RunnerPool, names,
    policy::{PolicyInForce, evaluate},
};
use paddock_runtime::{Error, Live, write};
use tracing::warn;

use crate::state::{Cache, Change, Pool, PoolController};

const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub struct AgentPullSecret {
    pub client: Client,
    pub namespace: String,
    pub name: Option<String>,
    pub policy: Live<PolicyInForce>,
}

impl PoolController for AgentPullSecret {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolSpec(pool) => vec![pool.clone()],
            Change::Policy | Change::AllSecrets => cache.all_keys(),
            Change::Secret { name, .. } if self.name.as_ref() == Some(name) => cache.all_keys(),
            Change::Secret { namespace, name } => {
                Vec::from_iter(name.strip_prefix(names::PULL_SECRET_PREFIX).map(|pool| PoolKey::new(namespace, pool)))
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let needs_one = pool.spec.agent_path.is_none() && !pool.is_deleting();
        evaluate(pool, &self.policy.load()).permit().filter(|_| needs_one)?;
        // A failure is only logged and retried, because the pool's pods report that they cannot pull the image.
        self.copy_to(pool)
            .await
            .inspect_err(|error| warn!("the agent's pull secret cannot be copied: {error}"))
            .err()?;
        Some(AFTER_FAILURE)
    }
}

impl AgentPullSecret {
    /// Returns `None` if the installation has no pull secret.
    pub async fn copy(&self, metadata: ObjectMeta) -> Result<Option<Secret>, Error> {
        let Self { namespace, name: Some(name), .. } = self else { return Ok(None) };
        // The type is checked so that a wrong name in the flag cannot copy a shared credential to every tenant.
        let is_for_pulling =
            |secret: &Secret| secret.type_.as_ref().is_some_and(|kind| kind.starts_with("kubernetes.io/docker"));
        let original = Api::namespaced(self.client.clone(), namespace).get_opt(name).await?.filter(is_for_pulling);
        let Secret { type_, data, .. } = original.ok_or_else(|| {
            let cure = format!("create it: kubectl -n {namespace} create secret docker-registry {name} ...");
            Error::new(Reason::SecretNotFound, format!("there is no pull secret {namespace}/{name}; {cure}"))
        })?;
        Ok(Some(Secret { metadata, type_, data, ..Secret::default() }))
    }

    async fn copy_to(&self, pool: &RunnerPool) -> Result<(), Error> {
        let name = names::pull_secret(&pool.name_any());
        let Some(wanted) = self.copy(pool.child(&name)).await? else { return Ok(()) };
        let theirs = Api::<Secret>::namespaced(self.client.clone(), &pool.key().namespace);
        match theirs.get_opt(&name).await? {
            Some(live) if !pool.controls(&live.metadata) => Err(Explanation::name_conflict("Secret", &name).into()),
            Some(live) if live.data == wanted.data && pool.has_child_metadata(&live.metadata) => Ok(()),
            live => Ok(write::secret(&theirs, wanted, live).await?),
        }
    }
}
