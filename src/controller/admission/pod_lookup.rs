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
    pub async fn find(&self, namespace: &str, name: &str) -> Option<(Pool, Arc<RunnerPod>)> {
        let cached = || self.cache.pods.filter(|pod| pod.name == name && pod.namespace == namespace).pop();
        let (key, pod) = match cached() {
            Some(found) => found,
            None => {
                self.read(namespace, name).await;
                cached()?
            }
        };
        Some((self.cache.pool(&key).filter(|pool| pod.belongs_to(pool))?, pod))
    }

    /// A deletion names the pod's UID, which finds it without a search.
    pub async fn find_deleted(&self, DeletedPod { namespace, name, uid }: &DeletedPod) -> Option<Arc<RunnerPod>> {
        if self.cache.pods.get(uid).is_none() {
            self.read(namespace, name).await;
        }
        self.cache.pods.get(uid).map(|(_, pod)| pod)
    }

    async fn read(&self, namespace: &str, name: &str) {
        let has_pools = !self.cache.keys_where(|pool| pool.metadata.namespace.as_deref() == Some(namespace)).is_empty();
        if !has_pools || !paddock_api::review::is_object_name(name) || !self.reads.allows(&namespace.into()) {
            return;
        }
        self.reads.charge(&namespace.into());
        if let Ok(live) = Api::<Pod>::namespaced(self.client.clone(), namespace).get(name).await {
            self.cache.pods.add_created(&live);
        }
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
        assert!(lookup.find("ci", "build-abc").await.is_none() && cache.pods.count() == 0, "it has no pool yet");
        cache.put_pool(pool);
        assert!(lookup.find("ci", "web").await.is_none() && lookup.find("ci", "gone").await.is_none());
        assert_eq!(lookup.find("ci", "build-abc").await.unwrap().1.name, "build-abc");
        assert_eq!(cache.pods.count(), 1);
    }
}
