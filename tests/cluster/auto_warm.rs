//! The learnt number of warm runners, and the placeholders that keep room for more.

use std::time::Instant;

use crate::support::*;

#[test]
fn a_pool_learns_its_bursts_keeps_that_across_a_restart_and_says_when_its_limit_is_too_low() {
    scenario_alone("learns", async |s| {
        let (set, steps) = tokio::join!(
            s.pool("set", "{registration: ScaleSet, replicas: 0, maxRunnerPods: 6, autoWarm: {}}"),
            s.buildkite_pool("steps", "{replicas: 0, maxRunnerPods: 6, autoWarm: {instantStartPercent: 80, max: 2}}")
        );
        let learn = async |pool: &Pool, jobs, count: usize| {
            let is_new = |view: &View| view.names("idle").len() == 1 && view.status("demand")["cause"] == "AutoWarm";
            pool.until("a new pool keeps one runner", is_new).await;
            pool.queue("true", jobs).await;
            let has_learnt = |view: &View| {
                let learnt = view.status("autoWarm")["count"].as_u64().unwrap() as usize;
                view.all_jobs_passed() && learnt >= count && view.names("idle").len() == learnt
            };
            pool.until("it keeps runners for the next burst", has_learnt).await;
        };
        tokio::join!(learn(&set, 5, 3), learn(&steps, 24, 2));
        s.says("why set", 0, "% of recent jobs started at once, against 90% asked").await;
        let is_limited = |view: &View| view.condition("BelowWarmGoal")["reason"] == "WarmLimitTooLow";
        let message = steps.until("it says that 2 are too few", is_limited).await.condition("BelowWarmGoal")["message"]
            .to_string();
        assert!(message.contains("idle hours a day") && message.contains("autoWarm.max is 2"), "{message}");
        steps.ended(steps.queue("true", 1).await[0]).await;
        assert!(s.says("simulate steps", 0, "25 jobs in").await.contains("* autoWarm 90%"));

        controllers::on_replicas("delete pods").await;
        controllers::steady().await;
        // A new goal shows that the count comes from the new leader's forecast, and not from the stored status.
        set.edit("autoWarm: {instantStartPercent: 95}").await;
        let view = set.until("the goal has changed", |view| view.status("autoWarm")["askedPercent"] == 95).await;
        assert!(view.status("autoWarm")["count"].as_u64() >= Some(3), "{view}");
        set.edit("autoWarm: null").await;
        set.until("it is back at zero", |view| view.pods.is_empty() && view.status("autoWarm").is_null()).await;
    });
}

#[test]
fn a_runner_displaces_a_placeholder_and_a_quota_gets_none() {
    scenario("headroom", async |s| {
        // The node has room for one pod of this pool.
        let slot = format!("testbed.invalid/{}", s.namespace);
        let room = json!({"status": {"capacity": {&slot: "1"}}});
        s.kubectl(&format!("patch node node1 --subresource=status -p {room}")).await;
        let template = format!("{{spec: {{containers: [{{name: runner, resources: {{limits: {{{slot}: 1}}}}}}]}}}}");
        let pool = s.pool("build", &format!("{{registration: ScaleSet, replicas: 0, template: {template}}}")).await;
        let placeholders = async |expected: &str| {
            let look = async || {
                let phases =
                    s.kubectl("get pods -l paddock.dev/headroom=build -o jsonpath={.items[*].status.phase}").await;
                if phases == expected { Ok(()) } else { Err(phases) }
            };
            eventually(&format!("the placeholders are {expected:?}"), look).await
        };
        let start = async |what: &str, meanwhile: &str| {
            pool.until("it is at zero", |view| view.is_ready() && view.pods.is_empty()).await;
            let (began, job) = (Instant::now(), pool.queue(GATED, 1).await[0]);
            pool.until("the job has a pod", |view| view.names("busy").len() == 1).await;
            measured(&format!("from a job to its start, {what}"), began);
            placeholders(meanwhile).await;
            pool.finish(job).await;
        };
        start("on a node with room", "").await;
        pool.edit("headroom: 1").await;
        placeholders("Running").await;
        // A pending placeholder is what makes an autoscaler add a node.
        start("in the room of a placeholder", "Pending").await;
        placeholders("Running").await;

        s.kubectl("create quota pods --hard=pods=5").await;
        pool.until("it says why", |view| view.condition("NoHeadroom")["reason"] == "UnderQuota").await;
        placeholders("").await;
        pool.edit("headroom: null").await;
        let is_gone =
            async || s.get::<Value>("deployment paddock-headroom-build").await.map_or(Ok(()), |_| Err(String::new()));
        eventually("their Deployment is gone", is_gone).await;
    });
}
