//! Handles the Extend and Release buttons. A press only annotates the pod; the message changes when the hold does.

use paddock_api::{go_text, policy::PolicyInForce};
use paddock_core::hold::{Granted, Request};
use paddock_runtime::Error;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{
    api::{Method, SlackClient},
    message::{Button, local_time},
};
use crate::{
    pod_writer::{PodWriter, request_hold},
    state::Cache,
};

/// The part of a `block_actions` payload that Paddock reads.
#[derive(Deserialize)]
pub struct Press {
    user: Named,
    channel: Named,
    actions: [Pressed; 1],
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

#[derive(Deserialize)]
struct Pressed {
    action_id: Button,
    value: String,
}

pub async fn answer(
    Press { user, channel, actions: [pressed] }: Press,
    slack: &SlackClient,
    cache: &Cache,
    pods: &PodWriter,
    policy: &PolicyInForce,
) {
    let text = match apply_press(&pressed, &user, cache, pods, policy).await {
        Ok(Some(text)) => text,
        Ok(None) => "Sorry, that pod is gone already. Re-run the job to get another.".into(),
        Err(error) => {
            warn!("a Slack button cannot be obeyed: {}", Error::from(error));
            "Sorry, the cluster did not take that. Please try again in a moment.".into()
        }
    };
    let body = json!({"channel": channel.id, "user": user.id, "text": text});
    if let Err(error) = slack.call::<Value>(Method::PostEphemeral, &body).await {
        warn!("a Slack button cannot be answered: {error}");
    }
}

async fn apply_press(
    pressed: &Pressed,
    user: &Named,
    cache: &Cache,
    pods: &PodWriter,
    policy: &PolicyInForce,
) -> kube::Result<Option<String>> {
    let Some((key, pod)) = cache.pods.get(&pressed.value).filter(|(_, pod)| pod.is_held()) else { return Ok(None) };
    let Some(hold) = cache.pool(&key).and_then(|pool| pool.spec.hold.clone()) else { return Ok(None) };
    if !policy.policy.as_ref().is_some_and(|policy| policy.allows_slack_user(&key.namespace, &user.id)) {
        return Ok(Some("Sorry, the policy's slackUserRule does not let you press these buttons.".into()));
    }
    let request = match pressed.action_id {
        Button::Extend => Request::Extend,
        Button::Release => Request::Release,
    };
    let granted = request_hold(&pods.client, &pod, request, &hold, pods.clock.now()).await?;
    info!(pool = %key, pod = pod.name, user = user.id, ?request, "a Slack button was pressed");
    Ok(granted.map(|Granted { until, at_max, .. }| {
        match until.filter(|_| request == Request::Extend).map(local_time) {
            None => "The pod is released.".into(),
            Some(end) if at_max => {
                format!("The pod is held until {end}, which is the pool's limit of {}.", go_text(hold.max()))
            }
            Some(end) => format!("The pod is held until {end}."),
        }
    }))
}
