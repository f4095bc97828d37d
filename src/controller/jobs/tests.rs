//! The recorder, the outbox and its notifiers against the testbed's simulators, with paused time.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod},
    events::v1::Event,
};
use kube::{Api, ResourceExt, api::PostParams, runtime::watcher};
use paddock_api::names::annotation;
use paddock_core::{job::FinishedJob, pod::RunnerPod};
use paddock_protocol::JobResult;
use paddock_providers::{Config, Providers, Quotas};
use paddock_runtime::{Error, Events, KeyedMutex, Live, watch::WatchScope};
use serde_json::{Value, json};
use testbed::{
    control::{SlackFault, SlackOrder},
    in_process::ORIGIN,
};
use tokio::time::{sleep, timeout};

use super::{
    outbox::Outbox,
    recorder::Recorder,
    rerun::RerunNotifier,
    sinks::{EventSink, MetricsSink},
    slack::{SlackClient, SlackNotifier},
    webhook::WebhookNotifier,
};
use crate::{
    fixtures::finished_job,
    in_process::{World, clock, live_pool, secret},
    state::{Cache, Change, Pool, SlackTokens},
};

const NOTIFYING: &str = "rerunInterrupted: true, notifications: {slack: {channel: '#ci'}, webhook: {name: audit}}";

struct Controller {
    world: World,
    pool: Pool,
    cache: Arc<Cache>,
    outbox: Arc<Outbox>,
    recorder: Recorder,
}

impl Controller {
    async fn new(fields: &str, rules: &str) -> Self {
        let (world, cache) = (World::start().await, Cache::new());
        let channels = if rules.contains("slackChannelRule") { "" } else { "slackChannelRule: '.*', " };
        world.set_policy(&format!(
            "webhooks: [{{name: audit, url: '{ORIGIN}/hooks/audit', secretName: audit}}], {channels}{rules}"
        ));
        world.store("home", "audit", secret([("secret", "s")])).await;
        cache.put_pool(live_pool(fields));
        let (client, http, policy) = (world.testbed.kubernetes(), world.http(), world.policy.clone());
        let tokens = Live::new(Arc::new(SlackTokens::read(&secret([("bot-token", "xoxb-testbed")]))).into());
        let slack = SlackClient::new(&format!("{ORIGIN}/slack/api").parse().unwrap(), http.clone(), tokens);
        let events = Events { client: client.clone(), instance: "leader".into(), clock: clock() };
        let secrets = Api::namespaced(client.clone(), "home");
        let outbox = Outbox::new(Api::namespaced(client.clone(), "home"), cache.clone(), events.clone())
            .with(SlackNotifier { client: slack, policy: policy.clone(), locks: KeyedMutex::default() })
            .with(WebhookNotifier {
                http: http.clone(),
                policy: policy.clone(),
                secrets,
                locks: KeyedMutex::default(),
            });
        let (quotas, namespace, replica) = (Quotas::new(clock(), || {}), "home".into(), "leader".into());
        let providers =
            Providers::new(Config { client, http, quotas, policy, namespace, replica, cluster: None, clock: clock() });
        let outbox = Arc::new(outbox.with(RerunNotifier::new(providers, &clock())));
        let recorder = Recorder(vec![outbox.clone(), Arc::new(EventSink(events)), Arc::new(MetricsSink)]);
        Self { pool: cache.pools().remove(0), world, cache, outbox, recorder }
    }

    /// `marked` is the result of the write that marks the pod as recorded.
    async fn record(&self, job: &FinishedJob, marked: Result<bool, Error>) {
        let expected = marked.is_ok();
        assert_eq!(self.recorder.record(&self.pool, job, async { marked }).await.is_ok(), expected);
    }

    /// Lists the outbox as the watch would, and then runs it as the leader for `seconds`.
    async fn lead_for(&self, seconds: u64) {
        let mut handle = self.outbox.index.clone().handler(WatchScope::Cluster, drop);
        handle(watcher::Event::Init);
        self.entries().into_iter().for_each(|map| handle(watcher::Event::InitApply(map)));
        handle(watcher::Event::InitDone);
        timeout(Duration::from_secs(seconds), self.outbox.clone().run()).await.unwrap_err();
    }

    fn entries(&self) -> Vec<ConfigMap> {
        self.world.testbed.objects("configmaps")
    }

    fn notes(&self, reason: &str) -> Vec<String> {
        let mut events = self.world.testbed.objects::<Event>("events");
        events.sort_by_key(|event| event.event_time.clone());
        events
            .into_iter()
            .filter(|event| event.reason.as_deref() == Some(reason))
            .filter_map(|event| event.note)
            .collect()
    }

    fn channels(&self) -> Vec<String> {
        self.world.testbed.state().slack.into_iter().map(|message| message.channel).collect()
    }

    async fn set_slack_fault(&self, fault: Option<SlackFault>) {
        self.world.testbed.order_slack(SlackOrder::Misbehave { towards: "ci".into(), fault }).await;
    }
}

fn job(result: JobResult) -> FinishedJob {
    FinishedJob { result, finished_at: testbed::now(), ..finished_job() }
}

