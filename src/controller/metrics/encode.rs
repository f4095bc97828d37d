//! The name, help and labels of every metric. `docs/monitoring.md` lists them for users.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use paddock_api::{PoolKey, Prices, RunnerPoolStatus, Time, task::RunnerTask};
use paddock_protocol::JobResult;
use paddock_providers::Quotas;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text::encode},
    metrics::{TypedMetric, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

use super::values::{Gauges, PoolMetrics, ReplicaMetrics, STATES};

type Labels<'a> = Vec<(&'static str, &'a str)>;

pub struct Scrape {
    pub replica: Arc<ReplicaMetrics>,
    pub pools: BTreeMap<PoolKey, Arc<Mutex<PoolMetrics>>>,
    pub quotas: Arc<Quotas>,
    pub prices: Option<Prices>,
    pub now: Time,
}

impl Scrape {
    pub fn text(self) -> String {
        let (mut registry, mut text) = (Registry::with_prefix("paddock"), String::new());
        registry.register_collector(Box::new(self));
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        text
    }
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let leading = ConstGauge::new(i64::from(self.replica.leading.load(Relaxed)));
        family(&mut out, "leader", "Whether this replica leads", [(vec![], leading)])?;
        let reconciles = self.replica.reconciles.clone();
        family(&mut out, "reconcile_seconds", "How long a pass over a pool takes", [(vec![], reconciles)])?;
        let backlog = (vec![], ConstGauge::new(self.replica.backlog.load(Relaxed) as u64));
        let backlog = self.replica.leading.load(Relaxed).then_some(backlog);
        family(&mut out, "store_backlog", "Records of jobs that wait for the store", backlog)?;
        let dropped = [(vec![], ConstCounter::new(self.replica.dropped_records.load(Relaxed)))];
        family(&mut out, "store_dropped_records", "Records that found no room in the backlog", dropped)?;
        let mut locked: Vec<_> = self.pools.iter().map(|(key, metrics)| (key, metrics.lock())).collect();
        locked.iter_mut().for_each(|(_, metrics)| metrics.add_pod_seconds());
        pools(
            &mut out,
            &locked.iter().map(|(key, metrics)| (*key, &**metrics)).collect::<Vec<_>>(),
            self.prices.as_ref(),
        )?;
        tasks(&mut out, &self.replica.tasks())?;
        github(&mut out, &self.quotas, self.now)
    }
}

