//! The sink and the backlog, with a store that hangs and with paused time.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use hyper::body::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use paddock_core::{job::FinishedJob, records::Record};
use paddock_runtime::{Http, NoAnswer};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Backlog, StoreClient, StoreSink, backlog::MOST_RECORDS};
use crate::{
    fixtures::finished_job,
    in_process::{World, live_pool},
    jobs::Sink,
    metrics::ReplicaMetrics,
    state::Cache,
};

struct Hanging;

#[async_trait]
impl Http for Hanging {
    async fn send(&self, _: http::Request<Bytes>, timeout: Duration) -> Result<http::Response<Bytes>, NoAnswer> {
        sleep(timeout).await;
        Err(NoAnswer("timed out".into()))
    }
}

fn sink(world: &World, metrics: Arc<ReplicaMetrics>) -> StoreSink {
    let client = world.testbed.kubernetes();
    let backlog = Arc::new(Backlog::new(Api::namespaced(client.clone(), "home"), None, metrics));
    let store = StoreClient { http: Arc::new(Hanging), origin: "https://store".into(), token: "token".into() };
    StoreSink { client, store, backlog }
}

#[tokio::test(start_paused = true)]
async fn only_the_first_job_notices_that_the_store_hangs_and_each_waits_once_in_the_backlog() {
    let (world, cache) = (World::start().await, Cache::new());
    cache.put_pool(live_pool(""));
    let (sink, mut waits) = (sink(&world, Arc::default()), Vec::new());
    for id in ["a", "b", "a"] {
        let began = Instant::now();
        sink.store(&cache.pools()[0], &FinishedJob { id: id.into(), ..finished_job() }).await.unwrap();
        waits.push(began.elapsed().as_millis());
    }
    assert_eq!((waits, world.testbed.objects::<ConfigMap>("configmaps").len()), (vec![500, 0, 0], 2));
}

#[tokio::test(start_paused = true)]
async fn one_namespace_cannot_fill_the_backlog_and_what_it_loses_is_counted() {
    let (world, metrics) = (World::start().await, Arc::<ReplicaMetrics>::default());
    let backlog = sink(&world, metrics.clone()).backlog;
    let record = |namespace: &str| Record {
        job: FinishedJob { id: namespace.into(), namespace: namespace.into(), ..finished_job() },
        log: None,
    };
    let mut map =
        ConfigMap { data: Some([("record".into(), json!(record("ci")).to_string())].into()), ..Default::default() };
    for number in 0..MOST_RECORDS * 4 / 5 {
        map.metadata.uid = Some(number.to_string());
        backlog.index.add_created(&map);
    }
    for namespace in ["ci", "other"] {
        backlog.add(&record(namespace)).await.unwrap();
    }
    let stored = json!(world.testbed.objects::<ConfigMap>("configmaps"));
    assert!(stored.as_array().unwrap().len() == 1 && stored.to_string().contains("other"), "{stored}");
    assert!(metrics.dropped_records.load(Relaxed) == 1 && !backlog.has_room_for_logs());
}