#[tokio::test(start_paused = true)]
async fn an_entry_has_a_key_for_each_notifier_that_the_pool_asks_for() {
    use JobResult::{Cancelled, Failure, Interrupted, Success, Unknown};
    for (fields, result, expected) in [
        (NOTIFYING, Interrupted, "outcome rerun slack webhook"),
        (NOTIFYING, Failure, "outcome slack webhook"),
        (NOTIFYING, Success, ""),
        (NOTIFYING, Cancelled, ""),
        (NOTIFYING, Unknown, ""),
        ("rerunInterrupted: true", Failure, ""),
        ("notifications: {results: [success], slack: {}}", Success, "outcome slack"),
        ("notifications: {results: [success], slack: {}}", Interrupted, ""),
    ] {
        let controller = Controller::new(fields, "").await;
        controller.record(&job(result), Ok(true)).await;
        let keys: Vec<_> = controller.entries().into_iter().flat_map(|map| map.data.unwrap().into_keys()).collect();
        assert_eq!(keys.join(" "), expected, "{fields} {result:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_goes_to_another_pod_is_not_announced() {
    let controller = Controller::new(NOTIFYING, "").await;
    controller.record(&FinishedJob { goes_on_elsewhere: true, ..job(JobResult::Interrupted) }, Ok(true)).await;
    assert_eq!((controller.entries().len(), controller.notes("JobInterrupted").len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn github_is_asked_whether_to_rerun_a_job_whose_result_died_with_its_node() {
    let controller = Controller::new(NOTIFYING, "").await;
    controller.record(&FinishedJob { cause: Some("its node".into()), ..job(JobResult::Unknown) }, Ok(true)).await;
    assert_eq!(Vec::from_iter(controller.entries().remove(0).data.unwrap().into_keys()), ["outcome", "rerun"]);
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_mark_keeps_failing_is_announced_once() {
    let controller = Controller::new(NOTIFYING, "").await;
    let mut pod = Pod { metadata: controller.pool.child("build-abc"), ..Pod::default() };
    pod.metadata.uid = Some("uid".into());
    controller.cache.pods.add_created(&pod);
    let leading = controller.lead_for(60);
    let job = job(JobResult::Failure);
    controller.record(&job, Err(Error::not_ready("refused"))).await;
    let recording = async {
        for _ in 0..3 {
            sleep(Duration::from_secs(10)).await;
            assert_eq!(controller.entries().len(), 1, "the entry must stay while the pod has no mark");
            controller.record(&job, Err(Error::not_ready("refused"))).await;
        }
        pod.annotations_mut().insert(annotation::RECORDED.into(), "true".into());
        controller.cache.pods.refresh(&pod);
        controller.cache.bus.publish(Change::Pod(controller.pool.key(), Arc::new(RunnerPod::of(&pod))));
    };
    // The pod is not held, so it is deleted once it is marked as recorded.
    let _ = tokio::join!(leading, recording);
    let state = controller.world.testbed.state();
    assert_eq!((state.slack.len(), state.notifications.len(), controller.notes("JobFailed").len()), (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_message_outlasts_an_outage_and_a_change_of_leader() {
    let controller = Controller::new(NOTIFYING, "").await;
    controller.record(&job(JobResult::Failure), Ok(true)).await;
    for fault in [SlackFault::Outage, SlackFault::InternalError, SlackFault::RateLimit] {
        controller.set_slack_fault(Some(fault)).await;
        controller.lead_for(600).await;
    }
    let refusals = &controller.world.testbed.state().slack_refusals["ci"];
    assert!(refusals.len() < 3 * 30, "{refusals:?}");
    assert!(
        refusals.windows(2).rev().take(15).all(|pair| (pair[1] - pair[0]).num_milliseconds() >= 1990),
        "{refusals:?}"
    );
    controller.set_slack_fault(None).await;
    controller.lead_for(60).await;
    assert_eq!((controller.channels(), controller.world.testbed.state().notifications.len()), (vec!["ci".into()], 1));
    assert!(controller.entries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_message_is_given_up_after_a_day() {
    let controller = Controller::new("notifications: {slack: {channel: ci}}", "").await;
    controller.set_slack_fault(Some(SlackFault::Outage)).await;
    let finished_at = testbed::now() - Duration::from_mins(24 * 60 - 10);
    controller.record(&FinishedJob { finished_at, ..job(JobResult::Failure) }, Ok(true)).await;
    controller.lead_for(12 * 60).await;
    let notes = controller.notes("NotificationFailed");
    assert!(
        matches!(&notes[..], [first, last] if first.contains("keeps trying") && last.contains("after a day")),
        "{notes:?}"
    );
    assert!(controller.entries().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_the_policy_does_not_allow_gets_nothing() {
    for (chosen, expected, warnings) in [("#team-a", "team-a", 0), ("general", "ci", 1)] {
        let controller =
            Controller::new("notifications: {slack: {channel: ci}}", "slackChannelRule: 'ci|team-.*'").await;
        controller
            .record(&FinishedJob { slack_channel: Some(chosen.into()), ..job(JobResult::Failure) }, Ok(true))
            .await;
        controller.lead_for(60).await;
        assert_eq!(
            (controller.channels(), controller.notes("NotificationFailed").len()),
            (vec![expected.into()], warnings)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_denied_pool_has_no_job_rerun() {
    let controller = Controller::new("rerunInterrupted: true", "organizationRule: other").await;
    controller.record(&job(JobResult::Interrupted), Ok(true)).await;
    controller.lead_for(60).await;
    assert!(controller.notes("RerunFailed").concat().contains("the policy denies the pool"));
    assert!(controller.world.statuses("").is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_entry_of_the_last_release_is_delivered() {
    let controller = Controller::new(NOTIFYING, "").await;
    let data = json!({
        "outcome": finished_job::<Value>().to_string(),
        "slack": r#"{"unsent":{"jobChannel":"mine","poolChannel":"ci"}}"#,
        "webhook": r#""audit""#,
    });
    let map: ConfigMap =
        serde_json::from_value(json!({"metadata": {"name": "paddock-errand-1"}, "data": data})).unwrap();
    Api::namespaced(controller.world.testbed.kubernetes(), "home").create(&PostParams::default(), &map).await.unwrap();
    controller.lead_for(60).await;
    assert_eq!((controller.channels(), controller.world.testbed.state().notifications.len()), (vec!["mine".into()], 1));
}
