//! An upgrade from the last release, with everything that a user can have under way.

use futures::future::join_all;
use kube::ResourceExt;

use crate::{
    notifications::{notifying, outbox_is_empty},
    support::{slack::SlackFault, *},
};

#[test]
fn jobs_holds_notifications_and_tasks_outlive_an_upgrade() {
    scenario_alone("from-release", async |s| {
        controllers::install_release().await;
        slack::misbehave(s, Some(SlackFault::Outage)).await;
        let task = s.task("once", "command: [echo, done]").await;
        let before = join_all(["Token", "JIT", "ScaleSet"].map(async |kind| {
            let pool = s.pool(&kind.to_lowercase(), &notifying(s, &format!("registration: {kind}, hold: {{}}"))).await;
            let (_, held) = pool.run_and_hold("echo the clue >clue; exit 1").await;
            let (job, _) = pool.start(GATED).await;
            let view = pool.until("it is refilled", |view| view.names("idle").len() == 1).await;
            (pool, job, held, view)
        }))
        .await;
        // The release knows of this pool's second job only from a delivery, and GitHub sends none again.
        let full = s.pool("full", "{replicas: 0, maxRunnerPods: 1}").await;
        // The release ignores a delivery for a pool that it has not reconciled yet.
        full.settled().await;
        deliveries::subscribe(s, &full, false).await;
        let running = full.queue(GATED, 1).await[0];
        full.until("its one pod is busy", |view| view.names("busy").len() == 1).await;
        let waiting = full.queue("true", 1).await[0];
        full.until("a job waits", |view| *view.status("waitingJobs") == 1).await;
        // The release stored a template that repeats a variable, which the new CRD refuses. It must stay editable.
        let repeats =
            "template: {spec: {containers: [{name: runner, env: [{name: A, value: a}, {name: A, value: b}]}]}}";
        let repeating = s.pool("repeating", repeats).await;
        let status = task.reaches("Succeeded", "Completed").await;
        let runs = async || s.kubectl("get jobs -o jsonpath={.items[*].metadata.uid}").await;
        let (ran, deployments) =
            (runs().await, s.kubectl("get deployments -o jsonpath={.items[*].metadata.uid}").await);
        assert!(!ran.is_empty() && slack::messages(s).await.is_empty());

        let budgets = async || s.kubectl("get poddisruptionbudgets -o name").await;
        assert_ne!(budgets().await, "");

        controllers::restore().await;
        slack::misbehave(s, None).await;
        join_all(before.iter().map(async |(pool, job, held, earlier)| {
            let old = earlier.one("idle");
            let is_rolled = |view: &View| view.pod(&old).is_none() && view.names("idle").len() == 1;
            pool.until("the release's idle pod is replaced", is_rolled).await;
            assert_eq!(budgets().await, "");
            assert_eq!([pool.evict(held).await, pool.evict(&earlier.one("busy")).await], [Err(429); 2]);
            pool.finish(*job).await;
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));

            let is_tidy = |view: &View| view.is_ready() && view.pods.len() == 2 && view.runners.len() == 1;
            let view = pool.until("only the held pod and an idle one are left", is_tidy).await;
            let until = |view: &View| view.pod(held).unwrap().annotations()["paddock.dev/held-until"].clone();
            assert_eq!(until(&view), until(earlier));
            assert_eq!(view.status("scaleSet")["id"], earlier.status("scaleSet")["id"]);
            assert_eq!(s.paddock(&format!("shell {held} -- cat clue")).await.out, "the clue\n");
            // A message follows its pod's hold, so its entry in the outbox lasts as long.
            slack::saying(s, held).await;
            s.paddock(&format!("release {held}")).await.into_result().unwrap();
        }))
        .await;

        full.finish(running).await;
        assert_eq!(full.ended(waiting).await.conclusion, Some(Conclusion::Success));

        outbox_is_empty(s).await;
        let messages = slack::messages(s).await;
        for (_, _, held, _) in &before {
            assert_eq!(messages.iter().filter(|message| slack::says(message, held)).count(), 1, "{messages:#?}");
        }
        assert_eq!((runs().await, task.reaches("Succeeded", "Completed").await), (ran, status));
        assert_eq!(s.kubectl("get deployments -o jsonpath={.items[*].metadata.uid}").await, deployments);

        repeating.edit("labels: [edited]").await;
        repeating.edit("template: {spec: {containers: [{name: runner, env: [{name: A, value: b}]}]}}").await;
        assert_eq!(repeating.run("[ $A = b ]").await.conclusion, Some(Conclusion::Success));
    });
}
