//! A job's Slack message: posted once, and kept true for as long as its pod is held.

mod api;
mod buttons;
mod message;
pub mod socket;

pub use self::api::{Client, Tokens};
use self::api::{Error, Method};
use super::{
    errand::{Part, Posted, SlackPart, text},
    outbox::Progress,
    outcome::{Fate, Outcome},
    patience::{Failure, persevere},
};
use crate::{api::Reason, runtime::Context};

pub(super) async fn tell(outcome: &Outcome, part: SlackPart, progress: &Progress<'_>, context: &Context) {
    let (mut posted, mut shown) = match part {
        SlackPart::Posted(posted) => {
            let shown = posted.held_until.map_or(Fate::Undecided, |until| Fate::Held { until });
            (posted, shown)
        }
        SlackPart::Unsent { job_channel, pool_channel } => {
            outcome.decided_fate(context).await;
            let mut sent = None;
            for channel in job_channel.map(Some).into_iter().chain([pool_channel]) {
                if sent.is_none() {
                    sent = post(outcome, channel.as_deref(), context).await;
                }
            }
            let Some(sent) = sent else { return };
            sent
        }
    };
    while shown != Fate::Gone {
        posted.held_until = if let Fate::Held { until } = shown { Some(until) } else { None };
        progress.save(Part::Slack, Some(text(&SlackPart::Posted(posted.clone())))).await;
        if outcome.fate_other_than(shown, context).await == Fate::Gone && shown == Fate::Undecided {
            return;
        }
        let Some(updated) = update(outcome, &posted, context).await else { return };
        shown = updated;
    }
}

/// To `channel`, or else to the installation's. Returns the fate that the message shows.
async fn post(outcome: &Outcome, channel: Option<&str>, context: &Context) -> Option<(Posted, Fate)> {
    let _turn = context.couriers.channels.turn(channel.unwrap_or_default()).await;
    let attempt = || async {
        let slack = &context.couriers.slack;
        let channel = channel.map(str::to_owned).or(slack.tokens().map_err(Error::explain)?.channel.clone());
        let channel = channel
            .ok_or_else(|| Failure::Final("no channel is named; set spec.notifications.slack.channel".into()))?;
        let fate = outcome.fate(context);
        let mut body = message::render(outcome, message::Pod::of(fate, false));
        body["channel"] = channel.as_str().into();
        let posted = slack.call(Method::PostMessage, &body).await;
        Ok((posted.map_err(|error| error.explain_for(&channel))?, fate))
    };
    persevere(outcome, (Reason::NotificationFailed, "was not posted to Slack"), context, attempt).await
}

async fn update(outcome: &Outcome, posted: &Posted, context: &Context) -> Option<Fate> {
    let attempt = || async {
        let fate = outcome.fate(context);
        let mut body = message::render(outcome, message::Pod::of(fate, true));
        (body["channel"], body["ts"]) = (posted.channel.as_str().into(), posted.ts.as_str().into());
        let updated = context.couriers.slack.call::<serde::de::IgnoredAny>(Method::Update, &body).await;
        updated.map(|_| fate).map_err(|error| error.explain_for(&posted.channel))
    };
    persevere(outcome, (Reason::NotificationFailed, "has not had its Slack message updated"), context, attempt).await
}
