//! What must hold after the soak: no job is lost, none has run twice, and nothing is left behind.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use testbed::control::Job;
use tokio::time::sleep;

use super::{STALL, faults::Harm, pools::ON_PURPOSE};
use crate::support::*;

/// Leaks are counted while the pools still exist, since their finalizers would hide them.
pub async fn check(s: &Scenario, pools: &[Pool<'_>], harm: &Harm) {
    let views = at_rest(pools).await;
    let is_harmed = |job: &Job| ran_in(job, &harm.deleted_pods) || ran_in(job, &harm.pods_of_dead_nodes);
    println!(
        "| Pool | Jobs | Ended by a fault | Of those, passed in a re-run | Lost otherwise | Run twice | Runners leaked | Pods leaked |"
    );
    println!("|{}", "---|".repeat(8));
    for (pool, view) in pools.iter().zip(&views) {
        let (jobs, idle) = (attempts(view), view.names("idle"));
        let count = |test: &dyn Fn(&[&Job]) -> bool| jobs.iter().filter(|it| test(it)).count();
        let figures = [
            jobs.len(),
            count(&|it| !is_complete(it[0]) && is_harmed(it[0])),
            count(&|it| !is_complete(it[0]) && is_harmed(it[0]) && it.last().is_some_and(|last| is_complete(last))),
            count(&|it| it.iter().any(|job| !is_complete(job) && !is_harmed(job))),
            count(&has_run_twice),
            view.runners.iter().filter(|runner| !idle.contains(&runner.name)).count(),
            view.pods.len() - idle.len().min(view.pool["spec"]["replicas"].as_u64().unwrap() as usize),
        ];
        println!("| `{}` | {} |", pool.name, figures.map(|figure| figure.to_string()).join(" | "));
    }
    let records = records_of(s, &views).await;
    for view in &views {
        for job in view.jobs.iter().filter(|job| !is_complete(job)) {
            assert!(is_harmed(job), "lost with no fault to its pod: {job:#?}");
            let was_told = job.log.contains("the runner's pod was deleted") || ran_in(job, &harm.pods_of_dead_nodes);
            assert!(was_told, "GitHub was not told why: {job:#?}");
            let record = &records[job.runner.as_ref().unwrap()];
            assert!(record["result"] == "interrupted" && record["cause"].is_string(), "{record}\n{job:#?}");
        }
        attempts(view).iter().for_each(|job| assert!(!has_run_twice(job), "{job:#?}"));
        // Each step has ended, so none is left reserved.
        assert!(view.jobs.iter().filter_map(|job| job.buildkite.as_ref()).all(|it| it.state == "finished"), "{view}");
        assert!(view.is_settled(), "{view}");
    }
    nothing_outlasts(s, pools).await;
}

fn ran_in(job: &Job, pods: &BTreeSet<String>) -> bool {
    job.runner.as_ref().is_some_and(|pod| pods.contains(pod))
}

/// Whether the job has run to its own end.
fn is_complete(job: &Job) -> bool {
    job.conclusion == Some(Conclusion::Success)
        || job.conclusion == Some(Conclusion::Failure) && job.log.lines().any(|line| line == ON_PURPOSE)
}

/// Each job's attempts, in order. Every job of the soak is a run of its own.
fn attempts(view: &View) -> Vec<Vec<&Job>> {
    let mut runs = BTreeMap::<u64, Vec<&Job>>::new();
    view.jobs.iter().for_each(|job| runs.entry(job.run_id).or_default().push(job));
    runs.into_values().collect()
}

/// Buildkite would refuse a second agent, so those count too.
fn has_run_twice(attempts: &[&Job]) -> bool {
    let has_second_agent = attempts[0].buildkite.as_ref().is_some_and(|it| !it.refused_agents.is_empty());
    has_second_agent || attempts.len() > if is_complete(attempts[0]) { 1 } else { 2 }
}

/// Gives up in the end, so that the table is printed in any case.
async fn at_rest(pools: &[Pool<'_>]) -> Vec<View> {
    let began = Instant::now();
    loop {
        // A re-run that is pending has a ConfigMap.
        let has_errands = controllers::kubectl("get configmaps -o name").await.contains("paddock-errand-");
        let views = futures::future::join_all(pools.iter().map(Pool::view)).await;
        let rests = |view: &View| view.is_settled() && view.count_jobs(Status::Completed) == view.jobs.len();
        if !has_errands && views.iter().all(rests) || began.elapsed() > STALL {
            return views;
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// Returns the store's records by pod. It must have exactly one for each job, and no pod may have run two jobs.
async fn records_of(s: &Scenario, views: &[View]) -> BTreeMap<String, Value> {
    let ran: Vec<&String> = views.iter().flat_map(|view| &view.jobs).filter_map(|job| job.runner.as_ref()).collect();
    let patience = Instant::now() + Duration::from_mins(1);
    let records = s.items("jobs --limit 0", |all| all.len() >= ran.len() || Instant::now() > patience).await;
    let counted = s.items("usage --by namespace", |_| true).await[0]["jobs"].clone();
    println!("\n{} jobs, {} records, and {counted} in the totals", ran.len(), records.len());
    let by_pod: BTreeMap<String, Value> =
        records.iter().map(|it| (it["pod"].as_str().unwrap().into(), it.clone())).collect();
    let missing: Vec<_> = ran.iter().filter(|pod| !by_pod.contains_key(**pod)).collect();
    let strays: Vec<_> = by_pod.iter().filter(|(pod, _)| !ran.contains(pod)).collect();
    assert!(missing.is_empty() && strays.is_empty(), "no record: {missing:?}\nno job: {strays:?}");
    assert!([by_pod.len(), records.len()] == [ran.len(); 2] && counted == ran.len());
    by_pod
}

async fn nothing_outlasts(s: &Scenario, pools: &[Pool<'_>]) {
    s.kubectl("delete runnertasks,runnerpools,daemonsets --all").await;
    for pool in pools {
        let view = pool.view().await;
        assert!(view.pods.is_empty() && view.runners.is_empty(), "{view}");
    }
    assert_eq!(s.stacks().await, [""; 0]);
    let left = async || {
        let all = s.kubectl("get pods,jobs,deployments,replicasets,controllerrevisions,secrets -o name").await;
        all.lines().all(|name| name.ends_with("-credentials")).then_some(()).ok_or(all)
    };
    eventually("nothing is left but the credentials", left).await;
}
