//! What needs a real kubelet: how soon a pod is replaced, how fast a backlog clears, and the agent's size.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use kube::api::DeleteParams;
use serde::{Deserialize, Serialize};
use testbed::{NODE_IP, control::State};

use crate::{
    meters::{Tail, Writes, mib, percentile},
    support::*,
};

const TURNAROUNDS: usize = 11;
pub const LONE_JOBS: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub turnaround_s: f64,
    pub floor_s: f64,
    pub burst_from_2_s: f64,
    pub burst_from_30_s: f64,
    pub lone_jobs_writes: Writes,
    pub agent_rss_mib: f64,
    pub agent_binary_mib: f64,
}

pub async fn measure(s: &Scenario) -> Findings {
    // With room for a second pod, the replacement would be listening before the job had ended.
    let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await;
    let in_its_pod = format!("exec {} -c runner --", pool.view().await.one("idle"));
    let agent_rss_mib = mib(&s.kubectl(&format!("{in_its_pod} cat /proc/1/status")).await, "VmRSS");
    let bytes: f64 =
        s.kubectl(&format!("{in_its_pod} stat -c %s /paddock/paddock-agent")).await.trim().parse().unwrap();

    let (floor, mut ours, mut theirs) = (bare_deployment(s).await, Vec::new(), Vec::new());
    for _ in 0..TURNAROUNDS {
        theirs.push(turnaround(&floor, true).await);
        ours.push(turnaround(&pool, false).await);
    }
    s.kubectl("delete deployment floor --cascade=foreground").await;
    Findings {
        turnaround_s: percentile(&ours, 50),
        floor_s: percentile(&theirs, 50),
        lone_jobs_writes: lone_jobs(&pool).await,
        burst_from_30_s: burst(s, 30).await,
        burst_from_2_s: burst(s, 2).await,
        agent_rss_mib,
        agent_binary_mib: bytes / 1024.0 / 1024.0,
    }
}

/// The pool's pod with no Paddock: the same containers and volumes, and a shell in the agent's place.
async fn bare_deployment(s: &Scenario) -> Pool<'_> {
    let (floor, deployment) = (Pool::new(s, "floor"), s.get::<Value>("deployment/build").await.unwrap());
    let script = format!(
        "trap exit TERM; ./config.sh --unattended --ephemeral --url http://{NODE_IP}/acme --name $HOSTNAME --labels {} \
         && {{ bin/Runner.Listener run & wait; }}; sleep 3600 & wait",
        floor.label()
    );
    let mut pod = deployment["spec"]["template"]["spec"].clone();
    let (runner, token) = (&mut pod["containers"][0], json!({"name": "runner-token-build", "key": "token"}));
    (runner["command"], runner["args"]) = (json!(["sh", "-c", script]), Value::Null);
    runner["env"] = json!([{"name": "ACTIONS_RUNNER_INPUT_TOKEN", "valueFrom": {"secretKeyRef": token}}]);
    pod["readinessGates"] = Value::Null;
    let labels = json!({"app": "floor"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    s.apply(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "floor"}, "spec": spec})
            .to_string(),
    )
    .await;
    floor
}

/// Runs a job, and returns the seconds from its end until another runner listens.
async fn turnaround(pool: &Pool<'_>, by_hand: bool) -> f64 {
    let two_pods = async || {
        let pods = pool.pods().list_metadata(&Default::default()).await.unwrap();
        (pods.items.len() == 2).then_some(()).ok_or(format!("{} pods", pods.items.len()))
    };
    eventually("the last round's pod is gone", two_pods).await;
    let id = pool.queue("sleep 0.5", 1).await[0];
    let end = |state: State| state.jobs.into_iter().find(|job| job.id == id && job.completed_at.is_some());
    let job = closely(pool, end).await;
    assert_eq!(job.conclusion, Some(Conclusion::Success), "{job:?}");

    // The floor is not charged for the time that we took to notice.
    let since = if by_hand { Utc::now() } else { job.completed_at.unwrap() };
    if by_hand {
        pool.pods().delete(job.runner.as_ref().unwrap(), &DeleteParams::default().grace_period(5)).await.unwrap();
    }
    let online = |state: State| state.runners.iter().filter_map(|runner| runner.online_since).find(|at| *at > since);
    let look = async || online(pool.github().await).ok_or(String::new());
    let listening: DateTime<Utc> = eventually("a runner listens", look).await;
    (listening - since).as_seconds_f64()
}

/// Looks at GitHub every few milliseconds.
async fn closely<T>(pool: &Pool<'_>, find: impl Fn(State) -> Option<T>) -> T {
    let look = async {
        loop {
            match find(pool.github().await) {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(DEADLINE, look).await.expect("the job did not end")
}

/// One at a time, so that no two share a write of the pool's status.
async fn lone_jobs(pool: &Pool<'_>) -> Writes {
    pool.edit("maxRunnerPods: 10").await;
    pool.settled().await;
    pool.rested().await;
    let audit = Tail::of("audit");
    for _ in 0..LONE_JOBS {
        pool.run_and_discard("sleep 3").await;
        pool.until("its status has caught up", |view| view.is_settled() && view.status("busy") == 0).await;
    }
    Writes::in_audit_log(&audit)
}

/// The seconds that 120 jobs of 3 s take.
async fn burst(s: &Scenario, replicas: u32) -> f64 {
    s.kubectl("delete runnerpools --all").await;
    let pool = s
        .pool(&format!("from-{replicas}"), &format!("{{replicas: {replicas}, maxRunnerPods: 30, scaleDownDelay: 2m}}"))
        .await;
    pool.settled().await;
    pool.rested().await;
    let (began, jobs) = (Instant::now(), pool.queue("sleep 3", 120).await);
    for done in 1..=jobs.len() {
        // By GitHub's records alone, since listing the pods five times a second would slow the node.
        let passed =
            async || pool.github().await.jobs.iter().filter(|it| it.conclusion == Some(Conclusion::Success)).count();
        eventually("another job has passed", async || (passed().await >= done).then_some(()).ok_or(String::new()))
            .await;
    }
    began.elapsed().as_secs_f64()
}
