//! The sink and the backlog, with a store that hangs and with paused time.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use hyper::body::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use paddock_core::{
    job::FinishedJob,
    pod::RunnerPod,
    records::{IdleDay, Record},
};
use paddock_runtime::{Http, NoAnswer};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Backlog, IdleTime, StoreClient, StoreSink, backlog::MOST_RECORDS};
use crate::{
    fixtures::finished_job,
    in_process::{World, clock, live_pool},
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
        log: Some(String::new()),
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
    assert!(metrics.dropped_records.load(Relaxed) == 1 && !backlog.has_room_for_a_log("ci"));
}

/// It keeps the bodies that it is sent.
#[derive(Default)]
struct Working(parking_lot::Mutex<Vec<Bytes>>);

#[async_trait]
impl Http for Working {
    async fn send(&self, request: http::Request<Bytes>, _: Duration) -> Result<http::Response<Bytes>, NoAnswer> {
        self.0.lock().push(request.into_body());
        Ok(http::Response::default())
    }
}

#[tokio::test(start_paused = true)]
async fn idle_time_outlasts_an_outage_of_the_store_and_its_leader() {
    let (world, working) = (World::start().await, Arc::new(Working::default()));
    let lead = async |http: Arc<dyn Http>, idle_pods: usize, minutes: u64| {
        let (cache, maps) = (Cache::new(), Api::namespaced(world.testbed.kubernetes(), "home"));
        cache.put_pool(live_pool(""));
        let pod = Arc::new(RunnerPod { node: Some("node".into()), ..RunnerPod::default() });
        cache.pools()[0].state.metrics.lock().observe(&Default::default(), &vec![pod; idle_pods], &Default::default());
        let store = StoreClient { http, origin: "https://store".into(), token: "token".into() };
        let idle = IdleTime { cache, store, maps, owner: None, clock: clock() };
        tokio::time::timeout(Duration::from_mins(minutes), idle.run()).await.unwrap_err();
    };
    lead(Arc::new(Hanging), 2, 1).await;
    lead(working.clone(), 0, 5).await;
    let [body] = &working.0.lock()[..] else { panic!("it is sent once") };
    assert_eq!(serde_json::from_slice::<Vec<IdleDay>>(body).unwrap()[0].totals.idle_seconds, 60.0);
    assert_eq!(world.testbed.objects::<ConfigMap>("configmaps"), []);
}
