//! Deletion: end the pods, deregister what is left, let go. It creates nothing and always ends.

use chrono::TimeDelta;

use super::{Action, Outlook, Phase, Plan, record_jobs, size::PAST_GRACE};
use crate::{
    api::{ConditionType, RegistrationKind, Time, time::from_kubernetes},
    pool::{Stage, observe::Snapshot},
};

pub fn plan(snapshot: &Snapshot, now: Time) -> Plan {
    let (pool, stored) = (&snapshot.pool, snapshot.stored());
    let outlook = |phase| Outlook { phase, proven: stored.proven_revision.clone(), ..Outlook::default() };
    if !pool.has_finalizer() {
        return Plan { outlook: outlook(Phase::Deregistering), ..Plan::default() };
    }

    let mut actions = record_jobs(snapshot);
    // First, or it would replace the pods.
    let deployment = snapshot.deployment.ours();
    actions
        .extend(deployment.filter(|live| live.metadata.deletion_timestamp.is_none()).map(|_| Action::DeleteDeployment));
    // Pods of the Deployment go with it. Deleted sooner, they would be made again meanwhile.
    let ours_to_delete =
        snapshot.pods.iter().filter(|pod| !(pod.is_terminating() || pod.is_attached() && deployment.is_some()));
    actions.extend(ours_to_delete.cloned().map(|pod| match pod.stage() {
        Stage::Done | Stage::Failed => Action::Discard(pod),
        Stage::Starting | Stage::Idle | Stage::Busy => Action::Drain(pod),
    }));

    let span = |duration| TimeDelta::from_std(duration).unwrap_or_default();
    let deleted_at = pool.metadata.deletion_timestamp.as_ref().map_or(now, from_kubernetes);
    let stop_waiting_at = deleted_at + span(pool.spec.drain_timeout()) + PAST_GRACE;
    // Such pods hold the Deployment too, and may stay for hours.
    let only_sidecars_remain = !snapshot.pods.is_empty() && snapshot.pods.iter().all(|pod| pod.lingers(now));
    if now < stop_waiting_at && (deployment.is_some() || !snapshot.pods.is_empty()) && !only_sidecars_remain {
        let lingering = snapshot.pods.iter().filter_map(|pod| pod.lingers_from()).filter(|from| *from > now);
        return Plan { actions, outlook: outlook(Phase::Draining), wake_at: lingering.chain([stop_waiting_at]).min() };
    }

    actions.extend((now < stop_waiting_at).then_some(Action::ConfirmPodsGone));
    actions.extend(deployment.map(|_| Action::ReleaseDeployment));
    let drained = stored.condition(ConditionType::Drained).filter(|condition| condition.status == "True");
    let give_up_at = drained.map_or(now, |condition| from_kubernetes(&condition.last_transition_time))
        + span(snapshot.deregister_timeout);
    // A `Token` pool that never had a token never had a runner.
    if pool.spec.registration != RegistrationKind::Token && stored.grant.is_some()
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
