//! Plans the waves of each class, and stores its status.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use kube::{Api, ResourceExt};
use paddock_api::{
    Explanation, Reason, RunnerPool, Time,
    class::{ClassRevision, RunnerClass},
    policy::PolicyInForce,
};
use paddock_core::{
    fleet::{
        class_choice,
        waves::{self, Rollout},
    },
    notice::Notice,
};
use paddock_runtime::{Clock, Error, Events, Live, Retry, write};
use parking_lot::RwLock;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::state::{Cache, Change};

/// Every job changes its pool's status, so the changes of this long are handled together.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
const RESYNC: Duration = Duration::from_mins(10);

pub struct Classes {
    pub api: Api<RunnerClass>,
    pub cache: Arc<Cache>,
    pub policy: Live<PolicyInForce>,
    pub events: Events,
    pub clock: Clock,
    pub rollouts: RwLock<HashMap<String, Rollout>>,
}

impl Classes {
    /// The revision that `pool` is to have, or why it must keep the one that it has.
    pub fn choose(&self, pool: &RunnerPool) -> Result<Option<ClassRevision>, String> {
        let (policy, fleet) = (self.policy.load(), &self.cache.fleet);
        let Some(name) = policy.class_of(pool) else { return Ok(None) };
        let labels = fleet.labels(&pool.key().namespace).unwrap_or_default();
        class_choice::choose(pool, name, &labels, |name| fleet.class(name), self.rollouts.read().get(name))
    }

    /// Runs for as long as this replica leads.
    pub async fn run(&self) {
        let changed = self.cache.bus.subscribe_if(|change| {
            matches!(change, Change::Classes | Change::Policy | Change::PoolSpec(_) | Change::PoolStatus(_))
        });
        loop {
            self.rollouts.write().retain(|name, _| self.cache.fleet.class(name).is_some());
            let mut pause = RESYNC;
            for (_, class) in self.cache.fleet.classes.filter(|_| true) {
                pause = pause.min(match self.reconcile(&class).await.map_err(Error::from) {
                    Ok(wake_at) => wake_at.map_or(RESYNC, |at| self.clock.until(at)),
                    Err(error) if error.retry == Retry::Conflict => AFTER_FAILURE,
                    Err(error) => {
                        warn!(class = class.name_any(), "the class's status cannot be stored: {error}");
                        AFTER_FAILURE
                    }
                });
            }
            sleep(BETWEEN_ROUNDS).await;
            let _ = timeout(pause, changed.next()).await;
        }
    }

    async fn reconcile(&self, class: &RunnerClass) -> kube::Result<Option<Time>> {
        let (name, fleet, now, policy) =
            (class.name_any(), &self.cache.fleet, self.clock.now(), self.policy.load_full());
        let all = self.cache.objects();
        let is_admitted = |pool: &RunnerPool| class.admits(&fleet.labels(&pool.key().namespace).unwrap_or_default());
        let uses_it =
            |pool: &&RunnerPool| policy.class_of(pool) == Some(&name) && !pool.is_deleting() && is_admitted(pool);
        let pools: Vec<&RunnerPool> = all.iter().map(Arc::as_ref).filter(uses_it).collect();
        let rollout = class.revision(|name| fleet.class(name)).map(|latest| {
            let (rollouts, nobody) = (self.rollouts.read(), BTreeSet::new());
            let chosen = rollouts.get(&name).filter(|it| it.latest == latest).map_or(&nobody, |it| &it.updated);
            waves::plan(class, &latest, &pools, chosen, now)
        });
        let status = match &rollout {
            Ok(rollout) => rollout.status(class, &pools, now),
            Err(error) => waves::status_with(
                class,
                Err(Explanation::new(Reason::ClassUnavailable, error.to_string())),
                pools.len(),
                now,
            ),
        };
        // The status is stored before any pool acts on it, so that a new leader does not try a failed edit again.
        if class.status.as_ref() != Some(&status) {
            fleet.classes.refresh(&write::status(&self.api, class, &status).await?);
        }
        let Ok(rollout) = rollout else { return Ok(None) };
        let has_just_failed =
            rollout.has_failed && class.status.as_ref().is_none_or(|it| it.failed_revision != status.failed_revision);
        let (failure, wake_at) = (rollout.state.clone().err().filter(|_| has_just_failed), rollout.wake_at);
        self.rollouts.write().insert(name, rollout);
        let is_behind = |pool: &&&RunnerPool| self.choose(pool).is_ok_and(|it| it.as_ref() != pool.class_in_use());
        pools.iter().filter(is_behind).for_each(|pool| self.cache.bus.publish(Change::Wave(pool.key())));
        if let Some(failure) = failure {
            self.events.publish(class, &Notice::Warning(failure)).await;
        }
        Ok(wake_at)
    }
}
