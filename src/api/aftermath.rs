//! What happens once a job has ended: the fields `hold` and `notifications`, and their checks.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GoDuration, Lenient, duration::duration_or, validate::Review};
use crate::protocol::{JobResult, is_slack_channel};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// How long after its job a pod is kept, and how much each extension adds. Defaults to `20m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Lenient<GoDuration>>,

    /// The longest that a pod is kept after its job, whoever asks. Defaults to `6h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Lenient<GoDuration>>,

    /// The most pods that are held at once. Past it, the oldest hold ends. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub max_pods: Option<u32>,

    /// The results after which a pod is held. Defaults to `[failure]`. With `[]`, only pods that are asked for are held.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 5))]
    pub results: Option<Vec<JobResult>>,
}

impl Hold {
    pub fn duration(&self) -> Duration {
        duration_or(&self.duration, Duration::from_mins(20)).min(self.max())
    }

    pub fn max(&self) -> Duration {
        duration_or(&self.max, Duration::from_hours(6))
    }

    pub fn max_pods(&self) -> usize {
        self.max_pods.unwrap_or(3) as usize
    }

    pub fn applies_to(&self, result: JobResult) -> bool {
        self.results.as_deref().unwrap_or(&[JobResult::Failure]).contains(&result)
    }

    pub(super) fn check(&self, review: &mut Review) {
        let mut length = |field, value| {
            let length = review.read(field, value).map(GoDuration::length);
            if length.is_some_and(|length| length < Duration::from_secs(1)) {
                review.refuse(field, "must be at least 1s; to hold no pod, remove spec.hold");
            }
            length
        };
        let (duration, _) = (length("spec.hold.duration", &self.duration), length("spec.hold.max", &self.max));
        if duration.is_some_and(|duration| duration > self.max()) {
            review.refuse("spec.hold.duration", "is longer than spec.hold.max, which defaults to 6h; raise that too");
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notifications {
    /// The results to tell of. Defaults to `[failure, interrupted]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 5))]
    pub results: Option<Vec<JobResult>>,

    /// `{}` posts to Slack, with the installation's app.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slack: Option<SlackTarget>,

    /// Sends a signed JSON document to one of the policy's `webhooks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<WebhookTarget>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SlackTarget {
    /// A channel's name, such as `#ci`, or its id. Defaults to the installation's. A job may choose another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 81))]
    pub channel: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct WebhookTarget {
    /// The name of an entry in the policy's `webhooks`.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
}

impl Notifications {
    pub fn applies_to(&self, result: JobResult) -> bool {
        self.results.as_deref().unwrap_or(&[JobResult::Failure, JobResult::Interrupted]).contains(&result)
    }

    pub(super) fn check(&self, review: &mut Review) {
        if self.slack.as_ref().and_then(|slack| slack.channel.as_deref()).is_some_and(|name| !is_slack_channel(name)) {
            review
                .refuse("spec.notifications.slack.channel", "is not a channel; write its name, as in '#ci', or its id");
        }
        if self.slack.is_none() && self.webhook.is_none() {
            review.warn("spec.notifications", "goes nowhere; add slack: {} or a webhook");
        }
    }
}
