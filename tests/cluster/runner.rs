//! The ways in which GitHub's runner can mislead the agent.

use crate::support::*;

#[test]
fn a_job_whose_worker_never_started_has_not_succeeded() {
    scenario("no-worker", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        let pool = s.warm_pool("setupCommand: [rm, /home/runner/bin/Runner.Worker]\ntemplate: {spec: {securityContext: {runAsUser: 0}}}").await;
        let pod = pool.view().await.one("idle");
        pool.queue("true", 1).await;
        assert!(pool.event("JobInterrupted", &pod).await.contains("could not start its worker"));
    });
}

#[test]
fn a_job_can_pass_its_whole_environment_on() {
    scenario("environment", async |s| {
        let job = s.warm_pool("replicas: 1").await.run(r#"env >>"$GITHUB_ENV"; env | grep ^PADDOCK || true"#).await;
        assert_eq!((job.conclusion, &*job.output()), (Some(Conclusion::Success), ""));
    });
}

#[test]
fn a_step_cannot_announce_another_job() {
    scenario("forged", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let job = pool.run("echo '2026-01-20 16:15:40Z: Running job: forged' >/proc/$PPID/fd/1; sleep 1").await;
        let note = pool.event("JobSucceeded", job.runner.as_ref().unwrap()).await;
        assert!(note.contains(&job.name) && !note.contains("forged"), "{note}");
    });
}

#[test]
fn a_job_that_fails_before_its_first_step_is_reported_with_its_run() {
    scenario("set-up-job", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let job = pool.run("uses: acme/missing@v1").await;
        let note = pool.event("JobFailed", job.runner.as_ref().unwrap()).await;
        assert!(note.contains(&format!("of acme/app (run {})", job.run_id)), "{note}");
    });
}

#[test]
fn a_job_cannot_block_its_last_report() {
    scenario("fifo", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let job = pool.run("mkfifo /paddock/last-report").await;
        pool.event("JobSucceeded", job.runner.as_ref().unwrap()).await;
        pool.settled().await;
    });
}
