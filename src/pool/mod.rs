//! The reconciler: [`observe`] takes a snapshot, [`plan`] decides, [`apply`] writes, and [`status`]
//! says what came of it. Only the first and the third do I/O.
//!
//! Any write may be the last before a crash, and any read may be old. So a pod is deleted only once
//! no job can reach it, and no ReplicaSet is ever left to choose which pods go.

mod apply;
mod budget;
mod departures;
mod deployment;
mod deregister;
mod kubelet;
mod notices;
mod observe;
mod pace;
mod plan;
mod pod;
mod pod_writes;
pub mod render;
pub mod retirement;
mod retries;
mod sidecars;
mod status;
pub mod trouble;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::Utc;
use kube::runtime::controller::Action;
use tracing::{debug, warn};

use self::{apply::Halt, plan::Plan};
pub use self::{
    budget::Budget,
    departures::Departures,
    deployment::WarmSet,
    pace::Paces,
    pod::{Owner, PodDeletion, RunnerPod, Stage},
    pod_writes::PodWriter,
    render::Installation,
};
use crate::{
    api::{RunnerPool, time::until},
    runtime::Context,
};

/// Watches drive the work. This only bounds the harm of a bug that misses an event.
const RESYNC: Duration = Duration::from_mins(10);
const AFTER_OVERTAKEN: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(4);

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>) {
    context.wake_pools.drive(&context, reconcile).await;
}

#[tracing::instrument(skip_all, fields(pool = %pool.key()))]
async fn reconcile(pool: Arc<RunnerPool>, context: Arc<Context>) -> Action {
    let (key, began) = (pool.key(), Instant::now());
    if let Some(rest) = context.paces.with(&key, |pace| pace.rest_left(began)) {
        return Action::requeue(rest);
    }
    let outcome = pass(pool, &context).await;
    context.metrics.count_reconcile(began.elapsed());
    Action::requeue(match outcome {
        Ok(pause) => pause,
        Err(Halt::Overtaken) => {
            debug!("something changed under the plan");
            AFTER_OVERTAKEN
        }
        Err(Halt::Failed(problem) | Halt::TrialRefused(_, problem)) => {
            warn!("{problem}");
            context.metrics.count_error(&key);
            AFTER_FAILURE
        }
    })
}

async fn pass(pool: Arc<RunnerPool>, context: &Context) -> Result<Duration, Halt> {
    let snapshot = observe::snapshot(pool, context).await?;
    let (key, now) = (snapshot.pool.key(), Utc::now());
    let Plan { mut actions, mut outlook, wake_at } = plan::plan(&snapshot, now);
    context.paces.with(&key, |pace| {
        pace.note_pass(snapshot.pods.len(), Instant::now());
        pace.retries.hold_back(&mut actions, now);
    });
    let writes_the_pool = actions.iter().any(plan::Action::writes_the_pool);
    let mut pauses = vec![RESYNC];
    for (subject, outcome) in apply::actions(actions, &snapshot, context).await {
        let failure = match outcome {
            Ok(()) => None,
            Err(Halt::Failed(problem)) => Some(problem),
            Err(Halt::Overtaken) => {
                pauses.push(AFTER_OVERTAKEN);
                None
            }
            Err(Halt::TrialRefused(revision, problem)) => {
                outlook.note_refusal(revision, problem, now);
                None
            }
        };
        if let Some(problem) = &failure {
            warn!("{problem}");
            context.metrics.count_error(&key);
        }
        context.paces.with(&key, |pace| pace.retries.note(subject, failure, now));
    }
    if snapshot.pods.iter().any(|pod| pod.is_retiring()) {
        context.wake_retirements.wake(key.clone());
    }

    let (failure, retry_at) = context.paces.with(&key, |pace| (pace.retries.failure(), pace.retries.next_at()));
    // A write to the pool itself has outdated the snapshot, and its event brings the next pass.
    if failure.is_some() || !writes_the_pool {
        let status = status::of(&snapshot, &outlook, failure.as_ref(), now);
        context.metrics.observe(&key, &status, &snapshot.pods, &snapshot.signals);
        match context.paces.with(&key, |pace| pace.put_off(snapshot.stored(), &status, Instant::now())) {
            Some(lag) => pauses.push(lag),
            None => {
                apply::status(&snapshot.pool, &status, context).await?;
                context.paces.with(&key, |pace| pace.note_stored(Instant::now()));
            }
        }
    }
    let timers = wake_at.into_iter().chain(retry_at).map(|at| until(at, Utc::now()));
    Ok(timers.chain(pauses).min().unwrap_or(RESYNC))
}
