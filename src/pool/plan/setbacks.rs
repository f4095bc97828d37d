//! Backoff for pods that fail before any job.
//!
//! A failed pod is parked, where its log can be read and its ReplicaSet sees no gap to fill. When the
//! wait is over all such pods go together, and the first of their replacements to fail begins the
//! next round. Rounds are told apart by pod and not by time, so no two clocks need agree.

use chrono::{SubsecRound, TimeDelta};

use super::goal::Goal;
use crate::{
    api::{Problem, Reason, Revision, Setback, Time},
    pool::{RunnerPod, Stage, observe::Snapshot},
};

const LONGEST_WAIT: i64 = 300;
/// Shorter, because a refusal costs no pod, and nothing tells us when a quota is raised.
const LONGEST_WAIT_AFTER_REFUSAL: i64 = 60;

pub fn review(snapshot: &Snapshot, goal: &Goal, now: Time) -> Vec<Setback> {
    let wanted = |revision: &&Revision| goal.warm > 0 || goal.trial.is_some_and(|trial| trial.revision == **revision);
    goal.revisions().filter(wanted).filter_map(|revision| of_revision(revision, snapshot, goal, now)).collect()
}

/// Why `pod` counts as failed. A pod that is merely stuck is left to the kubelet's own retries,
/// unless it is a trial that keeps a working runner out.
pub fn failure(pod: &RunnerPod, goal: &Goal, now: Time) -> Option<Problem> {
    let problem = pod.trouble(now).filter(|_| !pod.is_terminating())?;
    // A node autoscaler needs the pod to stay, for as long as a node takes to come.
    let hopeless = problem.reason != Reason::Unschedulable || pod.overdue_at().is_some_and(|at| at <= now);
    (pod.stage() == Stage::Failed || goal.is_trial(pod) && goal.crowded && hopeless).then_some(problem)
}

fn of_revision(revision: &Revision, snapshot: &Snapshot, goal: &Goal, now: Time) -> Option<Setback> {
    let pods = || snapshot.pods.iter().filter(|pod| pod.revision == *revision);
    let failed: Vec<_> = pods().filter_map(|pod| Some((pod, failure(pod, goal, now)?))).collect();
    let stored = snapshot.stored().setback(revision);
    if let Some(open) = stored.filter(|stored| failed.iter().any(|(pod, _)| pod.uid == stored.pod_uid)) {
        return Some(open.clone());
    }

    let idle = pods().filter(|pod| pod.idle_since().is_some()).count();
    let at_full_strength = goal.warm > 0 && idle >= goal.warm as usize;
    let overcome = |stored: &Setback| {
        let mut all = pods().chain(snapshot.departed.iter().filter(|pod| pod.revision == *revision));
        at_full_strength || all.any(|pod| pod.is_proof() && pod.created_at > stored.pod_created_at)
    };
    let unbroken_run = stored.filter(|stored| !overcome(stored));
    let Some((pod, problem)) = failed.into_iter().max_by_key(|(pod, _)| pod.created_at) else {
        return unbroken_run.cloned();
    };
    let round = next_round(revision, unbroken_run, problem, LONGEST_WAIT, now);
    Some(Setback { pod_uid: pod.uid.clone(), pod_created_at: pod.created_at, ..round })
}

pub fn after_refusal(revision: &Revision, earlier: Option<&Setback>, problem: Problem, now: Time) -> Setback {
    next_round(revision, earlier, problem, LONGEST_WAIT_AFTER_REFUSAL, now)
}

fn next_round(
    revision: &Revision,
    earlier: Option<&Setback>,
    problem: Problem,
    longest_wait: i64,
    now: Time,
) -> Setback {
    let (attempts, now) = (earlier.map_or(0, |earlier| earlier.attempts).saturating_add(1), now.trunc_subsecs(0));
    Setback {
        revision: revision.clone(),
        attempts,
        retry_at: now + TimeDelta::seconds((1 << attempts.min(16)).min(longest_wait)),
        pod_uid: String::new(),
        pod_created_at: now,
        reason: problem.reason,
        message: problem.message,
    }
}
