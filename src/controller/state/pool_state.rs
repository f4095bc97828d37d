//! All that a replica remembers of one pool. None of it is needed after a restart.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use paddock_api::{AutoWarmStatus, Explanation, PoolKey, Revision, RunnerPool, Time};
use paddock_core::{
    demand::{KnownJobs, QueueSearch, polled::PolledJobs},
    dispatch::Queue,
    forecast::Learning,
    pool::{DeletedPods, Drift, Retries, Throttle},
    provider::ListenerStatus,
    render::{Installation, Template},
};
use paddock_providers::ProviderState;
use paddock_runtime::{Bus, Error, KeyedMutex};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::change::Change;
use crate::metrics::PoolMetrics;

/// A pool as it was last seen, and its state. A handle may outlive the pool, and changes to the state are then lost.
#[derive(Clone)]
pub struct Pool {
    pub object: Arc<RunnerPool>,
    pub state: Arc<PoolState>,
}

impl Deref for Pool {
    type Target = RunnerPool;

    fn deref(&self) -> &RunnerPool {
        &self.object
    }
}

impl Pool {
    pub fn leader_state(&self) -> parking_lot::MutexGuard<'_, LeaderState> {
        self.state.leader.lock()
    }

    pub fn provider_state(&self) -> Arc<ProviderState> {
        self.leader_state().provider.clone()
    }
}

pub struct PoolState {
    pub(super) leader: Mutex<LeaderState>,
    pub deleted_pods: Mutex<DeletedPods>,
    pub metrics: Arc<Mutex<PoolMetrics>>,
    /// The locks and the failures are kept by template revision, so that a failing trial pod delays no older pod.
    pub registration_locks: KeyedMutex,
    pub registration_failures: Mutex<HashMap<String, RegistrationFailure>>,
    /// The deliveries that wait for the next write, and the lock that a write holds.
    pub next_deliveries: Mutex<Arc<DeliveryBatch>>,
    pub delivery_write: tokio::sync::Mutex<()>,
}

/// The part of a pool's state that is reset whenever the replica gains or loses the Lease.
pub struct LeaderState {
    pub throttle: Throttle,
    pub rendered: Option<Rendered>,
    pub retries: Retries,
    pub drift: Drift,
    pub quota_changed_at: Time,
    pub rollout_is_admitted: bool,
    /// For each late pod by UID: when its Events were last read, and the problem that they showed.
    pub pod_events: HashMap<String, (Time, Option<Explanation>)>,
    /// The proven generation and revision for which the pool's history is up to date.
    pub history_saved_for: (Option<i64>, Option<Revision>),
    /// For each pod by UID: how often retiring its runner has failed, and when to try again.
    pub retirements: HashMap<String, (u32, Time)>,
    pub polled: PolledJobs,
    pub learning: Option<Box<Learning>>,
    pub auto_warm: Option<AutoWarmStatus>,
    /// What the dispatcher last found, if Paddock dispatches the pool's jobs.
    pub queue: Option<Arc<Queue>>,
    pub queue_status: Option<ListenerStatus>,
    /// Among pools that share an account, the first keeps `queue_search` and `poll_budget_used_until` for all.
    pub queue_search: QueueSearch,
    pub poll_budget_used_until: Time,
    provider: Arc<ProviderState>,
}

/// A pool's template, and what it was rendered from.
pub struct Rendered {
    pub pool_version: Option<String>,
    pub installation: Arc<Installation>,
    pub template: Template,
}

#[derive(Clone)]
pub struct RegistrationFailure {
    pub error: Error,
    pub failures: u32,
    pub retry_at: Time,
    /// The pool at the time of the failure, because a change to the pool may fix the failure.
    pub pool: Arc<RunnerPool>,
}

#[derive(Default)]
pub struct DeliveryBatch {
    pub jobs: Mutex<KnownJobs>,
    pub stored: OnceCell<Result<(), Error>>,
}

impl PoolState {
    pub(super) fn new(pool: PoolKey, bus: &Bus<Change>) -> Self {
        Self {
            leader: Mutex::new(LeaderState::new(pool, bus.clone())),
            deleted_pods: Mutex::default(),
            metrics: Arc::default(),
            registration_locks: KeyedMutex::default(),
            registration_failures: Mutex::default(),
            next_deliveries: Mutex::default(),
            delivery_write: Default::default(),
        }
    }
}

impl LeaderState {
    pub(super) fn new(pool: PoolKey, bus: Bus<Change>) -> Self {
        Self {
            throttle: Throttle::default(),
            rendered: None,
            retries: Retries::default(),
            drift: Drift::default(),
            quota_changed_at: Time::default(),
            rollout_is_admitted: false,
            pod_events: HashMap::new(),
            history_saved_for: (None, None),
            retirements: HashMap::new(),
            polled: PolledJobs::default(),
            learning: None,
            auto_warm: None,
            queue: None,
            queue_status: None,
            queue_search: QueueSearch::default(),
            poll_budget_used_until: Time::default(),
            provider: Arc::new(ProviderState::new(move || bus.publish(Change::Provider(pool.clone())))),
        }
    }
}
