//! Removes what the last release has left in the cluster.

use std::{collections::BTreeSet, time::Duration};

use backon::Retryable;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::{Api, Client, api::ListParams};
use paddock_api::{
    PoolKey,
    names::{FIELD_MANAGER, label},
};
use paddock_core::backoff::Backoff;
use paddock_runtime::{Error, trimmed::PAGE, watch::WatchScope, write};
use tracing::warn;

use crate::state::Cache;

const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(5) };

/// Deletes the PodDisruptionBudget that each pool had. The eviction webhook does that work.
pub async fn delete_budgets(client: &Client, cache: &Cache, scopes: &BTreeSet<WatchScope>) {
    for scope in scopes {
        let retry = (|| delete_in(client, cache, scope)).retry(BACKOFF.builder());
        retry
            .notify(|error, _| warn!("the pools' PodDisruptionBudgets cannot be deleted: {error}"))
            .await
            .unwrap_or_default();
    }
}

async fn delete_in(client: &Client, cache: &Cache, scope: &WatchScope) -> Result<(), Error> {
    let mut page =
        ListParams::default().labels(&format!("{},{}={FIELD_MANAGER}", label::POOL, label::MANAGED_BY)).limit(PAGE);
    loop {
        let listed = scope.api::<PodDisruptionBudget>(client).list_metadata(&page).await?;
        for budget in listed.iter().map(|it| &it.metadata) {
            if let Some(pool) =
                PoolKey::labelled_on(budget).and_then(|key| cache.pool(&key)).filter(|it| it.controls(budget))
            {
                write::delete(&Api::<PodDisruptionBudget>::namespaced(client.clone(), &pool.key().namespace), budget)
                    .await?;
            }
        }
        let Some(next) = listed.metadata.continue_.filter(|token| !token.is_empty()) else { return Ok(()) };
        page = page.continue_token(&next);
    }
}
