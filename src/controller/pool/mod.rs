//! Reconciles pools: takes a snapshot, gets a plan from `paddock_core`, makes its writes, and stores the status.
//!
//! Any write may be the last before a crash, and any read may be old. So a pod is deleted only once
//! no job can reach it, and no ReplicaSet is ever left to choose which pods go.

mod apply;
mod deregister;
mod observe;

use std::{sync::Arc, time::Duration};

use paddock_api::{PoolKey, Reason, RunnerPool, RunnerPoolStatus, class::ClassInUse};
use paddock_core::{
    backoff::Backoff,
    pool::{
        FleetInputs, Snapshot,
        plan::{self, Action, Plan, Subject},
        status,
    },
};
use paddock_runtime::{Clock, Error, Retry};
use tokio::time::Instant;
use tracing::warn;

use crate::{
    fleet::{Classes, Pacing, Shares},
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
    pub classes: Arc<Classes>,
    pub shares: Arc<Shares>,
    pub pacing: Pacing,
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
            | Change::Wave(pool)
            | Change::Quota(pool) => vec![pool.clone()],
            // A class's own controller wakes the pools that a wave reaches, but not those whose class has gone or come.
            Change::Classes => cache.keys_where(|pool| self.classes.choose(pool).is_err() != lacks_its_class(pool)),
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

fn lacks_its_class(pool: &RunnerPool) -> bool {
    pool.stored_status().conditions.iter().any(|it| it.reason == Reason::ClassUnavailable.to_string())
}

impl PoolReconciler {
    async fn pass(&self, pool: &Pool) -> Result<Duration, Error> {
        let class = self.classes.choose(pool);
        if let Some(class) = class.clone().ok().filter(|it| it.as_ref() != pool.class_in_use() && !pool.is_deleting()) {
            // The pool's spec is merged with the class in its status, so this write triggers the real reconcile.
            let class = class.map(|class| ClassInUse { class, since: self.clock.now(), ..ClassInUse::default() });
            self.writer.store_status(pool, &RunnerPoolStatus { class, ..pool.stored_status().clone() }).await?;
            return Ok(RESYNC);
        }
        let has_resource_quota = self.observer.cache.fleet.has_resource_quota(&pool.key().namespace);
        let fleet = FleetInputs {
            share: self.shares.of(pool),
            has_resource_quota,
            class_problem: class.err(),
            rollout_must_wait: false,
        };
        let mut snapshot = self.observer.snapshot(pool, fleet).await?;
        let (now, mut pauses) = (self.clock.now(), vec![RESYNC]);
        let mut planned = plan::plan(&snapshot, now);
        if !self.pacing.admits(pool, &snapshot, &planned.summary) {
            snapshot.fleet.rollout_must_wait = true;
            planned = plan::plan(&snapshot, now);
            pauses.push(Pacing::RECHECK);
        }
        let Plan { mut actions, mut summary, wake_at } = planned;
        self.shares.ask(pool, &summary.want);
        pool.provider_state().set_capacity(summary.job_capacity);
        pool.leader_state().throttle.note_pass(snapshot.pods.len(), Instant::now().into_std());
        pool.leader_state().retries.drop_not_due(&mut actions, now);
        pool.leader_state().drift.drop_not_due(&mut actions, pool, now);
        let permit = self.shares.permit(pool, actions.iter().filter(|it| it.creates_a_pod()).count() as u32, None);
        let mut permitted = 0..permit.pods;
        actions.retain(|action| !action.creates_a_pod() || permitted.next().is_some());
        let writes_the_pool = actions.iter().any(Action::writes_the_pool);
        let trial = actions.iter().find_map(|action| match action {
            Action::CreateTrial { template, .. } => Some(template.revision.clone()),
            _ => None,
        });

        let outcomes = self.writer.apply(actions, pool, &snapshot).await;
        drop(permit);
        for (subject, outcome) in outcomes {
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
