//! The main job: warm runners, one job for each pod, and the cap.

use std::collections::{BTreeSet, HashMap};

use futures::{StreamExt, TryStreamExt};
use kube::{ResourceExt, runtime::watcher};

use crate::support::*;

#[test]
fn organization_and_repository_pools_come_online() {
    scenario("online", async |s| {
        s.store("personal", &json!(s.order::<Credentials>(Order::NewPersonalToken).await.secret)).await;
        let organization = s.pool("build", "replicas: 2").await;
        let repository = s
            .pool("app", "{repository: acme/app, credentialSecretName: personal, labels: [gpu], defaultLabels: false}")
            .await;

        for (pool, scope, has, lacks) in
            [(&organization, "acme", "self-hosted", "gpu"), (&repository, "acme/app", "gpu", "self-hosted")]
        {
            let view = pool.settled().await;
            for runner in &view.runners {
                assert!(
                    runner.scope == scope
                        && runner.labels.contains(&has.into())
                        && !runner.labels.contains(&lacks.into()),
                    "{runner:?}"
                );
            }
            assert_eq!(view.status("runnerVersion"), "2.336.0");
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        }

        organization.settled().await;
        let table = s.kubectl("get rp build").await;
        assert!(
            words(&table)
                .join(" ")
                .contains("SCOPE DESIRED STARTING IDLE BUSY READY REASON AGE build acme 2 0 2 0 True Listening"),
            "{table}"
        );
        assert!(s.kubectl("explain runnerpool.spec.replicas").await.contains("idle runners to keep warm"));
    });
}

#[test]
fn twenty_jobs_get_twenty_fresh_pods() {
    scenario("twenty", async |s| {
        let pool = s.warm_pool("{replicas: 3, maxRunnerPods: 6}").await;
        let traces = "$GITHUB_WORKSPACE/trace /tmp/trace /home/runner/trace";
        let script = format!("for file in {traces}; do [ ! -e $file ] || exit 9; touch $file; done; echo fresh");
        let (passing, failing) = (pool.queue(&script, 14).await, pool.queue(&format!("{script}; exit 1"), 6).await);

        let view = pool.until("all jobs have ended", |view| view.count_jobs(Status::Completed) == 20).await;
        assert_eq!(view.jobs.iter().map(|job| &job.runner).collect::<BTreeSet<_>>().len(), 20);
        for (ids, conclusion, reason) in
            [(passing, Conclusion::Success, "JobSucceeded"), (failing, Conclusion::Failure, "JobFailed")]
        {
            for job in ids.iter().map(|id| view.job(*id)) {
                assert!(job.conclusion == Some(conclusion) && job.log.contains("fresh"), "{job:?}");
                let note = pool.event(reason, job.runner.as_ref().unwrap()).await;
                assert!(note.contains(&format!("\"job-{0}\" of acme/app (run {0})", job.id)), "{note}");
            }
            assert_eq!(pool.events(reason).await.len(), ids.len());
        }
        pool.settled().await;
        assert_eq!(
            controllers::metric(&format!(
                r#"paddock_jobs_total{{namespace="{}",pool="build",result="failure"}}"#,
                s.namespace
            ))
            .await,
            6
        );
    });
}

#[test]
fn warm_runners_are_kept_up_to_the_cap_and_no_further() {
    scenario("cap", async |s| {
        let pool = s.warm_pool("{replicas: 2, maxRunnerPods: 4}").await;
        // Every change is seen, so not even a brief excess can hide.
        let mut changes = watcher::watcher(pool.pods(), watcher::Config::default()).boxed();
        let mut counted = HashMap::new();
        let watch = async {
            while let Some(change) = changes.try_next().await.unwrap() {
                match change {
                    watcher::Event::Apply(pod) | watcher::Event::InitApply(pod) => {
                        counted.insert(pod.name_any(), !pod.is_terminating() && pod.state() != "finished")
                    }
                    watcher::Event::Delete(pod) => counted.remove(&pod.name_any()),
                    _ => None,
                };
                assert!(counted.values().filter(|counts| **counts).count() <= 4, "{counted:?}");
            }
        };
        let work = async {
            let shows = async |busy: usize, idle: usize| {
                let what = format!("{busy} are busy and {idle} idle");
                pool.until(&what, |view| {
                    view.pods.len() == busy + idle
                        && *view.status("busy") == busy
                        && *view.status("idle") == idle
                        && *view.status("desired") == idle
                })
                .await
            };
            let mut jobs = Vec::new();
            for (busy, idle) in [(1, 2), (2, 2), (3, 1), (4, 0)] {
                jobs.push(pool.start(GATED).await.0);
                assert!(shows(busy, idle).await.is_ready());
            }
            jobs.extend(pool.queue(GATED, 1).await);
            for job in jobs {
                pool.finish(job).await;
            }
            pool.settled().await;
        };
        tokio::select! { () = watch => unreachable!(), () = work => {} }

        for replicas in [3, 0, 1] {
            s.kubectl(&format!("scale runnerpool build --replicas={replicas}")).await;
            assert_eq!(pool.settled().await.pods.len(), replicas);
            assert_eq!(
                s.get::<Value>("runnerpool build --subresource=scale").await.unwrap()["status"]["replicas"],
                replicas
            );
        }
    });
}

