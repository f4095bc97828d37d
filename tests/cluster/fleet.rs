//! What an idle fleet costs GitHub in an hour. `make bench-quota` runs it.
//!
//! The pools, their pods and the controller are real. The pods are never scheduled, since one small
//! node cannot run so many: this speaks to the gateway for each, and registers its runner.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use chrono::Utc;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::sleep_until;

use crate::support::*;

const POOLS: usize = 60;
const RUNNERS: usize = 500;
/// The default `recreateDeadline` replaces each idle pod after 22.8 hours on average.
const REPLACED_AN_HOUR: u32 = 22;

async fn come_online(s: &Scenario, pod: &Pod) {
    gateway::greet(s, pod).await;
    let given = gateway::until(s, "register", pod, Value::Null, 200).await;
    let labels = serde_json::from_value(given["labels"].clone()).unwrap();
    s.order::<()>(Order::AddRunner { name: pod.name_any(), labels }).await;
    gateway::until(s, "report", pod, json!({"listened": true, "runnerVersion": "2.336.0"}), 200).await;
}

async fn fill(s: &Scenario, pool: &Pool<'_>) {
    let full = |view: &View| view.pool["spec"]["replicas"] == view.pods.len() && !view.names("starting").is_empty();
    let starting = pool.until("its pods exist", full).await.pods.into_iter().filter(|pod| pod.state() == "starting");
    stream::iter(starting).for_each_concurrent(3, async |pod| come_online(s, &pod).await).await;
}

#[test]
#[ignore = "a benchmark, which takes over an hour"]
fn an_idle_fleet() {
    scenario_alone("fleet", async |s| {
        let mut pools = Vec::new();
        for index in 0..POOLS {
            let (name, replicas) = (format!("team-{index}"), (RUNNERS + index) / POOLS);
            s.store(&name, &json!(s.credentials.secret)).await;
            let spec =
                format!("{{replicas: {replicas}, credentialSecretName: {name}, template: {}}}", gateway::NEVER_RUNS);
            pools.push(s.pool(&name, &spec).await);
            fill(s, &pools[index]).await;
        }
        let idle = async || s.kubectl("get pods -l paddock.dev/state=idle -o name").await.lines().count();
        assert_eq!(idle().await, RUNNERS);
        println!("{} calls to start {POOLS} pools of {RUNNERS} runners", s.requests().await.len());

        let (since, began) = (Utc::now(), Instant::now());
        for (turn, pool) in (1..=REPLACED_AN_HOUR).zip(&pools) {
            let old = pool.view().await.pods.remove(0);
            assert_eq!(gateway::until(s, "retire", &old, Value::Null, 200).await["verdict"], "retired");
            gateway::until(s, "report", &old, json!({"listened": true, "ending": {"kind": "retired"}}), 200).await;
            fill(s, pool).await;
            sleep_until((began + Duration::from_hours(1) * turn / REPLACED_AN_HOUR).into()).await;
        }

        let mut tally = BTreeMap::new();
        for call in s.requests().await.into_iter().filter(|call| call.at >= since) {
            let path = call.path.replace(|c: char| c.is_ascii_digit(), "");
            *tally.entry((call.method, path, call.status)).or_insert(0) += 1;
        }
        println!("| call | status | in one hour |\n|---|---|---|");
        tally.iter().for_each(|((method, path, status), count)| println!("| {method} {path} | {status} | {count} |"));
        println!("| all | | {} |", tally.values().sum::<u32>());
        assert_eq!(idle().await, RUNNERS);
        assert!(tally.values().sum::<u32>() <= 250);
    });
}
