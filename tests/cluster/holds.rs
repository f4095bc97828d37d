//! A failed job's pod is kept, within limits, and can be entered.

use crate::support::*;

pub fn run_url(run: u64) -> String {
    format!("http://10.77.0.1/acme/app/actions/runs/{run}")
}

#[test]
fn a_failed_job_is_debugged_where_it_failed() {
    scenario("debug", async |s| {
        let sidecar =
            "{name: db, image: 'testbed.invalid/busybox:1', command: [sh, -c, 'trap exit TERM; sleep 9999 & wait']}";
        let pool = s.warm_pool(&format!("{{hold: {{}}, template: {{spec: {{containers: [{sidecar}]}}}}}}")).await;
        let idle = pool.view().await.one("idle");
        assert!(s.paddock(&format!("shell {idle} -- true")).await.err.contains("has had no job yet"));
        let passed = pool.run_and_discard("true").await;
        let (failed, pod) = pool.run_and_hold("echo the clue >clue.txt; exit 1").await;
        let at_full_strength =
            |view: &View| view.names("idle").len() == 1 && *view.status("idle") == 1 && *view.status("held") == 1;
        assert_eq!(pool.until("the pool is at full strength", at_full_strength).await.hold(&pod), Some(20 * 60));

        // With no namespace, as it comes from a browser.
        let url = run_url(failed.run_id);
        assert_eq!(program("paddock", &["shell", &url, "--", "cat", "clue.txt"], "").await.out, "the clue\n");
        let piped = program("paddock", &["shell", &url], "pwd; exit 7\n").await;
        assert_eq!((piped.code, piped.out.as_str()), (7, "/home/runner/_work/app/app\n"), "{piped:?}");
        let typed = program("script", &["-qec", &format!("paddock shell {url}"), "/dev/null"], "tty; exit 3\n").await;
        assert!(typed.code == 3 && typed.out.contains("/dev/pts/"), "{typed:?}");
        assert!(s.paddock(&format!("shell {}", run_url(passed.run_id))).await.err.contains("no pod"));
        s.kubectl(&format!("exec {pod} -c db -- true")).await;
        assert_eq!(pool.evict(&pod).await, Err(429));

        pool.edit("labels: [changed]").await;
        let rolled =
            |view: &View| view.runners.iter().all(|it| it.labels.contains(&"changed".into())) && at_full_strength(view);
        pool.until("the rollout is over, and the hold is not", rolled).await;
        assert!(s.paddock(&format!("hold {pod} --for 99h")).await.out.contains("hold.max"));
        pool.until("the hold is as long as it can be", |view| view.hold(&pod) == Some(6 * 3600)).await;
        s.paddock(&format!("hold {url} --for 5s")).await.into_result().unwrap();
        pool.settled().await;
    });
}

#[test]
fn a_job_gets_a_hold_only_within_its_pools_limits() {
    scenario("requests", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let refused = pool.run_and_discard("paddock-agent hold 1h").await;
        assert_eq!(refused.conclusion, Some(Conclusion::Success), "{refused:?}");
        assert_eq!(pool.events("PodHeld").await, [""; 0]);

        pool.edit("hold: {duration: 10m, max: 1h, maxPods: 2}").await;
        let (_, greedy) = pool.run_and_hold("for n in 1 2 3 4 5 6 7 8; do paddock-agent hold ${n}00h; done").await;
        assert_eq!(pool.view().await.hold(&greedy), Some(3600));
        pool.run_and_discard("paddock-agent hold 0s; exit 1").await;

        let (job, asked_for) = pool.start(GATED).await;
        assert!(s.paddock(&format!("hold {asked_for}")).await.out.contains("10m after its job"));
        pool.finish(job).await;
        pool.until("a job that passed is held", |view| view.hold(&asked_for) == Some(600)).await;

        let (_, newest) = pool.run_and_hold("exit 1").await;
        pool.until("the oldest hold has gone", |view| view.names("held") == [asked_for.clone(), newest.clone()].into())
            .await;
        s.paddock(&format!("release {asked_for}")).await.into_result().unwrap();
        pool.until("the released pod has gone", |view| view.pod(&asked_for).is_none()).await;
        s.kubectl("delete runnerpool build --wait=false").await;
        assert_eq!(pool.gone().await.pods.len(), 0);
    });
}

#[test]
fn a_hold_gives_way_to_a_waiting_job() {
    scenario("give-way", async |s| {
        let pool = s.warm_pool("{maxRunnerPods: 2, hold: {}}").await;
        let (_, held) = pool.run_and_hold("exit 1").await;
        let (long, _) = pool.start(GATED).await;
        let waiting = pool.queue("true", 1).await[0];
        pool.ended(waiting).await;
        assert_eq!(pool.view().await.hold(&held), None);
        pool.finish(long).await;
    });
}
