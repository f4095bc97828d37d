//! Which pods go. A busy one never does.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Action, goal::Goal, setbacks};
use crate::{
    api::{Setback, Time},
    pool::{RunnerPod, Stage, observe::Snapshot},
};

/// [`Action::Discard`] or [`Action::Retire`].
pub type Manner = fn(Arc<RunnerPod>) -> Action;

pub fn choose<'a>(
    snapshot: &'a Snapshot,
    goal: &Goal,
    setbacks: &[Setback],
    now: Time,
) -> Vec<(&'a Arc<RunnerPod>, Manner)> {
    let present = || snapshot.pods.iter().filter(|pod| !pod.is_terminating());
    let released = |pod: &RunnerPod| match setbacks.iter().find(|setback| setback.revision == pod.revision) {
        // An old ReplicaSet would only make another, with no backoff. The rollout removes this one.
        None => !(is_parked(pod) && goal.deploy.is_some_and(|template| template.revision != pod.revision)),
        // The pod is the evidence, so it stays until its round is stored.
        Some(setback) if snapshot.stored().setback(&pod.revision) != Some(setback) => false,
        Some(setback) => setback.retry_at <= now || goal.is_trial(pod) && goal.crowded,
    };
    let manner = |pod: &RunnerPod| -> Option<Manner> {
        match pod.stage() {
            Stage::Busy => None,
            Stage::Done => goal.hold_of(pod).is_none().then_some(Action::Discard),
            Stage::Failed => released(pod).then_some(Action::Discard),
            _ if pod.is_attached() => None,
            _ if goal.is_trial(pod) => {
                (setbacks::failure(pod, goal, now).is_some() && released(pod)).then_some(Action::Retire)
            }
            _ => Some(Action::Retire),
        }
    };
    let mut chosen: Vec<_> = present().filter_map(|pod| Some((pod, manner(pod)?))).collect();

    // One old pod at a time, and only from a whole pool: if replacements fail, the rest keep serving.
    let listening =
        present().filter(|pod| pod.is_attached() && matches!(pod.stage(), Stage::Idle | Stage::Busy)).count();
    if snapshot.deployment.ours().is_some_and(|live| listening >= live.shape.replicas as usize) {
        let due = present().filter_map(|pod| Some((recycle_at(snapshot, pod).filter(|at| *at <= now)?, pod)));
        chosen.extend(due.min_by_key(|(at, _)| *at).map(|(_, pod)| (pod, Action::Retire as Manner)));
    }
    chosen
}

fn is_parked(pod: &RunnerPod) -> bool {
    pod.is_attached() && !pod.container.has_ended()
}

/// When an idle pod reaches `recreateDeadline`, less up to a tenth of it that its UID decides.
pub fn recycle_at(snapshot: &Snapshot, pod: &RunnerPod) -> Option<Time> {
    let deadline = TimeDelta::from_std(snapshot.pool.spec.recreate_deadline()).ok()?;
    let thousandths = pod.uid.bytes().fold(0, |sum, byte| (sum * 31 + i32::from(byte)) % 100);
    (pod.is_attached() && pod.stage() == Stage::Idle).then(|| pod.created_at + deadline - deadline / 1000 * thousandths)
}
