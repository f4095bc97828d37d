//! Deletion: let the jobs end, remove the pods, deregister what is left, let go. It creates nothing and always ends.

use std::time::Duration;

use chrono::TimeDelta;

use super::{Action, Outlook, Phase, Plan, ownership::DeploymentState, record_jobs, removal};
use crate::{
    api::{ConditionType, RegistrationKind, Time, time::from_kubernetes},
    pool::{observe::Snapshot, pod::PAST_GRACE},
};

/// A workflow's default time limit. Jobs get this long even where `drainTimeout` is shorter.
const TIME_FOR_JOBS: Duration = Duration::from_hours(6);

pub fn plan(snapshot: &Snapshot, now: Time) -> Plan {
    let (pool, stored) = (&snapshot.pool, snapshot.stored());
    let outlook = |phase| Outlook {
        phase,
        proven: stored.proven_revision.clone(),
        registrations: stored.registrations.clone(),
        ..Outlook::default()
    };
    if !pool.has_finalizer() {
        return Plan { outlook: outlook(Phase::Deregistering), ..Plan::default() };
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
    actions.extend(record_jobs(snapshot));
    for pod in &snapshot.pods {
        actions.extend(state.has_released(pod).then(|| Action::Detach(pod.clone())));
        actions.extend(match now < drain_at {
            // A pod that went any sooner would be made again.
            true => removal::step(pod).filter(|_| !state.replaces(pod) && !state.has_released(pod)),
            false => (!pod.is_terminating()).then(|| Action::Drain(pod.clone())),
        });
    }

    let is_waiting = has_deployment || snapshot.pods.iter().any(|pod| pod.is_awaited(now));
    if is_waiting && now < stop_waiting_at {
        let pods = snapshot.pods.iter().flat_map(|pod| [pod.lingers_from(), pod.written_off_at(), pod.lost_at]);
        let times = pods.chain([state.recheck_at(now)]).flatten().chain([drain_at, stop_waiting_at]);
        return Plan { actions, outlook: outlook(Phase::Draining), wake_at: times.filter(|at| *at > now).min() };
    }

    actions.extend((now < stop_waiting_at).then_some(Action::ConfirmPodsGone));
    let drained = stored.condition(ConditionType::Drained).filter(|condition| condition.status == "True");
    let give_up_at = drained.map_or(now, |condition| from_kubernetes(&condition.last_transition_time))
        + span(snapshot.deregister_timeout);
    // A pool that has only ever registered by token, and never had one, never had a runner.
    if (pool.uses(RegistrationKind::Jit) || pool.uses(RegistrationKind::ScaleSet)) && stored.grant.is_some()
        || stored.scale_set.is_some()
        || stored.token_expires_at.is_some()
        || stored.runner_version.is_some()
        || snapshot.token.as_ref().is_some_and(|token| token.expires_at.is_some())
    {
        actions.push(Action::Deregister { last_try: now >= give_up_at });
    }
    actions.extend(snapshot.budget.ours().map(|_| Action::DeleteBudget));
    actions.extend([Action::DeleteTokenSecret, Action::RemoveFinalizer]);
    Plan { actions, outlook: outlook(Phase::Deregistering), wake_at: None }
}
