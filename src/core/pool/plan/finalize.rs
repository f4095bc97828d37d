//! Deletes a pool: waits for jobs, removes pods, deregisters runners, then removes the finalizer. It always ends.

use std::time::Duration;

use chrono::TimeDelta;
use paddock_api::{ConditionType, Time, time::from_kubernetes};

use super::{
    action::Action,
    ownership::DeploymentState,
    removal,
    summary::{Phase, Plan, PlanSummary},
};
use crate::{deferred_deletion, pod::PAST_GRACE, pool::snapshot::Snapshot};

/// A workflow's default time limit. Jobs get this long even where `drainTimeout` is shorter.
const TIME_FOR_JOBS: Duration = Duration::from_hours(6);

pub fn plan(snapshot: &Snapshot, now: Time) -> Plan {
    let (pool, stored) = (&snapshot.pool, snapshot.stored());
    let summary = |phase| PlanSummary {
        phase,
        proven: stored.proven_revision.clone(),
        registrations: stored.registrations.clone(),
        ..PlanSummary::default()
    };
    if !pool.has_finalizer() {
        return Plan { summary: summary(Phase::Deregistering), ..Plan::default() };
    }
    let span = |duration| TimeDelta::from_std(duration).unwrap_or_default();
    let deleted_at = pool.metadata.deletion_timestamp.as_ref().map_or(now, from_kubernetes);
    let drain_at = deleted_at + span(pool.spec.drain_timeout().max(TIME_FOR_JOBS));
    let stop_waiting_at = drain_at + PAST_GRACE;

    let state = DeploymentState::of(snapshot);
    let mut actions = state.empty();
    let has_deployment = snapshot.deployment.ours().is_some() && !matches!(state, DeploymentState::Unusable);
    if has_deployment && (matches!(state, DeploymentState::Empty) || now >= drain_at) {
        actions = vec![Action::DeleteDeployment];
    }
    actions.extend(removal::record_and_release(snapshot));
    actions.extend(removal::restored_pods(snapshot));
    actions.extend(removal::overdue_deletions(snapshot, now));
    for pod in &snapshot.pods {
        actions.extend(state.has_released(pod).then(|| Action::Detach(pod.clone())));
        actions.extend(match now < drain_at {
            // A pod that its ReplicaSet still counts would be recreated if it were deleted.
            true => removal::step(pod).filter(|_| !state.replaces(pod) && !state.has_released(pod)),
            false if deferred_deletion::wait(pool, pod, now).is_some() => Some(Action::Interrupt(pod.clone())),
            false => (!pod.is_terminating()).then(|| Action::Drain(pod.clone())),
        });
    }

    let is_waiting = has_deployment || snapshot.pods.iter().any(|pod| pod.is_awaited(now));
    if is_waiting && now < stop_waiting_at {
        let pods = snapshot.pods.iter().flat_map(|pod| {
            [pod.blocked_by_sidecars_from(), pod.stops_counting_at(), deferred_deletion::due_at(pool, pod)]
        });
        let times = pods.chain([state.recheck_at(now)]).flatten().chain([drain_at, stop_waiting_at]);
        return Plan { actions, summary: summary(Phase::Draining), wake_at: times.filter(|at| *at > now).min() };
    }

    actions.extend((now < stop_waiting_at).then_some(Action::ConfirmPodsGone));
    let drained = stored.condition(ConditionType::Drained).filter(|condition| condition.status == "True");
    let give_up_at = drained.map_or(now, |condition| from_kubernetes(&condition.last_transition_time))
        + span(snapshot.deregister_timeout);
    actions.push(Action::Deregister { last_try: now >= give_up_at });
    actions.push(Action::RemoveFinalizer);
    Plan { actions, summary: summary(Phase::Deregistering), wake_at: None }
}
