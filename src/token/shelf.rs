//! Reads and writes a pool's token Secret.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tracing::info;

use super::secret::Stored;
use crate::{
    api::{Problem, RunnerPool, names},
    runtime::{Context, write},
};

pub struct Shelf<'a> {
    pool: &'a RunnerPool,
    secrets: Api<Secret>,
    live: Option<Secret>,
}

impl<'a> Shelf<'a> {
    pub async fn open(pool: &'a RunnerPool, context: &Context) -> Result<Self, Problem> {
        let key = pool.key();
        let (secrets, name) = (Api::namespaced(context.client.clone(), &key.namespace), names::token_secret(&key.name));
        let live: Option<Secret> = secrets.get_opt(&name).await?;
        if live.as_ref().is_some_and(|live| !pool.controls(&live.metadata)) {
            return Err(Problem::name_conflict("Secret", &name));
        }
        Ok(Self { pool, secrets, live })
    }

    pub fn stored(&self) -> Option<Stored> {
        Stored::read(self.pool, self.live.as_ref()?)
    }

    pub async fn put(self, fresh: &Stored) -> Result<(), Problem> {
        write::secret(&self.secrets, fresh.secret(self.pool), self.live).await?;
        info!(expires_at = %fresh.expires_at, "stored a new registration token");
        Ok(())
    }
}
