//! What Paddock costs GitHub's quota, and what it does when that runs out.

use std::time::Duration;

use chrono::TimeDelta;

use crate::{credentials::tokens_minted, support::*};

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
            // The sweep goes by the clock, and what an App asks with its JWT is not counted against the quota.
            let mut calls = s.requests().await.split_off(earlier);
            calls.retain(|call| {
                !["/actions/runners", "/installation", "/access_tokens"].iter().any(|end| call.path.ends_with(end))
            });
            assert_eq!(calls.len(), 4 * calls_a_job, "{calls:#?}");
        }
    });
}

#[test]
fn no_call_comes_before_a_rate_limit_ends() {
    scenario("limited", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        for fault in [Fault::SecondaryRateLimit, Fault::RateLimit] {
            let (earlier, minted) = (s.calls_at_rest().await.len(), tokens_minted(s).await);
            s.misbehave_for(fault, Duration::from_secs(10)).await;
            s.kubectl("delete secret runner-token-build").await;
            assert!(pool.fault("Authenticated", "RateLimited").await.contains("resumes at"));
            eventually("work resumes", async || {
                Some(tokens_minted(s).await).filter(|count| *count > minted).ok_or(String::new())
            })
            .await;
            let statuses: Vec<u16> = s.requests().await[earlier..].iter().map(|request| request.status).collect();
            assert_eq!(statuses.iter().filter(|status| **status >= 400).count(), 1, "{statuses:?}");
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
        controllers::kubectl("delete pods --all --wait=false").await;

        pool.settled().await;
        let mut calls = s.requests().await.split_off(earlier);
        calls.retain(|call| call.path.ends_with("/generate-jitconfig"));
        let refused = calls.iter().position(|call| call.status == 403).unwrap();
        assert!(calls[refused + 1..].iter().all(|call| call.status < 400), "{calls:#?}");
        assert!(calls[refused + 1].at - calls[refused].at > TimeDelta::seconds(5), "{calls:#?}");
    });
}

#[test]
fn a_just_in_time_pool_registers_runners_while_the_core_quota_is_empty() {
    scenario("buckets", async |s| {
        let pool = s.warm_pool("registration: JIT").await;
        s.calls_at_rest().await;
        s.misbehave(Fault::RateLimit).await;
        // A changed credential is tested at once, with a call that draws on `core`.
        s.kubectl("annotate secret github-credentials touched=yes").await;
        s.called("a call is refused", |call| call.status == 403).await;
        // Only the first of these has a runner from before.
        for _ in 0..3 {
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        }
    });
}

#[test]
fn the_sweep_gives_way_when_the_quota_is_low() {
    scenario("low", async |s| {
        s.misbehave(Fault::ShortLocks).await;
        s.order::<()>(Order::Spend { account: s.account(), leaving: 100 }).await;
        let pool = s.warm_pool("registration: JIT").await;
        // Not a force-deleted idle pod's runner: its agent can be quick enough to retire it.
        let orphan = format!("{}-orphan", s.namespace);
        let labels = pool.view().await.runners.remove(0).labels;
        s.order::<()>(Order::AddRunner { name: orphan.clone(), labels }).await;
        // This brings the sweep forward.
        let (_, pod) = pool.start(GATED).await;
        s.kubectl(&format!("delete pod {pod} --force --grace-period=0")).await;
        let app = format!("the sweep failed: RateLimited: App {} ", s.credentials.secret["app-id"].trim());
        eventually("the sweep is put off", async || {
            let log = controllers::log().await?;
            let put_off = log.lines().any(|line| line.contains(&app) && line.contains("close to a rate limit"));
            put_off.then_some(()).ok_or(String::new())
        })
        .await;

        let next = pool.until("registration goes on", |view| view.names("idle").len() == 1).await.one("idle");
        s.kubectl("scale runnerpool build --replicas=0").await;
        let view = pool.until("retirement goes on", |view| view.runners.iter().all(|runner| runner.name != next)).await;
        assert!(view.runners.iter().any(|runner| runner.name == orphan));

        // The leader hears of the refill from its next call.
        s.order::<()>(Order::Spend { account: s.account(), leaving: 5000 }).await;
        s.kubectl("annotate secret github-credentials touched=yes").await;
        pool.settled().await;
    });
}

#[test]
fn an_unchanged_list_of_runners_costs_no_quota() {
    scenario("etag", async |s| {
        let repository = format!("acme/{}", s.namespace);
        let pool = s.warm_pool(&format!("repository: {repository}")).await;
        let job = Order::Queue { repository, labels: vec![pool.label()], script: GATED.into(), count: 1 };
        s.order::<Vec<u64>>(job).await;
        // GitHub holds on to the runner of a killed job, so the sweep keeps coming back.
        let pod = pool.until("the job runs", |view| view.names("busy").len() == 1).await.one("busy");
        s.kubectl(&format!("delete pod {pod} --force --grace-period=0")).await;
        let calls = s.called("a list is unchanged", |call| call.status == 304).await;
        let unchanged_at = calls.iter().find(|call| call.status == 304).unwrap().at;
        s.called("the kept list is acted on", |call| call.method == "DELETE" && call.at > unchanged_at).await;
    });
}
