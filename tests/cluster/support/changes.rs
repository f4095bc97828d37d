//! Counts the changes to a namespace's pools and pods, so that a waiting scenario reads them only when needed.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use futures::{StreamExt, future::ready};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::{WatchStreamExt, watcher},
};

pub struct Changes(Arc<AtomicU64>);

impl Changes {
    /// The watches end with the scenario's runtime.
    pub fn watch(client: &kube::Client, namespace: &str) -> Self {
        let count = Arc::new(AtomicU64::new(0));
        for resource in [super::pool::resource(), ApiResource::erase::<Pod>(&())] {
            let api = Api::<PartialObjectMeta<DynamicObject>>::namespaced_with(client.clone(), namespace, &resource);
            let count = count.clone();
            tokio::spawn(watcher(api, watcher::Config::default()).default_backoff().for_each(move |_| {
                count.fetch_add(1, Ordering::Relaxed);
                ready(())
            }));
        }
        Self(count)
    }

    pub fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
