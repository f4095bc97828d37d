//! A job that the infrastructure killed runs again, once.

use testbed::control::Origin;

use crate::support::*;

pub const ONLY_A_RERUN_ENDS: &str = "[ $GITHUB_RUN_ATTEMPT != 1 ] || sleep 9999";

/// Waits for the job's details first: a pod is busy a moment before its hook has run.
pub async fn force_delete(s: &Scenario, pool: &Pool<'_>, pod: &str) {
    pool.until("the run is known", |view| {
        json!(view.pod(pod).map(|pod| &pod.metadata.annotations)).to_string().contains("gitRef")
    })
    .await;
    pool.freeze(pod).await;
    s.kubectl(&format!("delete pod {pod} --force --grace-period=0")).await;
    pool.event("JobInterrupted", pod).await;
}

/// How each run of a job has ended, without the copies that later attempts hold.
pub fn attempts(view: &View, job: u64) -> String {
    let mut runs: Vec<_> = view.jobs.iter().filter(|other| other.name == view.job(job).name).collect();
    runs.dedup_by_key(|job| job.started_at);
    runs.iter().map(|job| job.conclusion.map_or("...".into(), |end| format!("{end:?}"))).collect::<Vec<_>>().join(" ")
}

#[test]
fn killed_jobs_are_rerun_once_their_run_allows_it_and_a_failed_one_is_not() {
    scenario("rerun", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let pool = s.warm_pool("{replicas: 2, rerunInterrupted: true}").await;
        let scripts = [ONLY_A_RERUN_ENDS, ONLY_A_RERUN_ENDS, GATED, "exit 1"].map(String::from).into();
        let ids: Vec<u64> =
            s.order(Order::QueueRun { labels: vec![pool.label()], scripts, origin: Origin::default() }).await;
        let view = pool.until("all have started", |view| ids.iter().all(|id| view.job(*id).runner.is_some())).await;
        for id in &ids[..2] {
            force_delete(s, &pool, view.job(*id).runner.as_ref().unwrap()).await;
        }
        pool.ended(ids[1]).await;
        pool.finish(ids[2]).await;

        let expected = ["Failure Success", "Failure Success", "Success", "Failure"];
        pool.until("each killed job has passed", |view| ids.iter().map(|id| attempts(view, *id)).eq(expected)).await;
        assert_eq!(pool.events("JobRerun").await.len(), 2);
        assert_eq!(
            s.requests().await.iter().filter(|call| call.path.ends_with("/rerun") && call.status == 201).count(),
            2
        );
    });
}

#[test]
fn a_rerun_is_not_rerun_and_a_missing_permission_is_named() {
    scenario("no-rerun", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let pool = s.warm_pool("rerunInterrupted: true").await;
        let (job, pod) = pool.start("sleep 9999").await;
        force_delete(s, &pool, &pod).await;
        let again = |view: &View| view.jobs.iter().find(|job| job.run_attempt == 2)?.runner.clone();
        force_delete(s, &pool, &again(&pool.until("it runs again", |view| again(view).is_some()).await).unwrap()).await;
        pool.event("RerunFailed", "part of a re-run already").await;
        pool.until("both have ended", |view| attempts(view, job) == "Failure Failure").await;

        s.misbehave(Fault::ReadOnlyActions).await;
        let (job, pod) = pool.start("sleep 9999").await;
        force_delete(s, &pool, &pod).await;
        assert!(pool.event("RerunFailed", "Actions (write)").await.contains(&format!("job-{job}")));
    });
}