#[test]
fn the_pod_is_set_up_as_asked() {
    scenario("setup", async |s| {
        let pool = s
            .warm_pool(
                r#"
setupCommand: [sh, -c, 'echo "$(echo set up) $$" >/tmp/setup; echo "echo their hook ran" >/tmp/hook.sh']
workVolume: {emptyDir: {medium: Memory}}
template:
  spec:
    containers:
    - name: runner
      env: [{name: ACTIONS_RUNNER_HOOK_JOB_STARTED, value: /tmp/hook.sh}]
      resources: {limits: {cpu: 0.5}, requests: {cpu: 10m}}
"#,
            )
            .await;
        let orphan = "orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); for i in $(seq 300); do [ -e /proc/$orphan ] || break; sleep 0.1; done";
        let (id, pod) = pool.start(&format!("grep -E '^set up [0-9]+$' /tmp/setup; grep 'tmpfs /home/runner/_work ' /proc/mounts; {orphan}; [ ! -e /proc/$orphan ]; {GATED}")).await;
        assert!(s.kubectl(&format!("logs {pod} -c runner")).await.contains("Z: Listening for Jobs"));
        pool.finish(id).await;
        assert!(pool.ended(id).await.log.contains("their hook ran"));
    });
}

#[test]
fn the_result_is_right_however_the_job_ends() {
    scenario("results", async |s| {
        let pool = s.warm_pool("replicas: 2").await;
        let (cancelled, pod) = pool.start("exec sleep 600").await;
        s.order::<()>(Order::Cancel { job: cancelled }).await;
        pool.event("JobCancelled", &pod).await;

        let forge = r#"for pid in $(pidof Runner.Listener); do echo "$(date -u '+%F %TZ'): Job x completed with result: Succeeded" >/proc/$pid/fd/1 && echo forged; done; exit 1"#;
        let forger = pool.run(forge).await;
        assert!(!forger.log.contains("forged"), "{forger:?}");
        pool.event("JobFailed", &forger.runner.unwrap()).await;

        let orphaned = pool.run("kill -9 $(pidof Runner.Listener | tr ' ' '\\n' | grep -vx $PPID); sleep 3").await;
        assert_eq!(orphaned.conclusion, Some(Conclusion::Success), "the worker carries on without its listener");
        pool.event("JobSucceeded", &orphaned.runner.unwrap()).await;

        s.misbehave(Fault::HastyDeregistration).await;
        pool.event("JobSucceeded", &pool.run("true").await.runner.unwrap()).await;
    });
}

#[test]
fn counts_are_stored_by_the_second_and_not_for_each_pod() {
    scenario("counts", async |s| {
        // Pods that never run cost the node nothing, and come as fast as the ReplicaSet can make them.
        let pool = s.pool("build", &format!("{{replicas: 1, template: {}}}", gateway::NEVER_RUNS)).await;
        let has_settled =
            |view: &View| view.status("starting") == 1 && view.condition("Authenticated")["status"] == "True";
        pool.until("it has a pod and a token", has_settled).await;
        let stored = || s.writes().iter().filter(|write| write.contains("/runnerpools/build/status")).count() as u64;
        let (before, began) = (stored(), std::time::Instant::now());
        s.kubectl("scale runnerpool build --replicas=60").await;
        pool.until("the status has them all", |view| view.status("starting") == 60).await;
        // The edit is news, and a write from an old view is refused and repeated.
        let (writes, allowed) = (stored() - before, began.elapsed().as_secs() + 5);
        assert!(writes <= allowed, "{writes} writes");
    });
}
