//! Every decision about a pool: a snapshot and the time go in, writes and the next wake-up come out.
//!
//! The writes are made in order and stop at the first failure, so room is freed before it is used.

mod finalize;
mod goal;
mod holds;
#[cfg(test)]
mod model;
mod refill;
mod removal;
mod setbacks;
mod size;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use chrono::TimeDelta;

use self::goal::Goal;
pub use self::holds::Held;
use super::{
    RunnerPod, Stage,
    deployment::Shape,
    observe::{Child, Snapshot},
    render::Template,
};
use crate::{
    api::{Problem, Revision, Setback, Time},
    demand,
    text::fingerprint,
};

/// Objects that are not ours are not watched.
const CONFLICT_RECHECK: TimeDelta = TimeDelta::seconds(3);

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    AddFinalizer,
    /// File what is to be done about the pod's job, and publish its Event.
    RecordJob(Arc<RunnerPod>),
    /// Delete, with a short grace period, a pod that can never again run a job.
    Discard(Arc<RunnerPod>),
    /// Tell a pod that has no job to go, unless it has changed since we looked.
    Retire(Arc<RunnerPod>),
    /// Tell a pod to go, job or no job. A job then has `drainTimeout` to finish.
    Drain(Arc<RunnerPod>),
    /// Move a busy pod from its ReplicaSet to the pool, so that it is replaced.
    Detach(Arc<RunnerPod>),
    /// Move a finished pod to the pool, and say on it until when it stays.
    Hold(Held),
    /// Give a detached pod that is terminating back to its ReplicaSet.
    HandBack(Arc<RunnerPod>),
    /// Drop these records of jobs.
    ForgetJobs(Vec<String>),
    ApplyBudget,
    DeleteBudget,
    ApplyDeployment {
        template: Template,
        shape: Shape,
    },
    /// Have the Deployment make anew any ReplicaSet that knows its size to be wrong and does nothing.
    ReplaceStuckReplicaSets,
    DeleteDeployment,
    /// Let a Deployment that is being deleted go without waiting for its pods.
    ReleaseDeployment,
    CreateTrial {
        name: String,
        template: Template,
    },
    /// Stop unless the API server itself shows no pod to wait for: the cache may not have heard of the last ones.
    ConfirmPodsGone,
    /// Deregister the runners. On the last try, a failure is reported and is no obstacle.
    Deregister {
        last_try: bool,
    },
    DeleteTokenSecret,
    RemoveFinalizer,
}

