//! Finds the pod that a deletion or an eviction names. The cache may lack it, as on a replica whose node was cut off.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use paddock_core::pod::RunnerPod;
use paddock_runtime::RateLimiter;
use serde::Deserialize;

use crate::state::{Cache, Pool};

/// A job can call the webhook's port, so each namespace's reads are limited. This allows for draining two full nodes at once.
const READS_AT_ONCE: u32 = 250;
const BETWEEN_READS: Duration = Duration::from_millis(200);

/// The metadata of the pod in the review of a deletion.
#[derive(Deserialize)]
pub struct DeletedPod {
    namespace: String,
    name: String,
    uid: String,
}

#[derive(Debug, thiserror::Error)]
#[error("Paddock cannot read pod {name} now, so it cannot tell whether that runs a job; try again")]
pub struct Unread {
    name: String,
}

pub struct PodLookup {
    cache: Arc<Cache>,
    client: Client,
    reads: RateLimiter<String>,
}

impl PodLookup {
    pub fn new(cache: Arc<Cache>, client: Client) -> Self {
        Self { cache, client, reads: RateLimiter::new(READS_AT_ONCE, BETWEEN_READS) }
    }

    /// Returns `None` for a pod that is no pool's. A pod that is found is in the cache afterwards.
    pub async fn find(&self, namespace: &str, name: &str) -> Result<Option<(Pool, Arc<RunnerPod>)>, Unread> {
        let cached = || self.cache.pods.filter(|pod| pod.name == name && pod.namespace == namespace).pop();
        let mut found = cached();
        if found.is_none() {
            self.read(namespace, name).await?;
            found = cached();
        }
        Ok(found.and_then(|(key, pod)| Some((self.cache.pool(&key).filter(|pool| pod.belongs_to(pool))?, pod))))
    }

    /// A deletion names the pod's UID, which finds it without a search.
    pub async fn find_deleted(&self, pod: &DeletedPod) -> Result<Option<Arc<RunnerPod>>, Unread> {
        if self.cache.pods.get(&pod.uid).is_none() {
            self.read(&pod.namespace, &pod.name).await?;
        }
        Ok(self.cache.pods.get(&pod.uid).map(|(_, pod)| pod))
    }

    async fn read(&self, namespace: &str, name: &str) -> Result<(), Unread> {
        let has_pools = !self.cache.keys_where(|pool| pool.metadata.namespace.as_deref() == Some(namespace)).is_empty();
        // Over the limit the cache is believed, or a job could keep the namespace's other pods from being evicted.
        if !has_pools || !paddock_api::review::is_object_name(name) || !self.reads.allows(&namespace.into()) {
            return Ok(());
        }
        self.reads.charge(&namespace.into());
        let live = Api::<Pod>::namespaced(self.client.clone(), namespace).get_opt(name).await;
        if let Some(live) = live.map_err(|_| Unread { name: name.into() })? {
            self.cache.pods.add_created(&live);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use kube::api::PostParams;

    use super::*;
    use crate::in_process::{World, live_pool};

    #[tokio::test(start_paused = true)]
    async fn finds_a_pools_pod_that_the_watch_has_not_delivered() {
        let (world, cache, pool) = (World::start().await, Cache::new(), live_pool(""));
        let client = world.testbed.kubernetes();
        let other = kube::core::ObjectMeta { name: Some("web".into()), ..Default::default() };
        for metadata in [pool.child("build-abc"), other] {
            let pod = Pod { metadata, ..Pod::default() };
            Api::namespaced(client.clone(), "ci").create(&PostParams::default(), &pod).await.unwrap();
        }
        let lookup = PodLookup::new(cache.clone(), client);
        let find = async |name| lookup.find("ci", name).await.unwrap();
        assert!(find("build-abc").await.is_none() && cache.pods.count() == 0, "it has no pool yet");
        cache.put_pool(pool);
        assert!(find("web").await.is_none() && find("gone").await.is_none());
        assert_eq!(find("build-abc").await.unwrap().1.name, "build-abc");
        assert_eq!(cache.pods.count(), 1);

        let failing = axum::Router::new().fallback(async || http::StatusCode::INTERNAL_SERVER_ERROR);
        let lookup = PodLookup::new(cache, Client::new(failing, "ci"));
        assert!(lookup.find("ci", "web").await.is_err() && lookup.find("ci", "build-abc").await.is_ok());
    }
}
