//! Keeps the webhook that protects container jobs from eviction in step with the pools that can run them.

use std::{collections::BTreeSet, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::{
    Api, Client,
    api::PostParams,
    runtime::{WatchStreamExt, watcher::watch_object},
};
use paddock_api::{
    PoolKey,
    names::{FIELD_MANAGER, system::WEBHOOK_CONFIGURATION},
};
use paddock_core::render::eviction_webhook::keep_for;
use paddock_runtime::write::is_conflict;
use tokio::time::sleep;
use tracing::warn;

use crate::state::{Cache, Change};

const AFTER_FAILURE: Duration = Duration::from_secs(10);

pub struct EvictionWebhook {
    pub api: Api<ValidatingWebhookConfiguration>,
    pub cache: Arc<Cache>,
}

impl EvictionWebhook {
    pub async fn run(&self, watches: &Client) {
        let pools = self.cache.bus.subscribe_if(|change| match change {
            Change::PodDeleted(_, pod) => pod.job_containers.is_some(),
            other => matches!(other, Change::PoolSpec(_)),
        });
        let mut configurations = pin!(watch_object(Api::all(watches.clone()), WEBHOOK_CONFIGURATION).default_backoff());
        let mut live = None;
        loop {
            let outcome = if let Some(live) = &live { self.apply(live).await } else { Ok(()) };
            // After a conflict, the watch brings the newer configuration.
            let failure = outcome.err().filter(|error| !is_conflict(error));
            if let Some(error) = &failure {
                warn!("cannot update ValidatingWebhookConfiguration {WEBHOOK_CONFIGURATION}: {error}");
            }
            tokio::select! {
                Some(seen) = configurations.next() => live = seen.unwrap_or(live),
                _ = pools.next(), if failure.is_none() => {}
                () = sleep(AFTER_FAILURE), if failure.is_some() => {}
            }
        }
    }

    async fn apply(&self, live: &ValidatingWebhookConfiguration) -> kube::Result<()> {
        let mut wanted = live.clone();
        wanted.webhooks.iter_mut().for_each(|webhooks| keep_for(&self.pools(), webhooks));
        if wanted != *live {
            let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
            self.api.replace(WEBHOOK_CONFIGURATION, &params, &wanted).await?;
        }
        Ok(())
    }

    /// A pool whose `containerJobs` has been removed counts until its last such pod is gone.
    fn pools(&self) -> BTreeSet<PoolKey> {
        let with_pods = self.cache.pods.filter(|pod| pod.job_containers.is_some()).into_iter().map(|(pool, _)| pool);
        let with_pods = with_pods.filter(|pool| self.cache.pool(pool).is_some());
        with_pods.chain(self.cache.keys_where(|pool| pool.spec.container_jobs.is_some())).collect()
    }
}
