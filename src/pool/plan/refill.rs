//! Keeps the ReplicaSet making pods. It stops in two ways:
//!
//! - After a refusal it backs off, for up to 16 minutes.
//! - It may delete a pod that it chose just before we detached it. It then does nothing at all
//!   until it sees *its own* pod go, or for five minutes, and does not wake by itself after them.

use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta};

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

pub struct Refill {
    /// To write on the Deployment. Any change of it wakes the ReplicaSet.
    pub nudged_at: Time,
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

/// `replicas` is what the Deployment is about to ask for.
pub fn decide(snapshot: &Snapshot, replicas: u32, now: Time) -> Refill {
    let (live, this_second) = (snapshot.deployment.ours(), now.trunc_subsecs(0));
    let unresized = live.filter(|live| live.shape.replicas == replicas);
    let nudged_at = unresized.map_or(this_second, |live| live.shape.nudged_at.min(this_second));

    let is_refused = live.is_some_and(|live| live.refusal.is_some());
    if !is_refused && snapshot.pods.iter().filter(|pod| pod.is_attached()).count() >= replicas as usize {
        return Refill { nudged_at, last_resort: None, wake_at: None };
    }

    let last_move = last_move(snapshot);
    let next_after = |nudged_at: Time| match is_refused {
        true => nudged_at + BETWEEN_REFUSALS,
        false => (nudged_at + BETWEEN_NUDGES).max(last_move + TIME_TO_REFILL),
    };
    let nudged_at = if next_after(nudged_at) <= now { this_second } else { nudged_at };

    // Only a pool with no warm pod has nothing to lose by a new ReplicaSet.
    let is_dry = !is_refused && !snapshot.pods.iter().any(|pod| pod.is_warm());
    let give_up_at = is_dry.then(|| nudged_at.max(last_move) + TIME_TO_REFILL_THE_LAST);
    Refill {
        nudged_at,
        last_resort: give_up_at.filter(|at| *at <= now).map(|_| Action::ReplaceStuckReplicaSets),
        wake_at: give_up_at.filter(|at| *at > now).or(Some(next_after(nudged_at))),
    }
}

/// When a pod last joined the Deployment, or gave it cause to make another.
fn last_move(snapshot: &Snapshot) -> Time {
    let moves = |pod: &RunnerPod| [Some(pod.created_at), pod.busy_since, pod.finished_at.filter(|_| pod.warm_label)];
    snapshot.pods.iter().chain(&snapshot.departed).flat_map(|pod| moves(pod)).flatten().max().unwrap_or_default()
}
