//! Backoff for pods that fail before any job.
//!
//! A failed pod is kept, so that its log can be read and its ReplicaSet does not replace it. When the
//! wait is over all such pods are deleted together, and the first of their replacements to fail begins the
//! next round. Rounds are told apart by pod and not by time, so no two clocks need agree.

use chrono::{SubsecRound, TimeDelta};
use paddock_api::{Explanation, Reason, Revision, TemplateBackoff, Time};

use super::goal::Goal;
use crate::{
    backoff::Backoff,
    pod::{Owner, RunnerPod, Stage},
    pool::snapshot::Snapshot,
};

const AFTER_FAILURE: Backoff = Backoff::seconds(2, 300);
/// This backoff is shorter, because a refused create costs no pod, and a raised quota may go unnoticed.
const AFTER_REFUSAL: Backoff = Backoff::seconds(2, 60);
const REMEMBER_FOR: TimeDelta = TimeDelta::minutes(10);

pub fn review(snapshot: &Snapshot, goal: &Goal, now: Time) -> Vec<TemplateBackoff> {
    let wanted = |revision: &&Revision| goal.warm > 0 || goal.trial.is_some_and(|trial| trial.revision == **revision);
    goal.revisions().filter(wanted).filter_map(|revision| of_revision(revision, snapshot, goal, now)).collect()
}

/// The backoff that has most recently ended. A template whose pods listen and then fail ends one in every round.
pub fn last_ended(snapshot: &Snapshot, open: &[TemplateBackoff], now: Time) -> Option<TemplateBackoff> {
    let stored = snapshot.stored();
    let ended = stored
        .backoffs
        .iter()
        .chain(&stored.last_backoff)
        .find(|it| open.iter().all(|open| open.revision != it.revision));
    ended.filter(|it| now < it.retry_at + REMEMBER_FOR).cloned()
}

/// Why `pod` counts as failed. A pod that is merely stuck is left to the kubelet's own retries,
/// unless it is a trial pod that takes the slot of a working runner.
pub fn failure(pod: &RunnerPod, goal: &Goal, now: Time) -> Option<Explanation> {
    if let Some(hung) = goal.slow_starts.failure(pod, now) {
        return Some(hung);
    }
    let problem = pod.problem(now).filter(|_| !pod.is_terminating())?;
    // An unschedulable pod must stay long enough for a node autoscaler to add a node for it.
    let is_past_waiting = problem.reason != Reason::Unschedulable || pod.overdue_at().is_some_and(|at| at <= now);
    (pod.stage() == Stage::Failed || goal.is_trial(pod) && goal.trial_needs_slot && is_past_waiting).then_some(problem)
}

fn of_revision(revision: &Revision, snapshot: &Snapshot, goal: &Goal, now: Time) -> Option<TemplateBackoff> {
    let pods = || snapshot.pods.iter().filter(|pod| pod.revision == *revision);
    let failed: Vec<_> = pods().filter_map(|pod| Some((pod, failure(pod, goal, now)?))).collect();
    let stored = snapshot.stored().backoff(revision);
    if let Some(open) = stored.filter(|stored| failed.iter().any(|(pod, _)| pod.uid == stored.pod_uid)) {
        return Some(open.clone());
    }

    let idle = pods().filter(|pod| pod.idle_since().is_some()).count();
    let at_full_strength = goal.warm > 0 && idle >= goal.warm as usize;
    let has_recovered = |stored: &TemplateBackoff| {
        let mut all = pods().chain(snapshot.deleted_pods.iter().filter(|pod| pod.revision == *revision));
        at_full_strength || all.any(|pod| pod.proves_template() && pod.created_at > stored.pod_created_at)
    };
    let unbroken_run = stored.filter(|stored| !has_recovered(stored));
    let Some((pod, problem)) = failed.into_iter().max_by_key(|(pod, _)| pod.created_at) else {
        return unbroken_run.cloned();
    };
    // A ReplicaSet replaces rejected pods by itself until the second one stops it, and its further pods are no new rounds.
    let is_the_replica_sets = pod.is_rejected() && pod.owner != Owner::Pool;
    if let Some(open) = unbroken_run.filter(|it| is_the_replica_sets && it.reason == problem.reason && it.attempts >= 2)
    {
        return Some(TemplateBackoff { pod_uid: pod.uid.clone(), pod_created_at: pod.created_at, ..open.clone() });
    }
    let mut earlier = stored.into_iter().chain(&snapshot.stored().last_backoff);
    let relapse = earlier.find(|it| it.revision == *revision && it.reason == problem.reason);
    let round = next_round(revision, unbroken_run.or(relapse), problem, AFTER_FAILURE, now);
    Some(TemplateBackoff { pod_uid: pod.uid.clone(), pod_created_at: pod.created_at, ..round })
}

pub fn after_refusal(
    revision: &Revision,
    earlier: Option<&TemplateBackoff>,
    problem: Explanation,
    now: Time,
) -> TemplateBackoff {
    next_round(revision, earlier, problem, AFTER_REFUSAL, now)
}

fn next_round(
    revision: &Revision,
    earlier: Option<&TemplateBackoff>,
    problem: Explanation,
    waits: Backoff,
    now: Time,
) -> TemplateBackoff {
    let (attempts, now) = (earlier.map_or(0, |earlier| earlier.attempts).saturating_add(1), now.trunc_subsecs(0));
    TemplateBackoff {
        revision: revision.clone(),
        attempts,
        retry_at: now + waits.delay(attempts),
        pod_uid: String::new(),
        pod_created_at: now,
        reason: problem.reason,
        message: problem.message,
    }
}
