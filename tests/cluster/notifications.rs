//! Slack messages and signed webhooks.

use testbed::{control::Origin, github::signature};

use crate::{
    holds::run_url,
    support::{slack::SlackFault, *},
};

pub fn notifying(s: &Scenario, more: &str) -> String {
    format!("{{notifications: {{slack: {{channel: '#{}'}}, webhook: {{name: audit}}}}, {more}}}", s.namespace)
}

/// The documents that the webhook has had for this scenario, each with a good signature.
async fn documents(s: &Scenario, count: usize) -> Vec<Value> {
    let look = async || {
        let mut all = slack::state(s).await.notifications;
        all.retain(|notification| notification.body.contains(&s.namespace));
        assert!(all.iter().all(|it| it.signature == signature("the auditor's secret", &it.body)), "{all:?}");
        if all.len() == count { Ok(all) } else { Err(format!("{all:?}")) }
    };
    eventually("the webhook has been told", look)
        .await
        .iter()
        .map(|it| serde_json::from_str(&it.body).unwrap())
        .collect()
}

pub async fn outbox_is_empty(s: &Scenario) {
    let look = async || {
        let pending = controllers::kubectl("get configmaps -l paddock.dev/errand -o json").await;
        if pending.contains(&s.namespace) { Err(pending) } else { Ok(()) }
    };
    eventually("the outbox is empty", look).await
}

#[test]
fn a_failure_is_posted_and_its_buttons_extend_and_release_the_pod() {
    scenario("slack", async |s| {
        let pool = s.warm_pool(&notifying(s, "hold: {duration: 20m, max: 50m}")).await;
        pool.run_and_discard("true").await;
        let (job, pod) = pool.run_and_hold("sleep 1; exit 1").await;
        let message = slack::saying(s, &format!("paddock shell -n {} {pod}", s.namespace)).await;
        report(
            "a job's end to its Slack message",
            &format!("{} ms", (message.at - job.completed_at.unwrap()).num_milliseconds()),
        );
        for fact in [
            "Repository: acme/app",
            "Workflow: CI",
            &job.name,
            "Actor: octocat",
            "Branch: main",
            "Duration: ",
            &run_url(job.run_id),
        ] {
            assert!(slack::says(&message, fact), "{fact} in {message:#?}");
        }
        let document = &documents(s, 1).await[0];
        assert!(
            document["result"] == "failure"
                && document["runUrl"] == run_url(job.run_id)
                && document["heldUntil"].is_string(),
            "{document}"
        );

        for (politely, minutes) in [(true, 40), (false, 50), (true, 50)] {
            slack::hang_up(s, politely).await;
            slack::press(s, &message, "Extend").await;
            let view = pool.until("the hold is extended", |view| view.hold(&pod) == Some(minutes * 60)).await;
            let until = &view.pod(&pod).unwrap().metadata.annotations.as_ref().unwrap()["paddock.dev/held-until"];
            assert_eq!(slack::saying(s, &format!("|{until}>:")).await.ts, message.ts);
        }
        slack::saying(s, "the pool's limit of 50m").await;
        slack::press(s, &message, "Release").await;
        let ended = slack::saying(s, "The hold has ended").await;
        assert!(ended.ts == message.ts && !slack::says(&ended, "button"), "{ended:#?}");
        pool.settled().await;

        slack::press(s, &message, "Extend").await;
        assert!(slack::saying(s, "Sorry, that pod is gone").await.only_for.is_some());
        outbox_is_empty(s).await;
        assert_eq!(slack::messages(s).await.iter().filter(|it| it.only_for.is_none()).count(), 1);
    });
}

