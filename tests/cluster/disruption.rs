//! Nothing voluntary ends a job.

use kube::ResourceExt;

use crate::support::*;

/// Two jobs in a pool of two: one is running, and one has been assigned to a runner that has not
/// heard of it, so that the cluster takes its pod for idle.
pub struct Exposed<'a> {
    s: &'a Scenario,
    pub pool: Pool<'a>,
    running: (u64, String),
    assigned: (u64, String),
}

impl<'a> Exposed<'a> {
    pub async fn new(s: &'a Scenario) -> Self {
        let pool = s.warm_pool("replicas: 1").await;
        let running = pool.start(GATED).await;
        let idle = pool.rested().await.one("idle");
        s.misbehave(Fault::HeldDispatch).await;
        let assigned = (pool.queue(GATED, 1).await[0], idle);
        pool.until("the job is assigned", |view| view.runners.iter().filter(|runner| runner.busy).count() == 2).await;
        Self { s, pool, running, assigned }
    }

    /// Waits until the second pod is to go and GitHub has refused to retire it. Then
    /// both jobs must pass, each in the pod that it was given.
    pub async fn survive(&self) {
        let refused = async || {
            Some(self.s.requests().await)
                .filter(|all| all.iter().any(|request| request.status == 422))
                .ok_or(String::new())
        };
        eventually("GitHub refuses to delete the runner", refused).await;
        self.s.behave().await;
        for (job, pod) in [&self.running, &self.assigned] {
            self.pool.finish(*job).await;
            assert_eq!(self.pool.ended(*job).await.runner.as_ref(), Some(pod));
        }
    }

    async fn nothing_is_left(&self) {
        self.pool.until("no pod or runner is left", |view| view.pods.is_empty() && view.runners.is_empty()).await;
    }
}

#[test]
fn jobs_survive_an_image_change() {
    scenario("image", async |s| {
        let jobs = Exposed::new(s).await;
        jobs.pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}").await;
        jobs.survive().await;
        jobs.pool.settled().await;
        assert_eq!(jobs.pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "2\n");
    });
}

#[test]
fn jobs_survive_a_scale_to_zero() {
    scenario("zero", async |s| {
        let jobs = Exposed::new(s).await;
        s.kubectl("scale runnerpool build --replicas=0").await;
        jobs.survive().await;
        jobs.nothing_is_left().await;
    });
}

#[test]
fn jobs_survive_suspension() {
    scenario("suspend", async |s| {
        let jobs = Exposed::new(s).await;
        jobs.pool.edit("suspend: true").await;
        jobs.survive().await;
        jobs.nothing_is_left().await;
        assert!(jobs.pool.view().await.is_ready());
        jobs.pool.edit("suspend: false").await;
        jobs.pool.settled().await;
    });
}

#[test]
fn jobs_survive_the_deletion_of_their_pods() {
    scenario("pods", async |s| {
        let jobs = Exposed::new(s).await;
        s.kubectl("delete pods --all --wait=false").await;
        jobs.survive().await;
        jobs.pool.settled().await;
        jobs.pool.event("JobSucceeded", &jobs.running.1).await;
    });
}

fn jobs_survive_deleting(name: &str, command: fn(&Scenario) -> String) {
    scenario(name, async |s| {
        let jobs = Exposed::new(s).await;
        s.kubectl(&command(s)).await;
        jobs.survive().await;
        jobs.nothing_is_left().await;
        // A namespace that is being deleted comes back to its other objects only after minutes.
        if name != "namespace" {
            jobs.pool.gone().await;
        }
    });
}

#[test]
fn jobs_survive_the_deletion_of_their_pool() {
    jobs_survive_deleting("background", |_| "delete runnerpool build --wait=false".into());
}

#[test]
fn jobs_survive_the_foreground_deletion_of_their_pool() {
    jobs_survive_deleting("foreground", |_| "delete runnerpool build --wait=false --cascade=foreground".into());
}

#[test]
fn jobs_survive_the_deletion_of_their_namespace() {
    jobs_survive_deleting("namespace", |s| format!("delete namespace {} --wait=false", s.namespace));
}

