//! The name, help and labels of every metric. `docs/monitoring.md` lists them for users.

use std::{fmt, sync::Arc};

use chrono::Utc;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text::encode},
    metrics::{TypedMetric, counter::ConstCounter, gauge::ConstGauge, histogram::Histogram},
    registry::Registry,
};

use super::{Book, Books, Gauges, STATES};
use crate::{github::Quotas, protocol::JobResult};

type Labels<'a> = Vec<(&'static str, &'a str)>;

struct Scrape {
    books: Arc<Mutex<Books>>,
    quotas: Arc<Quotas>,
}

pub fn text(books: Arc<Mutex<Books>>, quotas: Arc<Quotas>) -> String {
    let (mut registry, mut text) = (Registry::with_prefix("paddock"), String::new());
    registry.register_collector(Box::new(Scrape { books, quotas }));
    encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let books = self.books.lock();
        family(
            &mut out,
            "leader",
            "Whether this replica leads",
            [(vec![], ConstGauge::new(i64::from(books.leading)))],
        )?;
        family(
            &mut out,
            "reconcile_seconds",
            "How long a pass over a pool takes",
            [(vec![], books.reconciles.clone())],
        )?;
        pools(&mut out, &books)?;
        github(&mut out, &self.quotas)
    }
}

fn pools(out: &mut DescriptorEncoder, books: &Books) -> fmt::Result {
    let all = || {
        books.pools.iter().filter_map(|(key, book)| {
            Some((vec![("namespace", &*key.namespace), ("pool", &*key.name)], book.as_deref()?))
        })
    };
    let led = || all().filter_map(|(pool, book)| Some((pool, book.gauges.as_ref()?)));
    let gauge = |read: fn(&Gauges) -> Option<i64>| {
        led().filter_map(move |(pool, gauges)| Some((pool, ConstGauge::new(read(gauges)?))))
    };
    let histogram = |read: fn(&Book) -> &Histogram| all().map(move |(pool, book)| (pool, read(book).clone()));
    let (states, results) = (STATES.map(|state| state.as_str()), JobResult::ALL.map(JobResult::as_str));

    let pods = led().flat_map(|(pool, gauges)| split(pool, "state", states, gauges.pods.map(ConstGauge::new)));
    family(out, "pods", "Pods in each state", pods)?;
    let seconds = all().flat_map(|(pool, book)| split(pool, "state", states, book.pod_seconds.map(ConstCounter::new)));
    family(out, "pod_seconds", "Time that pods have spent in each state", seconds)?;
    let jobs = all().flat_map(|(pool, book)| split(pool, "result", results, book.jobs.map(ConstCounter::new)));
    family(out, "jobs", "Jobs whose end this replica recorded while it led", jobs)?;
    let starts = all().flat_map(|(pool, book)| {
        split(pool, "warm", ["hit", "miss"], [book.warm_hits, book.warm_misses].map(ConstCounter::new))
    });
    family(out, "job_starts", "Jobs that found a runner waiting, and jobs that waited for one", starts)?;
    let errors = all().map(|(pool, book)| (pool, ConstCounter::new(book.reconcile_errors)));
    family(out, "reconcile_errors", "Passes over the pool that failed", errors)?;

    family(out, "desired_runners", "Idle runners wanted", gauge(|it| Some(it.desired.into())))?;
    family(
        out,
        "waiting_jobs",
        "Jobs that have been announced and have no runner",
        gauge(|it| Some(it.waiting.into())),
    )?;
    family(out, "pool_ready", "The condition Ready", gauge(|it| Some(it.ready.into())))?;
    family(out, "pool_saturated", "The condition Saturated", gauge(|it| Some(it.saturated.into())))?;
    let expiry = gauge(|it| Some(it.token_expires_at?.timestamp()));
    family(out, "token_expiry_timestamp_seconds", "When the registration token expires", expiry)?;

    family(
        out,
        "pod_startup_seconds",
        "From a pod's creation until its runner listens",
        histogram(|it| &it.start_ups),
    )?;
    family(out, "job_wait_seconds", "From a job's announcement until it has a runner", histogram(|it| &it.waits))?;
    family(out, "job_duration_seconds", "From a job's start until its end", histogram(|it| &it.durations))
}

fn github(out: &mut DescriptorEncoder, quotas: &Quotas) -> fmt::Result {
    let (calls, levels) = (quotas.calls(), quotas.levels(Utc::now()));
    let calls = calls.iter().map(|(status, count)| {
        (vec![("status", status.as_ref().map_or("none", |status| status.as_str()))], ConstCounter::new(*count))
    });
    family(out, "github_calls", "Calls to GitHub's REST API", calls)?;
    let hourly = || levels.iter().map(|level| (vec![("owner", &*level.owner), ("quota", &*level.id)], level.hourly));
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

/// One series for each value of one more label.
fn split<'a, M, const N: usize>(
    pool: Labels<'a>,
    label: &'static str,
    values: [&'static str; N],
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
