//! Reconciles pools: takes a snapshot, gets a plan from `paddock_core`, makes its writes, and stores the status.
//!
//! Any write may be the last before a crash, and any read may be old. So a pod is deleted only once
//! no job can reach it, and no ReplicaSet is ever left to choose which pods go.

mod apply;
mod deregister;
mod observe;

use std::{sync::Arc, time::Duration};

use paddock_api::{PoolKey, Reason, RunnerPoolStatus};
use paddock_core::{
    backoff::Backoff,
    pool::{
        Snapshot,
        plan::{self, Action, Plan, Subject},
        status,
    },
};
use paddock_runtime::{Clock, Error, Retry};
use tokio::time::Instant;
use tracing::warn;

use crate::{
    metrics::ReplicaMetrics,
    state::{Cache, Change, LeaderState, Pool, PoolController},
};

pub use self::{apply::PoolWriter, observe::Observer};

/// Watches trigger reconciles. This periodic resync only limits the harm of a bug that misses an event.
const RESYNC: Duration = Duration::from_mins(10);
const AFTER_FAILURE: Backoff = Backoff::seconds(4, 4);

pub struct PoolReconciler {
    pub observer: Observer,
    pub writer: PoolWriter,
    pub metrics: Arc<ReplicaMetrics>,
    pub clock: Clock,
}

impl PoolController for PoolReconciler {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolSpec(pool)
            | Change::PoolStatus(pool)
            | Change::Pod(pool, _)
            | Change::PodDeleted(pool, _)
            | Change::Child(pool)
            | Change::Demand(pool)
            | Change::Provider(pool)
            | Change::Quota(pool) => vec![pool.clone()],
            Change::Policy | Change::Network | Change::WebhookSecrets | Change::Nodes | Change::PullSecrets => {
                cache.all_keys()
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let began = Instant::now();
        if let Some(rest) = pool.leader_state().throttle.delay_left(began.into_std()) {
            return Some(rest);
        }
        let outcome = self.pass(pool).await;
        self.metrics.reconciles.observe(began.elapsed().as_secs_f64());
        Some(outcome.unwrap_or_else(|error| self.after_error(pool, &error)))
    }
}

impl PoolReconciler {
    async fn pass(&self, pool: &Pool) -> Result<Duration, Error> {
        let snapshot = self.observer.snapshot(pool).await?;
        let now = self.clock.now();
        let Plan { mut actions, mut summary, wake_at } = plan::plan(&snapshot, now);
        pool.leader_state().throttle.note_pass(snapshot.pods.len(), Instant::now().into_std());
        pool.leader_state().retries.drop_not_due(&mut actions, now);
        pool.leader_state().drift.drop_not_due(&mut actions, pool, now);
        let writes_the_pool = actions.iter().any(Action::writes_the_pool);
        let trial = actions.iter().find_map(|action| match action {
            Action::CreateTrial { template, .. } => Some(template.revision.clone()),
            _ => None,
        });

        let mut pauses = vec![RESYNC];
        for (subject, outcome) in self.writer.apply(actions, pool, &snapshot).await {
            let mut failure = None;
            match (outcome, &trial) {
                (Ok(()), _) => {}
                (Err(error), Some(revision))
                    if subject == Subject::Trial && error.reason != Reason::KubernetesError =>
                {
                    summary.note_refusal(revision.clone(), error.condition(), now);
                }
                (Err(error), _) => {
                    pauses.push(self.after_error(pool, &error));
                    failure = (error.retry != Retry::Conflict).then(|| error.condition());
                }
            }
            pool.leader_state().retries.note(subject, failure, now);
        }

        let (failure, retry_at) = {
            let LeaderState { retries, drift, .. } = &*pool.leader_state();
            (retries.failure().or(drift.problem(pool, now)), [retries.next_at(), drift.next_at(now)])
        };
        // A write to the pool makes the snapshot stale, so the status is left to the reconcile that the write triggers.
        if failure.is_some() || !writes_the_pool {
            pauses.extend(
                self.store_status(pool, &snapshot, status::of(&snapshot, &summary, failure.as_ref(), now)).await?,
            );
        }
        let timers = wake_at.into_iter().chain(retry_at.into_iter().flatten()).map(|at| self.clock.until(at));
        Ok(timers.chain(pauses).min().unwrap_or(RESYNC))
    }

    /// Stores the status, unless the throttle delays the write. In that case it returns the delay.
    async fn store_status(
        &self,
        pool: &Pool,
        snapshot: &Snapshot,
        status: RunnerPoolStatus,
    ) -> Result<Option<Duration>, Error> {
        pool.state.metrics.lock().observe(&status, &snapshot.pods, &snapshot.signals);
        let delay =
            pool.leader_state().throttle.status_write_delay(snapshot.stored(), &status, Instant::now().into_std());
        if delay.is_none() {
            self.writer.store_status(pool, &status).await?;
            pool.leader_state().throttle.note_stored(Instant::now().into_std());
        }
        Ok(delay)
    }

    /// Logs and counts the error unless it is a conflict, and returns how long to wait.
    fn after_error(&self, pool: &Pool, error: &Error) -> Duration {
        if error.retry != Retry::Conflict {
            warn!("{error}");
            pool.state.metrics.lock().reconcile_errors += 1;
        }
        self.clock.until(error.retry_at(AFTER_FAILURE, 1, self.clock.now()))
    }
}