#[test]
fn eviction_takes_an_idle_pod_and_waits_for_a_busy_one() {
    scenario("evict", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let (job, busy) = pool.start(GATED).await;
        let view = pool.until("a new runner is idle", |view| view.names("idle").len() == 1).await;
        let (idle, marks) = (view.one("idle"), view.pod(&busy).unwrap().annotations());
        assert_eq!(
            [&marks["cluster-autoscaler.kubernetes.io/safe-to-evict"], &marks["karpenter.sh/do-not-disrupt"]],
            ["false", "true"]
        );

        let asked = std::time::Instant::now();
        assert_eq!((pool.evict(&busy).await, pool.evict(&idle).await), (Err(429), Ok(())));
        pool.until("the idle pod and its runner are gone", |view| {
            view.pod(&idle).is_none() && view.runners.iter().all(|runner| runner.name != idle)
        })
        .await;
        measured("an evicted idle pod is gone", asked);
        assert_eq!(pool.evict(&busy).await, Err(429));
        pool.finish(job).await;
        pool.until("the busy pod is gone", |view| view.pod(&busy).is_none()).await;

        pool.edit("denyDisruption: false").await;
        pool.settled().await;
        let (job, busy) = pool.start(GATED).await;
        assert_eq!(pool.evict(&busy).await, Ok(()));
        pool.finish(job).await;
    });
}

#[test]
fn github_hears_why_a_job_that_outlasts_drain_timeout_has_ended() {
    scenario("drain", async |s| {
        let pool = s.warm_pool("drainTimeout: 20s").await;
        // A step that ignores signals, with a child that keeps its output open.
        let (job, pod) = pool.start("trap '' INT TERM; sleep 600 & sleep 600").await;
        s.kubectl(&format!("delete pod {pod} --wait=false")).await;
        let log = pool.ended(job).await.log;
        assert!(log.contains("shutdown signal") && log.contains("drainTimeout of 20s"), "{log}");
        let note = pool.event("JobInterrupted", &pod).await;
        assert!(note.contains("drainTimeout ran out; admin deleted the pod, allowing 20s"), "{note}");
        pool.settled().await;
    });
}

#[test]
fn github_hears_of_a_job_whose_pod_gets_less_time_than_drain_timeout() {
    scenario("short-grace", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let (job, pod) = pool.start("trap '' INT TERM; sleep 600").await;
        s.kubectl(&format!("delete pod {pod} --grace-period=15 --wait=false")).await;
        assert!(pool.ended(job).await.log.contains("grace period of 15s"));
        assert!(
            pool.event("JobInterrupted", &pod)
                .await
                .contains("grace period ran out; admin deleted the pod, allowing 15s")
        );
    });
}

#[test]
fn a_deleted_pool_signals_no_container_until_the_job_has_ended() {
    scenario("injected", async |s| {
        let pool = s.warm_pool("drainTimeout: 10s").await;
        let (job, pod) = pool.start(&format!("sleep 15; {GATED}")).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        let view = pool.until("only the job's pod is left", |view| view.pods.len() == 1 && !view.is_ready()).await;
        // A sidecar that a webhook has injected would get SIGTERM as soon as the pod was deleted.
        assert!(!view.pod(&pod).unwrap().is_terminating());
        pool.finish(job).await;
        assert!(pool.gone().await.pods.is_empty());
    });
}

#[test]
fn an_outage_leaves_jobs_alone_and_finished_pods_still_go() {
    scenario("outage", async |s| {
        let pool = s.warm_pool("replicas: 2").await;
        let ((first, pod), (second, _)) = (pool.start(GATED).await, pool.start(GATED).await);
        s.misbehave(Fault::ApiOutage).await;
        s.kubectl("delete secret runner-token-build").await;
        pool.fault("Ready", "GitHubUnavailable").await;

        pool.finish(first).await;
        pool.until("the finished pod is gone", |view| view.pod(&pod).is_none()).await;
        pool.finish(second).await;
        s.behave().await;
        pool.settled().await;
    });
}
