//! Keeps the ReplicaSet at work. It stops in two ways:
//!
//! - After a refusal it backs off, for up to 16 minutes.
//! - It may delete a pod that it chose just before we detached it. It then does nothing at all
//!   until it sees *its own* pod go, or for five minutes, and does not wake by itself after them.

use std::{collections::HashSet, sync::Arc};

use chrono::TimeDelta;

use super::Action;
use crate::{
    api::Time,
    pool::{Owner, RunnerPod, Stage, observe::Snapshot},
};

/// Every job leaves the Deployment short for a moment.
const TIME_TO_REFILL: TimeDelta = TimeDelta::seconds(15);
/// The same, when jobs may be waiting for that pod.
const TIME_TO_REFILL_THE_LAST: TimeDelta = TimeDelta::seconds(3);
const BETWEEN_NUDGES: TimeDelta = TimeDelta::minutes(1);
const BETWEEN_REFUSALS: TimeDelta = TimeDelta::seconds(10);

#[derive(Default)]
pub struct Refill {
    /// To write on the Deployment. Any change of it wakes the ReplicaSet.
    pub nudge: i64,
    /// For a wait that no hand-back has ended, since the pod was gone too soon.
    pub last_resort: Option<Action>,
    pub wake_at: Option<Time>,
}

/// Lets the ReplicaSet see its pod go, while there is still a pod to show it.
pub fn hand_backs(snapshot: &Snapshot) -> Vec<Action> {
    let awaited = |pod: &&Arc<RunnerPod>| {
        pod.is_terminating() && pod.stage() == Stage::Busy && pod.owner == Owner::Pool && pod.taken_from.is_some()
    };
    snapshot.pods.iter().filter(awaited).cloned().map(Action::HandBack).collect()
}

pub fn decide(snapshot: &Snapshot, now: Time) -> Refill {
    let Some(live) = snapshot.deployment.ours() else { return Refill::default() };
    let mark = |period: TimeDelta| now.timestamp() / period.num_seconds();
    if live.refusal.is_some() {
        return Refill { nudge: mark(BETWEEN_REFUSALS), last_resort: None, wake_at: Some(now + BETWEEN_REFUSALS) };
    }
    let (attached, wanted) = (attached(snapshot), live.shape.replicas as usize);
    if attached == wanted || live.is_unread {
        return Refill { nudge: live.shape.nudge, ..Refill::default() };
    }

    let since = last_move(snapshot).max(live.unavailable_since);
    let nudge =
        if attached < wanted && since + TIME_TO_REFILL <= now { mark(BETWEEN_NUDGES) } else { live.shape.nudge };
    let is_dry = attached < wanted && !snapshot.pods.iter().any(|pod| pod.is_warm());
    let look_at = since + if is_dry { TIME_TO_REFILL_THE_LAST } else { TIME_TO_REFILL };
    let is_leaving = |pod: &Arc<RunnerPod>| pod.warm_label && pod.is_terminating() && pod.stage() != Stage::Busy;
    let is_shrinking = attached > wanted && snapshot.pods.iter().any(is_leaving);
    Refill {
        nudge,
        last_resort: (look_at <= now && !is_shrinking).then_some(Action::ReplaceStuckReplicaSets),
        // A ReplicaSet that was slow may yet turn out to be stuck. Each pause is twice the last.
        wake_at: Some(if now < look_at { look_at } else { now + (now - since).min(BETWEEN_NUDGES) }),
    }
}

/// The warm pods that a replaced ReplicaSet has left to its successor. They are waited for only
/// while the Deployment is short, so one that is never adopted goes when its place is filled.
pub fn orphans(snapshot: &Snapshot) -> HashSet<&str> {
    let live = snapshot.deployment.ours().filter(|live| attached(snapshot) < live.shape.replicas as usize);
    let Some(template) = live.and_then(|live| live.template.as_ref()) else { return HashSet::new() };
    let is_orphan = |pod: &&Arc<RunnerPod>| {
        let could_serve = matches!(pod.stage(), Stage::Starting | Stage::Idle) && !pod.is_terminating();
        pod.warm_label && pod.owner == Owner::Nobody && pod.revision == template.revision && could_serve
    };
    snapshot.pods.iter().filter(is_orphan).map(|pod| pod.uid.as_str()).collect()
}

fn attached(snapshot: &Snapshot) -> usize {
    snapshot.pods.iter().filter(|pod| pod.is_attached()).count()
}

/// When a pod last joined the Deployment, or gave it cause to make another.
fn last_move(snapshot: &Snapshot) -> Time {
    let moves = |pod: &RunnerPod| [Some(pod.created_at), pod.busy_since, pod.finished_at.filter(|_| pod.warm_label)];
    snapshot.pods.iter().chain(&snapshot.departed).flat_map(|pod| moves(pod)).flatten().max().unwrap_or_default()
}
