//! The decisions about a pool: a snapshot and the time go in, writes and the next wake-up come out.

mod action;
mod backoffs;
mod capacity;
mod finalize;
mod goal;
mod holds;
mod images;
mod job_capacity;
#[cfg(test)]
mod model;
mod ownership;
mod problems;
mod removal;
mod slow_starts;
mod summary;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod unwell_tests;

use std::{collections::HashSet, sync::Arc};

use chrono::{DurationRound, TimeDelta};
use paddock_api::{TemplateBackoff, Time};
use paddock_protocol::text::fingerprint;

use self::{
    capacity::Capacity,
    goal::{Goal, TrialPurpose},
    images::Templates,
    ownership::DeploymentState,
};
use super::snapshot::Snapshot;
use crate::{
    deferred_deletion,
    pod::{Owner, RunnerPod, Stage},
};

pub use self::{
    action::{Action, Held, Subject},
    summary::{Phase, Plan, PlanSummary, PodProblem},
};

/// How often a name conflict is rechecked, because objects that are not Paddock's are not watched.
const CONFLICT_RECHECK: TimeDelta = TimeDelta::seconds(3);
/// A ReplicaSet whose pods are refused backs off for up to 16 minutes, unless a change makes it retry.
const REFUSAL_RETRY_INTERVAL: TimeDelta = TimeDelta::seconds(30);
/// A finished pod that is still in the Deployment after this long is detached, because its deletion is failing.
const TIME_TO_DISCARD: TimeDelta = TimeDelta::seconds(3);
/// Creating more pods in one reconcile would delay the handling of the pool's other pods.
const MOST_CREATED_AT_ONCE: u32 = 25;

pub fn plan(snapshot: &Snapshot, now: Time) -> Plan {
    if snapshot.pool.is_deleting() {
        return finalize::plan(snapshot, now);
    }
    if !snapshot.pool.has_finalizer() {
        return Plan { actions: vec![Action::AddFinalizer], ..Plan::default() };
    }

    let templates = Templates::of(snapshot, now);
    let goal = Goal::of(snapshot, templates.as_ref(), now);
    let backoffs = backoffs::review(snapshot, &goal, now);
    let state = DeploymentState::of(snapshot);
    let trial = due_trial(snapshot, &goal, &backoffs, now);
    let capacity = capacity::decide(snapshot, &goal, state, trial.is_some(), now);

    let mut actions = deployment(snapshot, &goal, state, &capacity, now);
    // While the Deployment's pods are refused, the pool creates none, so that freed quota goes to the Deployment.
    let is_refused = snapshot.deployment.ours().is_some_and(|live| live.refusal.is_some());
    if let Some(template) = goal.deploy.filter(|_| !is_refused) {
        actions.extend((0..capacity.create.min(MOST_CREATED_AT_ONCE)).map(|_| Action::CreatePod(template.clone())));
    }
    actions.extend(trial.filter(|_| capacity.create_trial));
    actions.extend(removal::restored_pods(snapshot));
    // Recording is a compare-and-swap, so it comes before any other write to the same pod.
    actions.extend(removal::record_and_release(snapshot));
    actions.extend(detachments(snapshot, &goal, state, &capacity, now));
    actions.extend(goal.held.iter().filter_map(Held::action));
    actions.extend(removal::unfit_pods(snapshot));
    actions.extend(removal::overdue_deletions(snapshot, now));
    let leaving = removal::finished_pods(snapshot, &goal, &backoffs, now)
        .chain(capacity.surplus.iter().copied())
        .chain(removal::expired(snapshot, capacity.desired, now));
    let mut chosen = HashSet::new();
    actions.extend(leaving.filter(|pod| !state.has_released(pod) && chosen.insert(&pod.uid)).filter_map(removal::step));
    actions.extend(Some(goal.size.stale_jobs.clone()).filter(|ids| !ids.is_empty()).map(Action::ForgetJobs));

    let phase = match goal.trial_purpose {
        Some(TrialPurpose::Edit) if snapshot.fleet.rollout_must_wait => Phase::RollingOut,
        Some(TrialPurpose::Edit) => Phase::Trying,
        Some(TrialPurpose::FirstTemplate) => Phase::Steady,
        _ if capacity.rolling || goal.awaits_promotion => Phase::RollingOut,
        _ => Phase::Steady,
    };
    let wake_at = state.recheck_at(now).into_iter().chain(wake_at(snapshot, &goal, &backoffs, now)).min();
    let summary = PlanSummary {
        desired: capacity.desired,
        problem: problems::first(snapshot, &goal, &backoffs, now),
        waits_for: problems::awaited_container(snapshot, &goal, now),
        registrations: goal.registrations(snapshot),
        usual_start_seconds: goal.slow_starts.usual_seconds,
        job_capacity: job_capacity::of(snapshot, now),
        want: goal.want,
        size: goal.size,
        proven: goal.proven,
        asked: templates.as_ref().map(|it| it.asked.revision.clone()),
        images: templates.filter(|_| snapshot.spec_problem().is_none()).and_then(|it| it.images),
        last_backoff: backoffs::last_ended(snapshot, &backoffs, now),
        backoffs,
        phase,
    };
    Plan { actions, summary, wake_at }
}

