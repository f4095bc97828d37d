//! The reconciler: [`observe`] takes a snapshot, [`plan`] decides, [`apply`] writes, and [`status`]
//! says what came of it. Only the first and the third do I/O.
//!
//! Any write may be the last before a crash, and any read may be old. What is deleted in a hurry is
//! therefore only what can never again run a job; all else is left to the agent's SIGTERM rule.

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
pub mod render;
mod replica_set;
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

use self::apply::Halt;
pub use self::{
    apply::retire,
    budget::Budget,
    departures::Departures,
    deployment::WarmSet,
    pace::Paces,
    pod::{Owner, RunnerPod, Stage},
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
    context.metrics.count_reconcile(&key, began.elapsed(), matches!(outcome, Err(Halt::Failed(_))));
    Action::requeue(match outcome {
        Ok(pause) => pause,
        Err(Halt::Overtaken) => {
            debug!("something changed under the plan");
            AFTER_OVERTAKEN
        }
        Err(Halt::Failed(problem) | Halt::TrialRefused(_, problem)) => {
            warn!("{problem}");
            AFTER_FAILURE
        }
    })
}

async fn pass(pool: Arc<RunnerPool>, context: &Context) -> Result<Duration, Halt> {
    let snapshot = observe::snapshot(pool, context).await?;
    let (key, now) = (snapshot.pool.key(), Utc::now());
    context.paces.with(&key, |pace| pace.note_pass(snapshot.pods.len(), Instant::now()));
    let mut plan = plan::plan(&snapshot, now);
    let failure = match apply::actions(&plan.actions, &snapshot, context).await {
        Ok(()) => None,
        Err(Halt::TrialRefused(revision, problem)) => {
            plan.outlook.note_refusal(revision, problem, now);
            None
        }
        Err(Halt::Failed(problem)) => Some(problem),
        Err(Halt::Overtaken) => return Err(Halt::Overtaken),
    };
    let mut lag = None;
    // A write to the pool itself has outdated the snapshot, and its event brings the next pass.
    if failure.is_some() || !plan.actions.iter().any(plan::Action::writes_the_pool) {
        let status = status::of(&snapshot, &plan.outlook, failure.as_ref(), now);
        context.metrics.observe(&key, &status, &snapshot.pods, &snapshot.signals);
        lag = context.paces.with(&key, |pace| pace.put_off(snapshot.stored(), &status, Instant::now()));
        if lag.is_none() {
            apply::status(&snapshot.pool, &status, context).await?;
            context.paces.with(&key, |pace| pace.note_stored(Instant::now()));
        }
    }
    match failure {
        Some(problem) => Err(Halt::Failed(problem)),
        None => Ok(plan.wake_at.map(|at| until(at, Utc::now())).into_iter().chain(lag).fold(RESYNC, Duration::min)),
    }
}
