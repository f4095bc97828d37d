//! Which pods are removed, and how. A pod is deleted only once no job can reach it.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{TemplateBackoff, Time};

use super::{action::Action, backoffs, goal::Goal};
use crate::{
    deferred_deletion,
    pod::{RunnerPod, Stage},
    pool::snapshot::Snapshot,
};

/// The next step in removing `pod`. A busy pod has none, and nor has one that waits for GitHub.
pub fn step(pod: &Arc<RunnerPod>) -> Option<Action> {
    match pod.stage() {
        _ if pod.is_terminating() => None,
        // If the node comes back with the job still running, the job gets to finish.
        Stage::Done if pod.is_lost => Some(Action::Drain(pod.clone())),
        Stage::Done | Stage::Failed => Some(Action::Discard(pod.clone())),
        Stage::Starting if !pod.is_registered() => Some(Action::Cancel(pod.clone())),
        Stage::Starting | Stage::Idle => (!pod.is_retiring()).then(|| Action::Retire(pod.clone())),
        Stage::Busy => None,
    }
}

/// Records each job that has ended, and removes Paddock's finalizer from the other pods that are done with it.
pub fn record_and_release(snapshot: &Snapshot) -> Vec<Action> {
    let unrecorded = snapshot.deleted_pods.iter().chain(&snapshot.pods).filter(|pod| pod.needs_recording());
    let is_releasable = |pod: &&Arc<RunnerPod>| {
        let has_nothing_to_record = pod.is_recorded || pod.container.has_ended() && !pod.needs_recording();
        pod.has_finalizer && pod.is_terminating() && has_nothing_to_record
    };
    let releases = snapshot.pods.iter().filter(is_releasable).cloned().map(Action::Release);
    unrecorded.cloned().map(Action::RecordJob).chain(releases).collect()
}

/// Removes the pods that a restore has left. A busy one gets its grace period, in case it does have a job.
pub fn restored_pods(snapshot: &Snapshot) -> impl Iterator<Item = Action> {
    snapshot
        .restored_pods
        .iter()
        .flat_map(|pod| {
            let delete = if pod.stage() == Stage::Busy { Action::Drain } else { Action::Discard };
            [
                pod.has_finalizer.then(|| Action::Release(pod.clone())),
                (!pod.is_terminating()).then(|| delete(pod.clone())),
            ]
        })
        .flatten()
}

pub fn overdue_deletions(snapshot: &Snapshot, now: Time) -> impl Iterator<Item = Action> {
    let is_due =
        move |pod: &&Arc<RunnerPod>| deferred_deletion::due_at(&snapshot.pool, pod).is_some_and(|at| at <= now);
    snapshot.pods.iter().filter(is_due).cloned().map(Action::Interrupt)
}

/// Fails the idle pods that have a dead sidecar, before a job can come to depend on it.
pub fn unfit_pods(snapshot: &Snapshot) -> impl Iterator<Item = Action> {
    let idle = snapshot.pods.iter().filter(|pod| pod.idle_since().is_some());
    idle.filter_map(|pod| Some(Action::Fail(pod.clone(), pod.dead_sidecar.clone()?)))
}

/// The pods that have ended or failed, and that no hold or backoff keeps.
pub fn finished_pods<'a>(
    snapshot: &'a Snapshot,
    goal: &Goal,
    backoffs: &[TemplateBackoff],
    now: Time,
) -> impl Iterator<Item = &'a Arc<RunnerPod>> {
    let released = move |pod: &RunnerPod| match backoffs.iter().find(|backoff| backoff.revision == pod.revision) {
        // A ReplicaSet with an old template would replace the pod with another like it, with no backoff.
        None => !pod.is_attached() || goal.is_current(pod),
        // The pod is the only record of the failure, so it stays until its backoff round is stored in the status.
        Some(backoff) if snapshot.stored().backoff(&pod.revision) != Some(backoff) => false,
        Some(backoff) => backoff.retry_at <= now || goal.is_trial(pod) && goal.trial_needs_slot,
    };
    snapshot.pods.iter().filter(move |pod| match pod.stage() {
        Stage::Done => goal.hold_of(pod).is_none(),
        Stage::Failed => released(pod),
        Stage::Starting if goal.is_trial(pod) && goal.trial_is_deferred => true,
        Stage::Starting => backoffs::failure(pod, goal, now).is_some() && released(pod),
        Stage::Idle | Stage::Busy => false,
    })
}

/// The idle pod that has passed `recreateDeadline`. Pods are replaced one at a time, and only at full size,
/// so that the rest keep serving if replacements fail.
pub fn expired(snapshot: &Snapshot, desired: u32, now: Time) -> Option<&Arc<RunnerPod>> {
    let ages: Vec<_> = snapshot.pods.iter().filter_map(|pod| Some((recreate_at(snapshot, pod)?, pod))).collect();
    let is_full = ages.len() >= desired as usize && !snapshot.pods.iter().any(|pod| pod.is_retiring());
    ages.into_iter().filter(|(at, _)| is_full && *at <= now).min_by_key(|(at, _)| *at).map(|(_, pod)| pod)
}

/// When an idle pod reaches `recreateDeadline`, less a jitter of up to a tenth that is derived from its UID.
pub fn recreate_at(snapshot: &Snapshot, pod: &RunnerPod) -> Option<Time> {
    let deadline = TimeDelta::from_std(snapshot.pool.spec.recreate_deadline()).ok()?;
    let thousandths = pod.uid.bytes().fold(0, |sum, byte| (sum * 31 + i32::from(byte)) % 100);
    pod.idle_since().map(|_| pod.created_at + deadline - deadline / 1000 * thousandths)
}
