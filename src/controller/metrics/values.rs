//! The counters, gauges and histograms of each replica and each pool.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use kube::runtime::reflector::Store;
use paddock_api::{ConditionType, RunnerPoolStatus, Time, task::RunnerTask, time::until};
use paddock_core::{demand::Signals, job::FinishedJob, pod::RunnerPod};
use paddock_protocol::{JobResult, State};
use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

pub const STATES: [State; 4] = [State::Starting, State::Idle, State::Busy, State::Held];
const WAITS: [f64; 10] = [1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 600.0, 1800.0];
const JOBS: [f64; 10] = [10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 10800.0];
const RECONCILES: [f64; 9] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.0, 10.0];

pub struct ReplicaMetrics {
    pub(super) leading: AtomicBool,
    pub reconciles: Histogram,
    /// Only the leader watches tasks. It has one store for each scope that it watches.
    tasks: Mutex<Vec<Store<RunnerTask>>>,
}

impl Default for ReplicaMetrics {
    fn default() -> Self {
        Self { leading: AtomicBool::new(false), reconciles: Histogram::new(RECONCILES), tasks: Mutex::default() }
    }
}

impl ReplicaMetrics {
    pub fn set_leading(&self, leading: bool) {
        self.leading.store(leading, Relaxed);
        self.tasks.lock().clear();
    }

    pub fn export_tasks(&self, store: Store<RunnerTask>) {
        self.tasks.lock().push(store);
    }

    pub(super) fn tasks(&self) -> Vec<Arc<RunnerTask>> {
        self.tasks.lock().iter().flat_map(Store::state).collect()
    }
}

#[derive(Debug)]
pub struct PoolMetrics {
    /// Any replica can record a job, so every replica exports `jobs` and `durations` from the start.
    pub(super) jobs: [u64; JobResult::ALL.len()],
    pub(super) durations: Histogram,
    /// The fields below are exported only by a replica that has reconciled the pool.
    pub(super) was_reconciled: bool,
    /// Only the leader has gauges, so that a sum over the replicas is right.
    pub(super) gauges: Option<Gauges>,
    pub(super) pod_seconds: [f64; STATES.len()],
    pub(super) warm_hits: u64,
    pub(super) warm_misses: u64,
    pub reconcile_errors: u64,
    pub(super) start_ups: Histogram,
    pub(super) waits: Histogram,
}

#[derive(Debug)]
pub struct Gauges {
    as_of: Instant,
    pub pods: [u32; STATES.len()],
    pub desired: u32,
    pub waiting: Option<u32>,
    pub ready: bool,
    pub saturated: bool,
    /// Whether each of the status's warnings applies.
    pub warnings: [bool; RunnerPoolStatus::WARNINGS.len()],
    pub token_expires_at: Option<Time>,
    /// Hashes of the runner starts, job starts and waits that the last reconcile saw, so that each is counted once.
    seen: HashSet<u64>,
}

impl Default for PoolMetrics {
    fn default() -> Self {
        Self {
            jobs: Default::default(),
            durations: Histogram::new(JOBS),
            was_reconciled: false,
            gauges: None,
            pod_seconds: Default::default(),
            warm_hits: 0,
            warm_misses: 0,
            reconcile_errors: 0,
            start_ups: Histogram::new(WAITS),
            waits: Histogram::new(WAITS),
        }
    }
}

impl PoolMetrics {
    pub fn count_job(&mut self, job: &FinishedJob) {
        self.jobs[job.result as usize] += 1;
        if let Some(duration) = job.duration() {
            self.durations.observe(duration.as_secs_f64());
        }
    }

    pub fn drop_gauges(&mut self) {
        self.gauges = None;
    }

    pub(super) fn add_pod_seconds(&mut self) {
        let Some(Gauges { as_of, pods, .. }) = &mut self.gauges else { return };
        let elapsed = std::mem::replace(as_of, Instant::now()).elapsed().as_secs_f64();
        self.pod_seconds.iter_mut().zip(pods).for_each(|(total, count)| *total += f64::from(*count) * elapsed);
    }

    pub fn observe(&mut self, status: &RunnerPoolStatus, pods: &[Arc<RunnerPod>], signals: &Signals) {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        self.add_pod_seconds();
        let before = self.gauges.take().map(|gauges| gauges.seen);
        let mut seen = HashSet::new();
        // A new leader's first reconcile counts nothing, because the previous leader has counted what it finds.
        let mut is_news = |moment: (&str, &str)| {
            let hash = HASHER.hash_one(moment);
            seen.insert(hash);
            before.as_ref().is_some_and(|before| !before.contains(&hash))
        };
        for pod in pods {
            if let Some(since) = pod.listening_since.filter(|_| is_news(("listened", &pod.uid))) {
                self.start_ups.observe(until(since, pod.created_at).as_secs_f64());
            }
            let queued_at = pod.reserved.as_ref().map(|reserved| reserved.reservation.queued_at);
            if let Some((queued, taken)) = queued_at.zip(pod.busy_since).filter(|_| is_news(("waited", &pod.uid))) {
                self.waits.observe(until(taken, queued).as_secs_f64());
            }
            match pod.report.waited_millis.filter(|_| is_news(("took a job", &pod.uid))) {
                Some(_) if queued_at.is_some() && pod.listening_since <= queued_at => self.warm_hits += 1,
                Some(_) if queued_at.is_some() => self.warm_misses += 1,
                Some(idled) if u128::from(idled) < signals.ramp_window.as_millis() => self.warm_misses += 1,
                Some(_) => self.warm_hits += 1,
                None => {}
            }
        }
        for (id, job) in signals.jobs.iter().flatten().filter(|(_, job)| job.runner.is_some()) {
            if let Some((queued, taken)) = job.queued_at.zip(job.taken_at).filter(|_| is_news(("waited", id))) {
                self.waits.observe(until(taken, queued).as_secs_f64());
            }
        }
        self.was_reconciled = true;
        self.gauges = Some(Gauges {
            as_of: Instant::now(),
            pods: [status.starting, status.idle, status.busy, status.held],
            desired: status.desired,
            waiting: status.waiting_jobs,
            warnings: status.warnings().map(|warning| warning.is_some()),
            ready: status.finding(ConditionType::Ready, true).is_some(),
            saturated: status.finding(ConditionType::Saturated, true).is_some(),
            token_expires_at: status.token_expires_at,
            seen,
        });
    }
}
