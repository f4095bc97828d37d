//! Which pods go, and how. A pod is deleted only once no job can reach it.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Action, goal::Goal, setbacks};
use crate::{
    api::{Setback, Time},
    pool::{RunnerPod, Stage, observe::Snapshot},
};

/// The next step in removing `pod`. A busy pod has none, and nor has one that waits for GitHub.
pub fn step(pod: &Arc<RunnerPod>) -> Option<Action> {
    match pod.stage() {
        _ if pod.is_terminating() => None,
        Stage::Done | Stage::Failed => Some(Action::Discard(pod.clone())),
        Stage::Starting if !pod.is_registered() => Some(Action::Cancel(pod.clone())),
        Stage::Starting | Stage::Idle => (!pod.is_retiring()).then(|| Action::Retire(pod.clone())),
        Stage::Busy => None,
    }
}

/// The pods that have ended or failed, and that nothing keeps.
pub fn spent<'a>(
    snapshot: &'a Snapshot,
    goal: &Goal,
    setbacks: &[Setback],
    now: Time,
) -> impl Iterator<Item = &'a Arc<RunnerPod>> {
    let released = move |pod: &RunnerPod| match setbacks.iter().find(|setback| setback.revision == pod.revision) {
        // A ReplicaSet with an old template would only make another, with no backoff.
        None => !pod.is_attached() || goal.is_current(pod),
        // The pod is the evidence, so it stays until its round is stored.
        Some(setback) if snapshot.stored().setback(&pod.revision) != Some(setback) => false,
        Some(setback) => setback.retry_at <= now || goal.is_trial(pod) && goal.crowded,
    };
    snapshot.pods.iter().filter(move |pod| match pod.stage() {
        Stage::Done => goal.hold_of(pod).is_none(),
        Stage::Failed => released(pod),
        Stage::Starting if goal.is_trial(pod) => {
            setbacks::failure(pod, goal, now).is_some() && released(pod) || goal.trial_yields
        }
        Stage::Starting | Stage::Idle | Stage::Busy => false,
    })
}

/// The idle pod that has passed `recreateDeadline`. One goes at a time, and only from a whole pool,
/// so that the rest keep serving if replacements fail.
pub fn expired(snapshot: &Snapshot, desired: u32, now: Time) -> Option<&Arc<RunnerPod>> {
    let ages: Vec<_> = snapshot.pods.iter().filter_map(|pod| Some((recycle_at(snapshot, pod)?, pod))).collect();
    let is_whole = ages.len() >= desired as usize && !snapshot.pods.iter().any(|pod| pod.is_retiring());
    ages.into_iter().filter(|(at, _)| is_whole && *at <= now).min_by_key(|(at, _)| *at).map(|(_, pod)| pod)
}

/// When an idle pod reaches `recreateDeadline`, less up to a tenth of it that its UID decides.
pub fn recycle_at(snapshot: &Snapshot, pod: &RunnerPod) -> Option<Time> {
    let deadline = TimeDelta::from_std(snapshot.pool.spec.recreate_deadline()).ok()?;
    let thousandths = pod.uid.bytes().fold(0, |sum, byte| (sum * 31 + i32::from(byte)) % 100);
    pod.idle_since().map(|_| pod.created_at + deadline - deadline / 1000 * thousandths)
}