fn detachments(
    snapshot: &Snapshot,
    goal: &Goal,
    state: DeploymentState,
    capacity: &Capacity,
    now: Time,
) -> Vec<Action> {
    let must_leave = |pod: &&Arc<RunnerPod>| {
        let is_held = goal.hold_of(pod).is_some();
        let has_stale_label = pod.owner == Owner::Pool && pod.warm_label && (pod.stage() == Stage::Busy || is_held);
        let blocks_a_place = state.replaces(pod) && !is_held && undeleted_at(pod).is_some_and(|at| at <= now);
        state.has_released(pod) || has_stale_label || blocks_a_place
    };
    capacity
        .detach
        .iter()
        .copied()
        .chain(snapshot.pods.iter().filter(must_leave))
        .cloned()
        .map(Action::Detach)
        .collect()
}

fn undeleted_at(pod: &RunnerPod) -> Option<Time> {
    let ended_at = pod.finished_at.or(pod.retiring_since).or(pod.busy_since)?;
    (pod.is_attached() && pod.stage() == Stage::Done).then(|| ended_at + TIME_TO_DISCARD)
}

fn deployment(snapshot: &Snapshot, goal: &Goal, state: DeploymentState, capacity: &Capacity, now: Time) -> Vec<Action> {
    let Some(replicas) = capacity.replicas else { return state.empty() };
    let Some(template) = goal.deploy else { return Vec::new() };
    let live = snapshot.deployment.ours();
    let retry_stamp = match live {
        Some(live) if live.refusal.is_some() => {
            last_refusal_retry(now).max(snapshot.quota_changed_at).timestamp_millis()
        }
        _ => live.map_or(0, |live| live.retry_stamp),
    };
    match state {
        DeploymentState::Running(live)
            if (live.replicas, live.retry_stamp) == (replicas, retry_stamp)
                && snapshot.pool.has_child_metadata(&live.metadata) =>
        {
            Vec::new()
        }
        _ => vec![Action::ApplyDeployment { template: template.clone(), replicas, retry_stamp }],
    }
}

fn last_refusal_retry(now: Time) -> Time {
    now.duration_trunc(REFUSAL_RETRY_INTERVAL).unwrap_or(now)
}

/// The trial pod to create, if one is needed and its backoff is over.
fn due_trial(snapshot: &Snapshot, goal: &Goal, backoffs: &[TemplateBackoff], now: Time) -> Option<Action> {
    let template = goal.trial.filter(|_| !goal.trial_is_deferred)?;
    let backoff = backoffs.iter().find(|backoff| backoff.revision == template.revision);
    // The same inputs give the same name, so a plan made twice makes one pod.
    let attempt = format!("{:?}/{}", snapshot.pool.metadata.generation, backoff.map_or(0, |backoff| backoff.attempts));
    let name = format!("{}-trial-{}", snapshot.pool.key().name, fingerprint(&[&template.revision.0, &attempt], 8));
    let under_way = snapshot.pods.iter().any(|pod| goal.is_trial(pod) || pod.name == name);
    let due = !under_way && backoff.is_none_or(|backoff| backoff.retry_at <= now);
    due.then(|| Action::CreateTrial { name, template: template.clone() })
}

fn wake_at(snapshot: &Snapshot, goal: &Goal, backoffs: &[TemplateBackoff], now: Time) -> Option<Time> {
    let pods = snapshot.pods.iter().flat_map(|pod| {
        [
            pod.overdue_at(),
            pod.blocked_by_sidecars_from(),
            pod.late_at(),
            // Events are not watched, so they are read again, ever more seldom.
            pod.needs_events(now).then(|| now + (now - pod.created_at) / 3),
            goal::lacks_room_at(pod),
            job_capacity::is_stuck_at(pod),
            goal.slow_starts.overtake_at(pod),
            goal.slow_starts.replace_at(pod),
            removal::recreate_at(snapshot, pod),
            pod.stops_counting_at(),
            undeleted_at(pod),
            deferred_deletion::due_at(&snapshot.pool, pod),
        ]
    });
    let others = [
        goal.size.changes_at,
        snapshot.deployment.is_foreign().then(|| now + CONFLICT_RECHECK),
        snapshot.credential.as_ref().and_then(|credential| credential.expires_at),
        snapshot
            .deployment
            .ours()
            .and_then(|live| live.refusal.as_ref())
            .map(|_| last_refusal_retry(now) + REFUSAL_RETRY_INTERVAL),
    ];
    let ends = goal.held.iter().map(|held| held.until).chain(backoffs.iter().map(|backoff| backoff.retry_at));
    pods.chain(others).flatten().chain(ends).chain(goal.changes_at.iter().copied()).filter(|at| *at > now).min()
}