fn pools(out: &mut DescriptorEncoder, pools: &[(&PoolKey, &PoolMetrics)], prices: Option<&Prices>) -> fmt::Result {
    let all =
        || pools.iter().map(|(key, metrics)| (vec![("namespace", &*key.namespace), ("pool", &*key.name)], *metrics));
    let reconciled = || all().filter(|(_, metrics)| metrics.was_reconciled);
    let led = || reconciled().filter_map(|(pool, metrics)| Some((pool, metrics.gauges.as_ref()?)));
    let gauge = |read: fn(&Gauges) -> Option<i64>| {
        led().filter_map(move |(pool, gauges)| Some((pool, ConstGauge::new(read(gauges)?))))
    };
    let histogram =
        |read: fn(&PoolMetrics) -> &Histogram| reconciled().map(move |(pool, metrics)| (pool, read(metrics).clone()));
    let (states, results) = (STATES.map(|state| state.as_str()), JobResult::ALL.map(JobResult::as_str));

    let pods = led().flat_map(|(pool, gauges)| split(pool, "state", states, gauges.pods.map(ConstGauge::new)));
    family(out, "pods", "Pods in each state", pods)?;
    let seconds = reconciled()
        .flat_map(|(pool, metrics)| split(pool, "state", states, metrics.pod_seconds.map(ConstCounter::new)));
    family(out, "pod_seconds", "Time that pods have spent in each state", seconds)?;
    let costs = prices.into_iter().flat_map(|prices| {
        let cost = move |metrics: &PoolMetrics| metrics.consumption.map(|it| ConstCounter::new(it.cost(prices)));
        reconciled().flat_map(move |(pool, metrics)| split(pool, "state", ["busy", "idle"], cost(metrics)))
    });
    family(out, "cost", "What the pods' requests have cost, at the policy's prices", costs)?;
    let cpu = all().flat_map(|(pool, metrics)| {
        split(pool, "kind", ["requested", "used"], metrics.job_cpu_seconds.map(ConstCounter::new))
    });
    family(out, "job_cpu_seconds", "CPU time of the jobs whose end this replica recorded", cpu)?;
    let jobs = all().flat_map(|(pool, metrics)| split(pool, "result", results, metrics.jobs.map(ConstCounter::new)));
    family(out, "jobs", "Jobs whose end this replica recorded", jobs)?;
    let calls = all().flat_map(|(pool, PoolMetrics { cache, .. })| {
        split(
            pool,
            "result",
            ["hit", "miss", "failure"],
            [cache.hits, cache.misses, cache.failures].map(ConstCounter::new),
        )
    });
    family(out, "cache_requests", "Lookups in the cache, and the lookups and saves that it failed", calls)?;
    let bytes = all().flat_map(|(pool, PoolMetrics { cache, .. })| {
        split(
            pool,
            "direction",
            ["restored", "saved"],
            [cache.restored_bytes, cache.saved_bytes].map(ConstCounter::new),
        )
    });
    family(out, "cache_bytes", "What jobs have restored from the cache and saved to it", bytes)?;
    let starts = reconciled().flat_map(|(pool, metrics)| {
        split(pool, "warm", ["hit", "miss"], [metrics.warm_hits, metrics.warm_misses].map(ConstCounter::new))
    });
    family(out, "job_starts", "Jobs that found a runner waiting, and jobs that waited for one", starts)?;
    let errors = reconciled().map(|(pool, metrics)| (pool, ConstCounter::new(metrics.reconcile_errors)));
    family(out, "reconcile_errors", "Passes over the pool that failed", errors)?;

    family(out, "desired_runners", "Idle runners wanted", gauge(|it| Some(it.desired.into())))?;
    family(
        out,
        "waiting_jobs",
        "Jobs that have been announced and have no runner",
        gauge(|it| it.waiting.map(Into::into)),
    )?;
    let learnt = gauge(|it| Some(it.auto_warm?.count.into()));
    family(out, "auto_warm_runners", "Idle runners that the forecast calls for", learnt)?;
    let expected = gauge(|it| Some(it.auto_warm?.expected_jobs_per_hour.into()));
    family(out, "expected_jobs_per_hour", "The rate of jobs that the forecast's count is for", expected)?;
    let percents = led().filter_map(|(pool, gauges)| Some((pool, gauges.auto_warm?))).flat_map(|(pool, it)| {
        let percents =
            [it.asked_percent, it.achieved_percent.unwrap_or_default()].map(|it| ConstGauge::new(i64::from(it)));
        split(pool, "kind", ["asked", "achieved"], percents).take(1 + usize::from(it.achieved_percent.is_some()))
    });
    family(out, "instant_start_percent", "The share of jobs that find a runner ready under autoWarm", percents)?;
    family(out, "pool_ready", "The condition Ready", gauge(|it| Some(it.ready.into())))?;
    family(out, "pool_saturated", "The condition Saturated", gauge(|it| Some(it.saturated.into())))?;
    let conditions = RunnerPoolStatus::WARNINGS.map(|(kind, _)| kind.to_string());
    let warnings = led().flat_map(|(pool, gauges)| {
        split(
            pool,
            "condition",
            conditions.each_ref().map(String::as_str),
            gauges.warnings.map(|it| ConstGauge::new(i64::from(it))),
        )
    });
    family(out, "pool_warning", "Whether a condition needs a person, apart from what Ready says", warnings)?;
    let expiry = gauge(|it| Some(it.token_expires_at?.timestamp()));
    family(out, "token_expiry_timestamp_seconds", "When the registration token expires", expiry)?;

    family(
        out,
        "pod_startup_seconds",
        "From a pod's creation until its runner listens",
        histogram(|it| &it.start_ups),
    )?;
    family(out, "job_wait_seconds", "From a job's announcement until it has a runner", histogram(|it| &it.waits))?;
    family(
        out,
        "job_duration_seconds",
        "From a job's start until its end",
        all().map(|(pool, it)| (pool, it.durations.clone())),
    )
}

fn tasks(out: &mut DescriptorEncoder, tasks: &[Arc<RunnerTask>]) -> fmt::Result {
    let describe = |task: &Arc<RunnerTask>| {
        let phase = task.status.as_ref().map(|status| status.phase).unwrap_or_default();
        (task.key(), format!("{phase:?}"), task.spec.schedule.is_some().to_string())
    };
    let described: Vec<_> = tasks.iter().map(describe).collect();
    let series = described.iter().map(|(key, phase, scheduled)| {
        let labels = vec![
            ("namespace", &*key.namespace),
            ("task", &*key.name),
            ("phase", &**phase),
            ("scheduled", &**scheduled),
        ];
        (labels, ConstGauge::new(1))
    });
    family(out, "task_phase", "The phase of the task's latest run", series)
}

