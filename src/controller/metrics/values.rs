//! The counters, gauges and histograms of each replica and each pool.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use kube::runtime::reflector::Store;
use paddock_api::{AutoWarmStatus, ConditionType, RunnerPoolStatus, Time, task::RunnerTask, time::until};
use paddock_core::{
    demand::Signals,
    job::FinishedJob,
    pod::{RunnerPod, Stage},
    records::{Resources, Totals},
};
use paddock_protocol::{JobResult, State, cache::CacheUse};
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
    /// How many records wait for the store. Only the leader exports this.
    pub backlog: AtomicUsize,
    pub dropped_records: AtomicU64,
    /// Only the leader watches tasks. It has one store for each scope that it watches.
    tasks: Mutex<Vec<Store<RunnerTask>>>,
}

impl Default for ReplicaMetrics {
    fn default() -> Self {
        Self {
            leading: AtomicBool::new(false),
            reconciles: Histogram::new(RECONCILES),
            backlog: AtomicUsize::new(0),
            dropped_records: AtomicU64::new(0),
            tasks: Mutex::default(),
        }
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
    /// The CPU seconds that the measured jobs have requested, and those that they have used.
    pub(super) job_cpu_seconds: [f64; 2],
    pub(super) cache: CacheUse,
    /// The fields below are exported only by a replica that has reconciled the pool.
    pub(super) was_reconciled: bool,
    /// Only the leader has gauges, so that a sum over the replicas is right.
    pub(super) gauges: Option<Gauges>,
    pub(super) pod_seconds: [f64; STATES.len()],
    /// The requests of the pods with a job and of those without, times how long they had them.
    pub(super) consumption: [Resources; 2],
    /// The idle time that the store has not been told of.
    unreported: Totals,
    /// How many placeholder pods the pool keeps, and what each requests.
    placeholders: (u32, Resources),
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
    /// What the pods that take room on a node request: those with a job, and those without.
    requests: [Resources; 2],
    pods_without_a_job: usize,
    pub auto_warm: Option<AutoWarmStatus>,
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
            job_cpu_seconds: [0.0; 2],
            cache: CacheUse::default(),
            was_reconciled: false,
            gauges: None,
            pod_seconds: Default::default(),
            consumption: Default::default(),
            unreported: Totals::default(),
            placeholders: Default::default(),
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
        self.cache += job.cache.unwrap_or_default();
        if let Some(duration) = job.duration() {
            self.durations.observe(duration.as_secs_f64());
        }
        if let Some(usage) = job.usage {
            self.job_cpu_seconds[0] += Totals::of(job).busy.cpu;
            self.job_cpu_seconds[1] += usage.cpu_seconds();
        }
    }

    pub fn set_placeholders(&mut self, count: u32, each: Resources) {
        self.add_pod_seconds();
        self.placeholders = (count, each);
    }

    pub fn take_idle_time(&mut self) -> Totals {
        self.add_pod_seconds();
        std::mem::take(&mut self.unreported)
    }

    pub fn drop_gauges(&mut self) {
        self.gauges = None;
    }

    pub(super) fn add_pod_seconds(&mut self) {
        let Some(Gauges { as_of, pods, requests: [busy, idle], pods_without_a_job, .. }) = &mut self.gauges else {
            return;
        };
        let elapsed = std::mem::replace(as_of, Instant::now()).elapsed().as_secs_f64();
        self.pod_seconds.iter_mut().zip(pods).for_each(|(total, count)| *total += f64::from(*count) * elapsed);
        let (placeholders, each) = (f64::from(self.placeholders.0), self.placeholders.1);
        let (busy, idle) = (*busy * elapsed, (*idle + each * placeholders) * elapsed);
        self.consumption = [self.consumption[0] + busy, self.consumption[1] + idle];
        self.unreported +=
            Totals { idle_seconds: (*pods_without_a_job as f64 + placeholders) * elapsed, idle, ..Totals::default() };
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
            if pod.report.waited_millis.is_some() && is_news(("took a job", &pod.uid)) {
                let was_warm = pod.was_warm(signals.ramp_window) == Some(true);
                *(if was_warm { &mut self.warm_hits } else { &mut self.warm_misses }) += 1;
            }
        }
        for (id, job) in signals.jobs.iter().flatten().filter(|(_, job)| job.runner.is_some()) {
            if let Some((queued, taken)) = job.queued_at.zip(job.taken_at).filter(|_| is_news(("waited", id))) {
                self.waits.observe(until(taken, queued).as_secs_f64());
            }
        }
        self.was_reconciled = true;
        let on_nodes = pods.iter().filter(|pod| pod.node.is_some() && !pod.is_over);
        let (busy, idle): (Vec<_>, Vec<_>) = on_nodes.partition(|pod| pod.stage() == Stage::Busy);
        self.gauges = Some(Gauges {
            as_of: Instant::now(),
            pods: [status.starting, status.idle, status.busy, status.held],
            pods_without_a_job: idle.len(),
            requests: [busy, idle].map(|pods| pods.iter().map(|pod| Resources::requested(&pod.amounts)).sum()),
            auto_warm: status.auto_warm,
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
