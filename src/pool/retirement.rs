//! Deletes at GitHub the runners that the reconciler has chosen to remove, and then marks their pods
//! as retired. GitHub refuses to delete a runner that has a job, so no job can reach a retired pod.
//!
//! It is a controller of its own, so that a slow GitHub never holds up a pool's other pods. Until
//! GitHub answers, the runner goes on listening, and a job that it gets is like any other.

use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, stream};
use kube::runtime::controller::Action;
use tracing::warn;

use super::{PodWriter, RunnerPod, Stage};
use crate::{
    api::{
        RunnerPool, Time,
        policy::judge,
        time::{from_kubernetes, until},
    },
    github::{Deletion, Refusal},
    runtime::{Context, write},
};

/// A pod that is registering listens by then as a rule, and one call to GitHub will do.
const TIME_TO_LISTEN: TimeDelta = TimeDelta::seconds(10);
/// Before this, a runner that GitHub does not know yet may be about to register.
const TIME_TO_REGISTER: TimeDelta = TimeDelta::minutes(2);
const FIRST_RETRY: TimeDelta = TimeDelta::seconds(2);
const LONGEST_RETRY: TimeDelta = TimeDelta::minutes(1);
const AT_ONCE: usize = 4;

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>) {
    context.wake_retirements.drive(&context, retire_all).await;
}

#[tracing::instrument(skip_all, fields(pool = %pool.key()))]
async fn retire_all(pool: Arc<RunnerPool>, context: Arc<Context>) -> Action {
    let mut pods = context.pods_of(&pool);
    pods.retain(|pod| pod.is_retiring() && pod.stage() != Stage::Done && !pod.is_terminating());
    let mut retries = context.paces.with(&pool.key(), |pace| std::mem::take(&mut pace.retirements));
    retries.retain(|uid, _| pods.iter().any(|pod| pod.uid == *uid));
    let due_at = |pod: &RunnerPod| {
        registering_since(pod).map(|at| at + TIME_TO_LISTEN).max(retries.get(&pod.uid).copied()).unwrap_or_default()
    };
    let (due, later): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| due_at(pod) <= Utc::now());
    let next = later.iter().map(|pod| due_at(pod)).min();

    let attempts: Vec<_> = due.iter().map(|pod| attempt(&pool, pod, &context)).collect();
    let outcomes: Vec<_> = stream::iter(attempts).buffered(AT_ONCE).collect().await;
    let unfinished: Vec<_> = due.iter().zip(outcomes).filter_map(|(pod, at)| Some((pod.uid.clone(), at?))).collect();
    let next = unfinished.iter().map(|(_, at)| *at).chain(next).min();
    retries.extend(unfinished);
    context.paces.with(&pool.key(), |pace| pace.retirements = retries);
    next.map_or(Action::await_change(), |at| Action::requeue(until(at, Utc::now())))
}

/// When it was chosen for removal, if it has not listened yet.
fn registering_since(pod: &RunnerPod) -> Option<Time> {
    pod.retiring_since.filter(|_| pod.stage() == Stage::Starting)
}

/// Returns when to try again, if that is needed.
async fn attempt(pool: &RunnerPool, pod: &RunnerPod, context: &Context) -> Option<Time> {
    let writer = PodWriter::new(&pool.key(), context);
    // Each wait is as long as all before it together.
    let retry_at = |now: Time| now + (now - pod.retiring_since.unwrap_or(now)).clamp(FIRST_RETRY, LONGEST_RETRY);
    let written = match delete_runner(pool, pod, context).await {
        Ok(None) if registering_since(pod).is_some_and(|at| Utc::now() < at + TIME_TO_REGISTER) => {
            return Some(retry_at(Utc::now()));
        }
        // The listener can hear of the deletion, and report its end, before GitHub has answered us.
        Ok(None | Some(Deletion::Gone)) => match context.pods.get(&pod.uid).filter(|(_, pod)| pod.is_retiring()) {
            Some((_, current)) => writer.mark_retired(&current).await,
            None => Ok(()),
        },
        Ok(Some(Deletion::Busy)) => return Some(retry_at(Utc::now())),
        Err(refusal) if must_stop_anyway(pool, &refusal, context) => writer.drain(pod).await,
        Err(Refusal { problem, not_before }) => {
            warn!(pod = pod.name, "the runner cannot be retired yet: {problem}");
            return Some(not_before.unwrap_or(retry_at(Utc::now())));
        }
    };
    match written {
        Ok(()) => None,
        Err(error) if write::was_overtaken(&error) => Some(Utc::now() + Duration::from_millis(200)),
        Err(_) => Some(retry_at(Utc::now())),
    }
}

/// The runner is found by its name and the pool's mark. An id from the pod could be any runner's.
/// `None` means that GitHub has no such runner.
pub async fn delete_runner(pool: &RunnerPool, pod: &RunnerPod, context: &Context) -> Result<Option<Deletion>, Refusal> {
    let access = context.github.access(pool, &context.policy()).await?;
    let marks = pod.registration.map_or_else(|| context.marks(pool), |kind| vec![context.mark(pool, kind)]);
    match access.runner_with_any(&pod.name, &marks).await? {
        Some(runner) => access.delete(&runner).await.map(Some),
        None => Ok(None),
    }
}

/// A pool that may have no runner at all cannot wait for a credential that does not work, and a
/// deleted one cannot wait for ever. Its pods are then deleted with their whole grace period.
fn must_stop_anyway(pool: &RunnerPool, refusal: &Refusal, context: &Context) -> bool {
    let deleted_at = pool.metadata.deletion_timestamp.as_ref().map(from_kubernetes);
    match refusal.problem.reason.is_transient() {
        true => deleted_at.is_some_and(|at| at + context.options.deregister_timeout <= Utc::now()),
        false => deleted_at.is_some() || pool.spec.suspend || judge(pool, &context.policy()).permit().is_none(),
    }
}
