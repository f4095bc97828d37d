//! Prometheus metrics. Labels never hold text that a job chooses, and a pool's series go with it.

mod encode;

use std::{
    collections::{BTreeMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use prometheus_client::metrics::histogram::Histogram;

use crate::{
    api::{ConditionType, PoolKey, RunnerPoolStatus, Time, time::until},
    demand::Signals,
    github::Quotas,
    pool::RunnerPod,
    protocol::{JobResult, State},
};

const STATES: [State; 4] = [State::Starting, State::Idle, State::Busy, State::Held];
const WAITS: [f64; 10] = [1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 600.0, 1800.0];
const JOBS: [f64; 10] = [10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 10800.0];
const RECONCILES: [f64; 9] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.5, 2.0, 10.0];

pub struct Metrics(Arc<Mutex<Books>>);

struct Books {
    leading: bool,
    reconciles: Histogram,
    /// `None` for a pool that this replica has never reconciled.
    pools: BTreeMap<PoolKey, Option<Box<Book>>>,
}

struct Book {
    /// `None` unless we lead, so that a sum over the replicas is right.
    gauges: Option<Gauges>,
    pod_seconds: [f64; STATES.len()],
    jobs: [u64; JobResult::ALL.len()],
    warm_hits: u64,
    warm_misses: u64,
    reconcile_errors: u64,
    start_ups: Histogram,
    waits: Histogram,
    durations: Histogram,
}

struct Gauges {
    as_of: Instant,
    pods: [u32; STATES.len()],
    desired: u32,
    waiting: u32,
    ready: bool,
    saturated: bool,
    token_expires_at: Option<Time>,
    /// Digests of the moments that the last look found, so that each is counted once.
    seen: HashSet<u64>,
}

impl Default for Book {
    fn default() -> Self {
        Self {
            gauges: None,
            pod_seconds: Default::default(),
            jobs: Default::default(),
            warm_hits: 0,
            warm_misses: 0,
            reconcile_errors: 0,
            start_ups: Histogram::new(WAITS),
            waits: Histogram::new(WAITS),
            durations: Histogram::new(JOBS),
        }
    }
}

impl Book {
    fn let_time_pass(&mut self) {
        let Some(Gauges { as_of, pods, .. }) = &mut self.gauges else { return };
        let elapsed = std::mem::replace(as_of, Instant::now()).elapsed().as_secs_f64();
        self.pod_seconds.iter_mut().zip(pods).for_each(|(total, count)| *total += f64::from(*count) * elapsed);
    }
}

impl Default for Metrics {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Books {
            leading: false,
            reconciles: Histogram::new(RECONCILES),
            pools: BTreeMap::new(),
        })))
    }
}

/// The pools' gauges are exported until this is dropped.
pub(super) struct Leading<'a>(&'a Metrics);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        let mut books = self.0.0.lock();
        books.leading = false;
        books.pools.values_mut().flatten().for_each(|book| book.gauges = None);
    }
}

