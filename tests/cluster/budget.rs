//! What Paddock costs GitHub's quota, and what it does when that runs out.

use std::time::Duration;

use chrono::TimeDelta;

use crate::support::*;

#[test]
fn a_job_costs_no_call_with_a_token_and_one_just_in_time() {
    scenario("cost", async |s| {
        let pools = [(s.pool("token", "replicas: 1").await, 0), (s.pool("jit", "registration: JIT").await, 1)];
        for (pool, _) in &pools {
            pool.settled().await;
        }
        for (pool, calls_a_job) in pools {
            let earlier = s.calls_at_rest().await.len();
            for _ in 0..4 {
                let pod = pool.run("true").await.runner.unwrap();
                pool.until("the pod is replaced", |view| view.is_settled() && view.pod(&pod).is_none()).await;
            }
            // What an App asks with its JWT is not counted against the quota.
            let mut calls = s.requests().await.split_off(earlier);
            calls.retain(|call| !["/installation", "/access_tokens"].iter().any(|end| call.path.ends_with(end)));
            // The sweep goes by the clock, so one of its lists can fall among the four jobs.
            if let Some(sweep) = calls.iter().position(|call| call.path.ends_with("/actions/runners")) {
                calls.remove(sweep);
            }
            assert_eq!(calls.len(), 4 * calls_a_job, "{calls:#?}");
        }
    });
}

#[test]
fn a_rate_limit_binds_both_replicas_and_their_successors() {
    scenario_alone("paused", async |s| {
        let pool = s.warm_pool("registration: JIT").await;
        let earlier = s.calls_at_rest().await.len();
        s.misbehave_for(Fault::RegistrationRateLimit, Duration::from_secs(30)).await;
        s.kubectl("scale runnerpool build --replicas=2").await;
        assert!(pool.fault("Authenticated", "RateLimited").await.contains("resumes at"));
        s.kubectl("scale runnerpool build --replicas=4").await;
        controllers::on_replicas("delete pods --wait=false").await;

        pool.settled().await;
        let mut calls = s.requests().await.split_off(earlier);
        calls.retain(|call| call.path.ends_with("/generate-jitconfig"));
        let refused = calls.iter().position(|call| call.status == 403).unwrap();
        assert!(calls[refused + 1..].iter().all(|call| call.status < 400), "{calls:#?}");
        assert!(calls[refused + 1].at - calls[refused].at > TimeDelta::seconds(5), "{calls:#?}");
    });
}

#[test]
fn the_sweep_acts_on_a_list_that_is_unchanged() {
    scenario("etag", async |s| {
        let repository = format!("acme/{}", s.namespace);
        let pool = s.warm_pool(&format!("repository: {repository}")).await;
        let job = Order::Queue { repository, labels: vec![pool.label()], script: GATED.into(), count: 1 };
        s.order::<Vec<u64>>(job).await;
        // GitHub holds on to the runner of a killed job, so the sweep keeps coming back.
        let pod = pool.until("the job runs", |view| view.names("busy").len() == 1).await.one("busy");
        pool.freeze(&pod).await;
        s.kubectl(&format!("delete pod {pod} --force --grace-period=0")).await;
        let calls = s.called("a list is unchanged", |call| call.status == 304).await;
        let unchanged_at = calls.iter().find(|call| call.status == 304).unwrap().at;
        s.called("the kept list is acted on", |call| call.method == "DELETE" && call.at > unchanged_at).await;
    });
}
