//! The `notifications` field, and its checks.

use paddock_protocol::{JobResult, is_slack_channel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::Review;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Notifications {
    /// The job results to send notifications for. Defaults to `[failure, interrupted]`.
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
