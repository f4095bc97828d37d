//! What must hold after the soak: no job is lost, none has run twice, and nothing is left behind.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use testbed::control::Job;
use tokio::time::sleep;

use super::{STALL, faults::Harm, pools::ON_PURPOSE};
use crate::support::*;

/// The notes of the `JobInterrupted` Events. They are gathered throughout, because Events expire within a long soak.
#[derive(Default)]
pub struct Interruptions(BTreeSet<String>);

impl Interruptions {
    pub async fn gather(&mut self, pools: &[Pool<'_>]) {
        for pool in pools {
            self.0.extend(pool.events("JobInterrupted").await);
        }
    }

    fn mention(&self, pod: &str) -> bool {
        self.0.iter().any(|note| note.contains(&format!(" in pod {pod} ")))
    }
}

/// Leaks are counted while the pools still exist, since their finalizers would hide them.
pub async fn check(s: &Scenario, pools: &[Pool<'_>], harm: &Harm, mut interruptions: Interruptions) {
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
    let (records, mut problems) = records_of(s, &views, harm).await;
    interruptions.gather(pools).await;
    for view in &views {
        for job in &view.jobs {
            let record = job.runner.as_ref().and_then(|pod| records.get(pod));
            let problem = problem_with(job, record, harm, &interruptions);
            problems.extend(problem.map(|problem| format!("{problem}: {job:?}\n{}", record.unwrap_or(&Value::Null))));
        }
        problems
            .extend(attempts(view).iter().filter(|job| has_run_twice(job)).map(|job| format!("run twice: {job:?}")));
        problems.extend((!view.is_settled()).then(|| format!("not at rest: {view}")));
    }
    assert!(problems.is_empty(), "{}", problems.join("\n\n"));
    nothing_outlasts(s, pools).await;
}

fn problem_with(job: &Job, record: Option<&Value>, harm: &Harm, interruptions: &Interruptions) -> Option<&'static str> {
    let (has_died, was_deleted) = (ran_in(job, &harm.pods_of_dead_nodes), ran_in(job, &harm.deleted_pods));
    let result = record.and_then(|it| it["result"].as_str());
    let has_cause = record.is_some_and(|it| it["cause"].is_string());
    match (is_complete(job), result) {
        _ if job.buildkite.as_ref().is_some_and(|it| it.state != "finished") => Some("left reserved"),
        (false, _) if !has_died && !was_deleted => Some("lost with no fault to its pod"),
        (false, _) if !has_died && !job.log.contains("the runner's pod was deleted") => Some("GitHub was not told why"),
        (_, None) => (!ran_in(job, &harm.died_unreported)).then_some("no record"),
        // Buildkite does not say how a job ended, so a result that died with its node counts as an interruption.
        (true, Some("interrupted")) => (!has_died || job.buildkite.is_none()).then_some("recorded as interrupted"),
        (true, _) => None,
        (false, Some("interrupted")) if has_cause => {
            (!interruptions.mention(job.runner.as_ref()?)).then_some("no Event")
        }
        // With short locks, GitHub gives up on the job before Paddock can ask about it.
        (false, Some("unknown")) if has_cause && has_died => None,
        (false, _) => Some("not recorded as interrupted"),
    }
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

/// Returns the store's records by pod, and what is wrong with them. No pod may have two jobs or two records.
async fn records_of(s: &Scenario, views: &[View], harm: &Harm) -> (BTreeMap<String, Value>, Vec<String>) {
    let all: Vec<&String> = views.iter().flat_map(|view| &view.jobs).filter_map(|job| job.runner.as_ref()).collect();
    let unheard = all.iter().filter(|pod| harm.died_unreported.contains(**pod)).count();
    let patience = Instant::now() + Duration::from_mins(1);
    let records = s.items("jobs --limit 0", |it| it.len() + unheard >= all.len() || Instant::now() > patience).await;
    let counted = s.items("usage --by namespace", |_| true).await[0]["jobs"].clone();
    println!("\n{} jobs, {} records, and {counted} in the totals", all.len(), records.len());
    println!("{unheard} jobs began on a node that died before they were reported");
    let by_pod: BTreeMap<String, Value> =
        records.iter().map(|it| (it["pod"].as_str().unwrap().into(), it.clone())).collect();
    let pods = BTreeSet::from_iter(all.iter().copied());
    let strays = by_pod.iter().filter(|(pod, _)| !pods.contains(pod)).map(|(_, record)| format!("no job: {record}"));
    let counts = [
        (pods.len() != all.len(), "a pod has run two jobs"),
        (by_pod.len() != records.len(), "a pod has two records"),
        (counted != records.len(), "the totals differ from the records"),
    ];
    let problems = strays.chain(counts.iter().filter(|it| it.0).map(|it| it.1.into())).collect();
    (by_pod, problems)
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