impl Action {
    pub fn writes_the_pool(&self) -> bool {
        matches!(self, Self::AddFinalizer | Self::RemoveFinalizer | Self::ForgetJobs(_))
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub outlook: Outlook,
    pub wake_at: Option<Time>,
}

/// What the planner concluded, for the status.
#[derive(Debug, Default)]
pub struct Outlook {
    pub desired: u32,
    pub size: demand::Size,
    pub proven: Option<Revision>,
    pub setbacks: Vec<Setback>,
    /// What is wrong with the pods, and with which template. The spec's own comes first.
    pub trouble: Option<(Revision, Problem)>,
    pub phase: Phase,
}

impl Outlook {
    /// Counts a trial pod that the API server would not take as one that failed, so that it too
    /// backs off and gives back any room that was made for it.
    pub fn note_refusal(&mut self, revision: Revision, problem: Problem, now: Time) {
        let earlier = self.setbacks.extract_if(.., |setback| setback.revision == revision).last();
        self.setbacks.insert(0, setbacks::after_refusal(&revision, earlier.as_ref(), problem.clone(), now));
        self.trouble = Some((revision, problem));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Steady,
    /// The spec's template waits for its trial.
    Trying,
    RollingOut,
    Draining,
    Deregistering,
}

pub fn plan(snapshot: &Snapshot, now: Time) -> Plan {
    if snapshot.pool.is_deleting() {
        return finalize::plan(snapshot, now);
    }
    if !snapshot.pool.has_finalizer() {
        return Plan { actions: vec![Action::AddFinalizer], ..Plan::default() };
    }

    let goal = Goal::of(snapshot, now);
    let setbacks = setbacks::review(snapshot, &goal, now);
    let orphans = refill::orphans(snapshot);
    let mut removals = removal::choose(snapshot, &goal, &setbacks, now);
    removals.retain(|(pod, _)| !orphans.contains(pod.uid.as_str()));
    let held: Vec<_> = goal.held.iter().map(Held::detached).collect();
    let stays = |pod: &&Arc<RunnerPod>| {
        // An orphan has one of the Deployment's places, and needs none of its own.
        let is_counted = goal.hold_of(pod).is_some() || orphans.contains(pod.uid.as_str());
        !is_counted && !removals.iter().any(|(gone, _)| gone.uid == pod.uid)
    };
    let staying: Vec<_> = snapshot.pods.iter().filter(stays).chain(&held).collect();
    let trial = due_trial(snapshot, &goal, &setbacks, now);
    let size = size::decide(snapshot, &goal, &staying, trial.is_some(), now);
    let refill = refill::decide(snapshot, now);

    let mut actions = refill::hand_backs(snapshot);
    actions.extend(record_jobs(snapshot));
    actions.extend(removals.into_iter().map(|(pod, remove)| remove(pod.clone())));
    actions.extend(budget(snapshot, &goal));
    actions.extend(goal.held.iter().filter_map(Held::action));
    actions.extend(size.detach.iter().cloned().map(Action::Detach));
    actions.extend(deployment(snapshot, &goal, Shape { nudge: refill.nudge, ..size.shape }));
    actions.extend(refill.last_resort);
    actions.extend(Some(goal.size.stale_jobs.clone()).filter(|ids| !ids.is_empty()).map(Action::ForgetJobs));
    // Last, because its refusal ends the writes and is no failure.
    actions.extend(trial.filter(|_| size.room_for_trial));

    let phase = match goal.trial {
        Some(_) => Phase::Trying,
        None if size.rolling => Phase::RollingOut,
        None => Phase::Steady,
    };
    let trouble = trouble(snapshot, &goal, &setbacks, now);
    let changes = goal.held.iter().map(|held| held.until).chain(goal.size.changes_at).chain(refill.wake_at);
    let wake_at = changes.chain(wake_at(snapshot, &setbacks, now)).min();
    Plan {
        actions,
        wake_at,
        outlook: Outlook { desired: size.desired, size: goal.size, proven: goal.proven, setbacks, trouble, phase },
    }
}

fn record_jobs(snapshot: &Snapshot) -> Vec<Action> {
    let unrecorded = |pod: &&Arc<RunnerPod>| {
        // A hold comes after the record, and can outlast the Event that would stop a repeat.
        pod.job_end().is_some() && pod.held_until.is_none() && !snapshot.recorded.contains(&pod.uid)
    };
    snapshot.departed.iter().chain(&snapshot.pods).filter(unrecorded).cloned().map(Action::RecordJob).collect()
}

fn budget(snapshot: &Snapshot, goal: &Goal) -> Option<Action> {
    let pool = &snapshot.pool;
    match (&snapshot.budget, pool.spec.deny_disruption) {
        (Child::Absent, true) if goal.deploy.is_some() => Some(Action::ApplyBudget),
        (Child::Ours(live), true) if live.edited || !pool.marks_are_on(&live.metadata) => Some(Action::ApplyBudget),
        (Child::Ours(live), true) if live.covers_held != pool.spec.hold.is_some() => Some(Action::ApplyBudget),
        (Child::Ours(live), false) if live.metadata.deletion_timestamp.is_none() => Some(Action::DeleteBudget),
        _ => None,
    }
}

fn deployment(snapshot: &Snapshot, goal: &Goal, shape: Shape) -> Option<Action> {
    let template = goal.deploy?;
    if let Some(live) = snapshot.deployment.ours() {
        let intact = !live.edited && snapshot.pool.marks_are_on(&live.metadata);
        let current = intact && live.shape == shape && live.template.as_ref() == Some(template);
        if current || live.metadata.deletion_timestamp.is_some() {
            return None;
        }
    }
    Some(Action::ApplyDeployment { template: template.clone(), shape })
}

/// The trial pod to create, if one is needed and its backoff is over.
fn due_trial(snapshot: &Snapshot, goal: &Goal, setbacks: &[Setback], now: Time) -> Option<Action> {
    let template = goal.trial?;
    let setback = setbacks.iter().find(|setback| setback.revision == template.revision);
    // The same inputs give the same name, so a plan made twice makes one pod.
    let attempt = format!("{:?}/{}", snapshot.pool.metadata.generation, setback.map_or(0, |setback| setback.attempts));
    let name = format!("{}-trial-{}", snapshot.pool.key().name, fingerprint(&[&template.revision.0, &attempt], 8));
    let under_way = snapshot.pods.iter().any(|pod| goal.is_trial(pod) || pod.name == name);
    let due = !under_way && setback.is_none_or(|setback| setback.retry_at <= now);
    due.then(|| Action::CreateTrial { name, template: template.clone() })
}

fn trouble(snapshot: &Snapshot, goal: &Goal, setbacks: &[Setback], now: Time) -> Option<(Revision, Problem)> {
    goal.revisions().find_map(|revision| {
        let setback = setbacks.iter().find(|setback| setback.revision == *revision).map(Setback::problem);
        let starting = snapshot
            .pods
            .iter()
            .filter(|pod| pod.revision == *revision && pod.stage() == Stage::Starting && !pod.is_terminating());
        let stuck = || {
            starting
                .filter_map(|pod| Some((pod.created_at, pod.trouble(now)?)))
                .min_by_key(|(at, _)| *at)
                .map(|(_, problem)| problem)
        };
        let deployed = goal.deploy.is_some_and(|template| template.revision == *revision);
        let refusal = || snapshot.deployment.ours().filter(|_| deployed && goal.warm > 0)?.refusal.clone();
        Some((revision.clone(), refusal().or_else(stuck).or(setback)?))
    })
}

fn wake_at(snapshot: &Snapshot, setbacks: &[Setback], now: Time) -> Option<Time> {
    let pods = snapshot.pods.iter().flat_map(|pod| {
        [
            pod.overdue_at(),
            pod.lingers_from(),
            pod.lost_at,
            removal::recycle_at(snapshot, pod),
            size::written_off_at(pod),
        ]
    });
    let others = [
        (snapshot.deployment.is_foreign() || snapshot.budget.is_foreign()).then(|| now + CONFLICT_RECHECK),
        snapshot.token.as_ref().and_then(|token| token.expires_at),
    ];
    pods.chain(others).flatten().chain(setbacks.iter().map(|setback| setback.retry_at)).filter(|at| *at > now).min()
}
