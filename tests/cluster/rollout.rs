//! Changes of template.

use std::time::Instant;

use kube::ResourceExt;

use crate::support::*;

#[test]
fn a_rollout_finishes_under_a_full_queue() {
    // Alone, since its jobs would take both cores from the others.
    scenario_alone("full-queue", async |s| {
        for (name, size) in [("roomy", "{replicas: 3, maxRunnerPods: 12}"), ("full", "{replicas: 3, maxRunnerPods: 3}")]
        {
            let pool = s.pool(name, size).await;
            let old = pool.settled().await.pods[0].revision().to_owned();
            let jobs = pool.queue("sleep 1", 500).await;
            pool.until("jobs are flowing", |view| view.count_jobs(Status::Completed) >= 3).await;

            let edited = Instant::now();
            pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}").await;
            let rolled_out = async || {
                let sets = s.kubectl(&format!("get replicasets -l paddock.dev/pool={name} -o yaml")).await;
                let view = pool.view().await;
                let old_can_take_a_job = view.pods.iter().any(|pod| {
                    pod.revision() == old && !pod.is_terminating() && matches!(pod.state(), "starting" | "idle")
                });
                let new_serves = view.pods.iter().any(|pod| pod.revision() != old && !pod.name_any().contains("trial"));
                if !sets.contains(&old) && new_serves && !old_can_take_a_job { Ok(view) } else { Err(view.to_string()) }
            };
            let view = eventually("only the new template makes pods", rolled_out).await;
            measured(&format!("a rollout under a full queue, {size}"), edited);
            assert!(view.count_jobs(Status::Queued) > 0, "the queue ran dry before the rollout ended");
            assert!(view.jobs.iter().all(|job| job.conclusion != Some(Conclusion::Failure)));

            for job in jobs {
                s.order::<()>(Order::Cancel { job }).await;
            }
            s.kubectl(&format!("delete runnerpool {name}")).await;
        }
    });
}

fn a_broken_template_takes_nothing_away(name: &str, broken: &str, reason: &str, cause: &str) {
    scenario(name, async |s| {
        let pool = s.warm_pool("replicas: 2").await;
        let before = pool.view().await;
        let old = before.pods[0].revision();
        pool.edit(broken).await;
        let message = pool.fault("Ready", reason).await;
        assert!(message.contains(cause), "{message}");
        assert_eq!(pool.view().await.names("idle"), before.names("idle"));

        for replicas in [0, 2] {
            s.kubectl(&format!("scale runnerpool build --replicas={replicas}")).await;
            pool.until("the old template follows the scale", |view| {
                view.names("idle").len() == replicas && view.runners.len() == replicas
            })
            .await;
        }
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "1\n");
        pool.fault("Ready", reason).await;

        pool.edit(
            "{setupCommand: null, template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}}",
        )
        .await;
        assert!(pool.settled().await.pods.iter().all(|pod| pod.revision() != old));
    });
}

#[test]
fn a_missing_image_takes_nothing_away() {
    let broken = "template: {spec: {containers: [{name: runner, image: 'testbed.invalid/missing:1'}]}}";
    a_broken_template_takes_nothing_away("no-image", broken, "ImagePullFailed", "testbed.invalid/missing:1");
}

#[test]
fn a_failing_setup_command_takes_nothing_away() {
    let broken = "setupCommand: [sh, -c, 'echo the mirror is down >&2; exit 3']";
    a_broken_template_takes_nothing_away("bad-setup", broken, "SetupFailed", "exited with code 3: the mirror is down");
}

#[test]
fn a_failed_trial_gives_its_place_back_at_the_cap() {
    scenario("crowded", async |s| {
        let pool = s.warm_pool("{replicas: 1, maxRunnerPods: 1}").await;
        pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/missing:1'}]}}").await;
        pool.fault("Ready", "ImagePullFailed").await;
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "1\n");
        pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/runner:2'}]}}").await;
        pool.settled().await;
        assert_eq!(pool.run("echo $RUNNER_IMAGE_TAG").await.output(), "2\n");
    });
}

/// `BAD_EDITS` pools go through it side by side, each with `BAD_EDIT_JOBS` jobs.
#[test]
fn the_retries_of_a_bad_template_end_no_job_however_short_drain_timeout_is() {
    scenario("bad-edit", async |s| {
        s.dispatch_at_once(false).await;
        let round = async |index| {
            let pool = s.pool(&format!("build-{index}"), "{replicas: 1, maxRunnerPods: 2, drainTimeout: 10s}").await;
            pool.settled().await;
            pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/missing:1'}]}}").await;
            let edited = Instant::now();
            let is_due = |view: &View| !view.is_ready() && edited.elapsed().as_secs() >= 14;
            pool.until("the trial has had time to fail", is_due).await;
            for job in pool.queue("sleep 22", setting("BAD_EDIT_JOBS", 6) as u32).await {
                pool.ended(job).await;
            }
            let view = pool.view().await;
            assert!(view.all_jobs_passed(), "{view}");
            assert_eq!(pool.events("JobInterrupted").await, [""; 0]);
            view.jobs.len()
        };
        let passed = futures::future::join_all((0..setting("BAD_EDITS", 1)).map(round)).await;
        report("jobs that passed in each pool with a bad template", &format!("{passed:?}"));
    });
}

#[test]
fn an_old_idle_pod_is_replaced_and_a_busy_one_is_not() {
    scenario("recreate", async |s| {
        let pool = s.warm_pool("recreateDeadline: 15s").await;
        let (job, busy) = pool.start(GATED).await;
        let first = pool.until("a new runner is idle", |view| view.names("idle").len() == 1).await.one("idle");
        let view =
            pool.until("it is replaced", |view| view.pod(&first).is_none() && view.names("idle").len() == 1).await;
        assert!(view.names("busy").contains(&busy) && view.runners.iter().all(|runner| runner.name != first));
        pool.finish(job).await;
    });
}
