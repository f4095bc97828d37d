//! Posts a job's message once, and keeps it up to date for as long as the job's pod is held.

use std::sync::Arc;

use paddock_api::{Reason, RunnerPoolSpec, Time, policy::PolicyInForce};
use paddock_core::job::FinishedJob;
use paddock_runtime::{Error, KeyedMutex, Live};
use serde::{Deserialize, Serialize};

use super::{
    api::{Method, SlackClient},
    message::{self, PodState},
};
use crate::jobs::follow_up::{FollowUp, HoldState, Notifier};

pub struct SlackNotifier {
    pub client: Arc<SlackClient>,
    pub policy: Live<PolicyInForce>,
    /// One lock for each channel keeps its messages in order. During an outage only the first message is retried.
    pub locks: KeyedMutex,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum SlackState {
    Unsent { job_channel: Option<String>, pool_channel: Option<String> },
    Posted(Posted),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    channel: String,
    ts: String,
    /// The end of the hold, as the message shows it.
    held_until: Option<Time>,
}

impl Notifier for SlackNotifier {
    const KEY: &str = "slack";
    type State = SlackState;

    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<SlackState> {
        let slack = spec.notifications.as_ref().filter(|wanted| wanted.applies_to(job.result))?.slack.as_ref()?;
        Some(SlackState::Unsent { job_channel: job.slack_channel.clone(), pool_channel: slack.channel.clone() })
    }

    async fn deliver(&self, follow_up: &FollowUp, state: SlackState) {
        let sent = match state {
            SlackState::Posted(posted) => {
                Some((posted.held_until.map_or(HoldState::Undecided, |until| HoldState::Held { until }), posted))
            }
            SlackState::Unsent { job_channel, pool_channel } => {
                follow_up.decided_hold_state().await;
                let mut sent = None;
                for channel in job_channel.iter().chain(&pool_channel) {
                    sent = if sent.is_none() { self.post(follow_up, Some(channel)).await } else { sent };
                }
                // A pool that was set up before the policy gave it channels must not lose its messages.
                let is_denied = |it: &String| {
                    self.allowed_channel(&follow_up.job.namespace, Some(it))
                        .is_err_and(|it| it.reason == Reason::PolicyDenied)
                };
                match sent {
                    None if pool_channel.as_ref().is_none_or(is_denied) => self.post(follow_up, None).await,
                    sent => sent,
                }
            }
        };
        let Some((mut shown, mut posted)) = sent else { return };
        while shown != HoldState::Gone {
            posted.held_until = shown.held_until();
            follow_up.save(Some(&SlackState::Posted(posted.clone()))).await;
            if follow_up.hold_state_other_than(shown).await == HoldState::Gone && shown == HoldState::Undecided {
                return;
            }
            let Some(updated) = self.update(follow_up, &posted).await else { return };
            shown = updated;
        }
    }
}

impl SlackNotifier {
    /// Posts to `channel`, or else to the default channel. Returns the state of the hold that the message shows.
    async fn post(&self, follow_up: &FollowUp, channel: Option<&str>) -> Option<(HoldState, Posted)> {
        let _guard = self.locks.lock(channel.unwrap_or_default()).await;
        let attempt = || async {
            let hold = follow_up.hold_state();
            let mut body = message::render(&follow_up.job, PodState::of(hold, false));
            body["channel"] = self.allowed_channel(&follow_up.job.namespace, channel)?.into();
            Ok((hold, self.client.call(Method::PostMessage, &body).await?))
        };
        follow_up.retry(Reason::NotificationFailed, "was not posted to Slack", attempt).await
    }

    fn allowed_channel(&self, namespace: &str, chosen: Option<&str>) -> Result<String, Error> {
        let usual = self.client.with_tokens(|tokens| Some(tokens.channel.clone()))?;
        let unnamed = || Error::new(Reason::InvalidSpec, "no channel is named; set spec.notifications.slack.channel");
        let Some(chosen) = chosen.filter(|chosen| Some(*chosen) != usual.as_deref()) else {
            return usual.ok_or_else(unnamed);
        };
        let in_force = self.policy.load();
        let policy = in_force
            .policy
            .as_ref()
            .ok_or_else(|| Error::new(Reason::PolicyUnavailable, "there is no valid policy"))?;
        policy.slack_channel(namespace, chosen).map_err(|fault| Error::new(Reason::PolicyDenied, fault.message))?;
        Ok(chosen.into())
    }

    async fn update(&self, follow_up: &FollowUp, posted: &Posted) -> Option<HoldState> {
        let attempt = || async {
            let hold = follow_up.hold_state();
            let mut body = message::render(&follow_up.job, PodState::of(hold, true));
            (body["channel"], body["ts"]) = (posted.channel.as_str().into(), posted.ts.as_str().into());
            self.client.call::<serde::de::IgnoredAny>(Method::Update, &body).await.map(|_| hold)
        };
        follow_up.retry(Reason::NotificationFailed, "has not had its Slack message updated", attempt).await
    }
}