impl Metrics {
    pub(super) fn lead(&self) -> Leading<'_> {
        self.0.lock().leading = true;
        Leading(self)
    }

    /// Only the watch opens a pool's book, so that a late reconcile cannot bring a deleted pool's series back.
    pub(super) fn admit(&self, pool: &PoolKey) {
        self.0.lock().pools.entry(pool.clone()).or_default();
    }

    pub(super) fn forget(&self, pool: &PoolKey) {
        self.0.lock().pools.remove(pool);
    }

    fn write(&self, pool: &PoolKey, entry: impl FnOnce(&mut Book)) {
        self.0.lock().pools.get_mut(pool).map(|book| entry(book.get_or_insert_default())).unwrap_or_default();
    }

    pub fn count_reconcile(&self, took: Duration) {
        self.0.lock().reconciles.observe(took.as_secs_f64());
    }

    pub fn count_error(&self, pool: &PoolKey) {
        self.write(pool, |book| book.reconcile_errors += 1);
    }

    pub fn count_job(&self, pool: &PoolKey, pod: &RunnerPod, result: JobResult) {
        self.write(pool, |book| {
            book.jobs[result as usize] += 1;
            pod.busy_since
                .zip(pod.finished_at)
                .inspect(|(start, end)| book.durations.observe(until(*end, *start).as_secs_f64()));
        });
    }

    pub fn observe(&self, pool: &PoolKey, status: &RunnerPoolStatus, pods: &[Arc<RunnerPod>], signals: &Signals) {
        self.write(pool, |book| {
            book.let_time_pass();
            let (before, mut seen) = (book.gauges.take().map(|gauges| gauges.seen), HashSet::new());
            // What a new leader finds at its first look was the old one's to count.
            let mut is_news = |moment: (&str, &str)| {
                let mut hasher = DefaultHasher::new();
                moment.hash(&mut hasher);
                seen.insert(hasher.finish());
                before.as_ref().is_some_and(|before| !before.contains(&hasher.finish()))
            };
            for pod in pods {
                if let Some(since) = pod.listening_since.filter(|_| is_news(("listened", &pod.uid))) {
                    book.start_ups.observe(until(since, pod.created_at).as_secs_f64());
                }
                match pod.report.waited_millis.filter(|_| is_news(("took a job", &pod.uid))) {
                    Some(idled) if u128::from(idled) < signals.ramp_window.as_millis() => book.warm_misses += 1,
                    Some(_) => book.warm_hits += 1,
                    None => {}
                }
            }
            for (id, job) in signals.jobs.iter().flatten().filter(|(_, job)| job.runner.is_some()) {
                if let Some((queued, taken)) = job.queued_at.zip(job.taken_at).filter(|_| is_news(("waited", id))) {
                    book.waits.observe(until(taken, queued).as_secs_f64());
                }
            }
            book.gauges = Some(Gauges {
                as_of: Instant::now(),
                pods: [status.starting, status.idle, status.busy, status.held],
                desired: status.desired,
                waiting: status.waiting_jobs,
                ready: status.finding(ConditionType::Ready, true).is_some(),
                saturated: status.finding(ConditionType::Saturated, true).is_some(),
                token_expires_at: status.token_expires_at,
                seen,
            });
        });
    }

    pub(super) fn render(&self, quotas: &Arc<Quotas>) -> String {
        self.0.lock().pools.values_mut().flatten().for_each(|book| book.let_time_pass());
        encode::text(self.0.clone(), quotas.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Job, Report};

    #[test]
    fn a_thousand_jobs_add_no_series_and_a_pools_series_go_with_it() {
        let (metrics, pool) = (Metrics::default(), PoolKey::new("ci", "build"));
        let signals = Signals { ramp_window: Duration::from_secs(3), ..Signals::default() };
        let render = || metrics.render(&Arc::default());
        let series = || render().lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect::<Vec<_>>();
        let with_no_pool = series();
        metrics.admit(&pool);
        metrics.observe(&pool, &RunnerPoolStatus::default(), &[], &signals);
        let with_no_job = series();

        for number in 0..1000 {
            let job = Some(Job { name: format!("job {number}"), run: None });
            let report = Report { job, waited_millis: Some(number * 10), ..Report::default() };
            let pod = Arc::new(RunnerPod { uid: number.to_string(), report, ..RunnerPod::default() });
            (0..2).for_each(|_| {
                metrics.observe(&pool, &RunnerPoolStatus::default(), std::slice::from_ref(&pod), &signals)
            });
            metrics.count_job(&pool, &pod, JobResult::ALL[number as usize % 5]);
        }
        assert_eq!(series(), with_no_job);
        for line in [
            r#"paddock_jobs_total{namespace="ci",pool="build",result="interrupted"} 200"#,
            r#"paddock_job_starts_total{namespace="ci",pool="build",warm="miss"} 300"#,
        ] {
            assert!(render().contains(line), "{}", render());
        }

        metrics.forget(&pool);
        metrics.count_error(&pool);
        assert_eq!(series(), with_no_pool);
    }
}
