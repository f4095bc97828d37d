//! Any job can send the gateway any body.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use paddock_api::Time;
use paddock_core::{containers, job::FinishedJob, notice::Notice, pod::RunnerPod, records::Totals};
use paddock_protocol::{Call, ContainerCall, MAX_REPORT_BYTES, Report, cache::Action};
use serde_json::{from_slice, json};

use super::reports::patch;
use crate::{fixtures::pool_from_yaml, metrics::PoolMetrics};

fn is_label_value(text: &str) -> bool {
    let ends = text.chars().take(1).chain(text.chars().last());
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && ends.into_iter().all(|c| c.is_ascii_alphanumeric())
}

/// The report goes onto a pod, is read back, and becomes the job's record.
fn check_report(Call { body, .. }: Call<Report>) {
    let (report, now) = (body.bounded(), Time::from_timestamp(1_800_000_000, 0).unwrap());
    assert!(json!(report).to_string().len() <= MAX_REPORT_BYTES);
    let pod: Pod = serde_json::from_value(patch(&Report::default(), &report, false, now)).unwrap();
    assert!(pod.metadata.labels.iter().flatten().all(|(_, value)| is_label_value(value)), "{pod:?}");
    let pod = RunnerPod::of(&pod);
    assert_eq!(pod.report, report);
    if let Some(job) = FinishedJob::of(&pool_from_yaml("organization: acme"), &pod, Duration::ZERO, now) {
        let (Notice::Normal(event) | Notice::Warning(event)) = job.notice();
        assert!(!event.message.contains(char::is_control), "{event:?}");
        serde_json::from_value::<FinishedJob>(json!(job)).unwrap();
        serde_json::from_value::<Totals>(json!(Totals::of(&job))).unwrap();
        let mut metrics = PoolMetrics::default();
        (0..2).for_each(|_| metrics.count_job(&job));
    }
}

fn check_container_call(Call { body, .. }: Call<ContainerCall>) {
    let pod =
        serde_json::from_value(json!({"spec": {"containers": [{"name": paddock_protocol::Slot::JOB_CONTAINER}]}}))
            .unwrap();
    if let ContainerCall::Start(start) = body {
        assert!(!start.image.to_string().contains(char::is_whitespace));
        containers::write(&pod, &start).unwrap();
    }
}

fn check_action(Call { body, .. }: Call<Action>) {
    let url: url::Url =
        format!("https://github.com/{}/{}/{}", body.owner, body.repository, body.git_ref).parse().unwrap();
    assert_eq!(url.path(), format!("/{body}").replace('@', "/"));
}

#[test]
fn fuzz_gateway_bodies() {
    fuzz::each_input("gateway_bodies", |bytes| {
        let [report, container, action] = [
            from_slice(bytes).map(check_report),
            from_slice(bytes).map(check_container_call),
            from_slice(bytes).map(check_action),
        ];
        report.or(container).or(action).is_ok()
    });
}