#[test]
fn what_a_job_chooses_stays_text() {
    scenario("text", async |s| {
        let refusal = s.try_pool("other", "notifications: {webhook: {name: mine}}").await.unwrap_err();
        assert!(refusal.contains("not among the policy's webhooks"), "{refusal}");
        let pool = s.warm_pool(&notifying(s, "hold: {}")).await;
        let nasty = "<!channel> `touch /tmp/owned` $(touch /tmp/owned) \"'\n<https://evil.example|click> \u{1b}[2J";
        let origin = Origin { workflow: nasty.into(), git_ref: format!("refs/heads/{nasty}"), ..Origin::default() };
        let script = format!(
            "! paddock-agent slack-channel '<!here>'; paddock-agent slack-channel {}-mine; exit 1",
            s.namespace
        );
        pool.rested().await;
        let ids: Vec<u64> =
            s.order(Order::QueueRun { labels: vec![pool.label()], scripts: vec![script], origin }).await;
        let message = slack::saying(s, "paddock shell").await;
        assert_eq!(message.channel, format!("{}-mine", s.namespace));
        let run = run_url(pool.ended(ids[0]).await.run_id);
        assert!(message.markup.iter().all(|it| it.starts_with(&run) || it.starts_with("!date^")), "{message:#?}");
        let fields = message.blocks[0]["fields"].as_array().unwrap();
        let shown = |field: &&Value| {
            field["type"] == "plain_text" && field["text"].as_str().unwrap().contains("&lt;!channel&gt; `touch")
        };
        assert_eq!(fields.iter().filter(shown).count(), 2, "{message:#?}");
        assert!(documents(s, 1).await[0]["job"]["run"]["workflow"].as_str().unwrap().starts_with("<!channel> `touch"));
        assert_eq!(s.paddock(&format!("shell {run} -- test -e /tmp/owned")).await.code, 1);

        pool.run("paddock-agent slack-channel no-such-channel; exit 1").await;
        pool.event("NotificationFailed", "channel_not_found for no-such-channel").await;
        eventually("the pool's channel gets it", async || {
            slack::messages(s).await.into_iter().find(|it| it.channel == s.namespace).ok_or(String::new())
        })
        .await;
    });
}

#[test]
fn nothing_is_lost_to_an_outage_and_a_killed_leader() {
    scenario_alone("outbox", async |s| {
        let host_pod = controllers::HostPod::start(s).await;
        let pool = s.warm_pool(&notifying(s, "rerunInterrupted: true, hold: {maxPods: 1}")).await;
        slack::misbehave(s, Some(SlackFault::Outage)).await;
        let (_, first) = pool.run_and_hold("exit 1").await;
        slack::misbehave(s, Some(SlackFault::InternalError)).await;
        let (_, held) = pool.run_and_hold("exit 1").await;
        pool.until("the pool goes on without Slack", |view| view.pod(&first).is_none()).await;
        let (killed, pod) = pool.start(crate::reruns::ONLY_A_RERUN_ENDS).await;
        crate::reruns::force_delete(s, &pool, &pod).await;

        host_pod.kill(&controllers::replicas().await).await;
        controllers::steady().await;
        slack::misbehave(s, Some(SlackFault::RateLimit)).await;
        let before = slack::state(s).await.slack_refusals[&s.namespace].len();
        let limited = eventually("Slack has been asked thrice", async || {
            Some(slack::state(s).await.slack_refusals[&s.namespace][before..].to_vec())
                .filter(|at| at.len() > 2)
                .ok_or(String::new())
        });
        assert!(limited.await.windows(2).all(|pair| (pair[1] - pair[0]).num_milliseconds() >= 2000));
        slack::misbehave(s, None).await;
        s.misbehave(Fault::ShortLocks).await;

        slack::saying(s, "Cause: the pod was force-deleted").await;
        slack::saying(s, &held).await;
        documents(s, 3).await;
        pool.until("the killed job has run again", |view| crate::reruns::attempts(view, killed).ends_with(" Success"))
            .await;
        assert_eq!(pool.view().await.hold(&held), Some(20 * 60));
        s.paddock(&format!("release {held}")).await.into_result().unwrap();
        outbox_is_empty(s).await;
        assert_eq!(slack::messages(s).await.len(), 3);
    });
}