fn github(out: &mut DescriptorEncoder, quotas: &Quotas, now: Time) -> fmt::Result {
    let (calls, levels) = (quotas.calls(), quotas.levels(now));
    let calls = calls.iter().map(|(status, count)| {
        (vec![("status", status.as_ref().map_or("none", |status| status.as_str()))], ConstCounter::new(*count))
    });
    family(out, "github_calls", "Calls to GitHub's REST API", calls)?;
    let hourly = || levels.iter().map(|level| (vec![("owner", &*level.owner), ("quota", &*level.id)], level.hourly));
    let secrets =
        levels.iter().map(|level| (vec![("quota", &*level.id), ("secret", &*level.secret)], ConstGauge::new(1)));
    family(out, "github_quota_secret", "A Secret whose credential draws on the quota", secrets)?;
    let remaining = hourly().map(|(quota, hourly)| (quota, ConstGauge::new(hourly.remaining)));
    family(
        out,
        "github_quota_remaining",
        "Calls left in this hour's core quota, as this replica last heard",
        remaining,
    )?;
    family(
        out,
        "github_quota_limit",
        "Calls allowed in an hour",
        hourly().map(|(quota, it)| (quota, ConstGauge::new(it.limit))),
    )
}

/// Returns one series for each of the `values` of an extra `label`.
fn split<'a, M, const N: usize>(
    pool: Labels<'a>,
    label: &'static str,
    values: [&'a str; N],
    metrics: [M; N],
) -> impl Iterator<Item = (Labels<'a>, M)> {
    values.into_iter().map(move |value| [&pool[..], &[(label, value)]].concat()).zip(metrics)
}

fn family<'a, M: EncodeMetric + TypedMetric>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels<'a>, M)>,
) -> fmt::Result {
    let mut out = out.encode_descriptor(name, help, None, M::TYPE)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(out.encode_family(&labels)?))
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use paddock_core::{
        demand::{JobProgress, Signals},
        job::FinishedJob,
        pod::RunnerPod,
    };
    use paddock_protocol::{Job, Report};
    use paddock_runtime::Clock;

    use super::*;
    use crate::fixtures::finished_job;

    #[test]
    fn a_thousand_jobs_add_no_series_and_each_counts_once() {
        let metrics = Arc::<Mutex<PoolMetrics>>::default();
        let text = || {
            let pools = [(PoolKey::new("ci", "build"), metrics.clone())].into();
            Scrape {
                replica: Arc::default(),
                pools,
                quotas: Quotas::new(Clock::system(), || {}),
                prices: None,
                now: Time::UNIX_EPOCH,
            }
            .text()
        };
        let series = || text().lines().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect::<Vec<_>>();
        assert!(
            text().contains("paddock_jobs_total{") && !text().contains("paddock_job_starts_total{"),
            "on a standby"
        );
        let mut signals = Signals { ramp_window: Duration::from_secs(3), ..Signals::default() };
        metrics.lock().observe(&RunnerPoolStatus::default(), &[], &signals);
        let with_no_job = series();

        for number in 0..1000 {
            let job = Some(Job { name: format!("job {number}"), run: None });
            let report = Report { job, waited_millis: Some(number * 10), ..Report::default() };
            let pod = Arc::new(RunnerPod { uid: number.to_string(), report, ..RunnerPod::default() });
            let taken_at = Time::from_timestamp(7, 0);
            let waited = JobProgress { queued_at: Some(Time::UNIX_EPOCH), taken_at, runner: Some(pod.name.clone()) };
            signals.jobs = Some([(number.to_string(), waited)].into());
            (0..2).for_each(|_| {
                metrics.lock().observe(&RunnerPoolStatus::default(), std::slice::from_ref(&pod), &signals)
            });
            metrics.lock().count_job(&FinishedJob { result: JobResult::ALL[number as usize % 5], ..finished_job() });
        }
        assert_eq!(series(), with_no_job);
        for line in [
            r#"paddock_jobs_total{namespace="ci",pool="build",result="interrupted"} 200"#,
            r#"paddock_job_starts_total{namespace="ci",pool="build",warm="miss"} 300"#,
            r#"paddock_job_wait_seconds_sum{namespace="ci",pool="build"} 7000.0"#,
            r#"paddock_job_duration_seconds_sum{namespace="ci",pool="build"} 90000.0"#,
        ] {
            assert!(text().contains(line), "{}", text());
        }
    }
}
