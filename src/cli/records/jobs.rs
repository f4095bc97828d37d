//! `paddock jobs`: lists finished jobs.

use chrono::Utc;
use paddock_api::{Time, go_text};
use paddock_core::{
    job::{FinishedJob, ReportedBy},
    pod::Limit,
    records::{JobFilter, Resources},
};
use paddock_protocol::{Interruption, JobResult, usage::mebibytes};
use serde::Serialize;
use serde_json::json;

use super::{
    ask::{self, Selection},
    since::Since,
};
use crate::cli::{
    cluster::Cluster,
    outcome::{Outcome, say},
    output::{BAD, Cell, DOUBTFUL, GOOD, Report, age, draw},
    spreadsheet,
};

const COLUMNS: [&str; 12] =
    ["NAMESPACE", "POOL", "REPOSITORY", "WORKFLOW", "JOB", "RUN", "RESULT", "WAIT", "TIME", "CPU", "MEMORY", "AGE"];
/// These come from the job's own pod, where the job could have changed them.
const FROM_THE_POD: [&str; 18] = [
    "repository",
    "workflow",
    "job",
    "run",
    "attempt",
    "actor",
    "gitRef",
    "runUrl",
    "runnerVersion",
    "cpuSeconds",
    "throttledSeconds",
    "peakMemoryBytes",
    "peakDiskBytes",
    "cacheHits",
    "cacheMisses",
    "cacheFailures",
    "cacheRestoredBytes",
    "cacheSavedBytes",
];
const FROM_THE_AGENT: [&str; 4] = ["result", "interruption", "exceededLimit", "cause"];

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    pub selection: Selection,
    #[arg(long, value_name = "OWNER/NAME")]
    repository: Option<String>,
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    #[arg(long, value_name = "LOGIN")]
    actor: Option<String>,
    /// success, failure, cancelled, interrupted or unknown
    #[arg(long, value_parser = result)]
    result: Option<JobResult>,
    /// Only jobs that have ended since then, such as 7d, 12h or 2026-01-31
    #[arg(long)]
    since: Option<Since>,
    /// How many of the newest jobs to list, or 0 for all
    #[arg(long, default_value_t = 50)]
    limit: usize,
    #[arg(short, long, value_enum, default_value = "table")]
    output: Report,
}

fn result(word: &str) -> Result<JobResult, String> {
    let known = JobResult::ALL.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(word.trim()));
    known.ok_or_else(|| format!("write one of {}", JobResult::ALL.map(JobResult::as_str).join(", ")))
}

pub async fn run(flags: Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let Flags { selection, repository, workflow, actor, result, since, limit, output } = flags;
    let (pool, now) = (selection.pool_name(), Utc::now());
    let since = since.map(|since| since.time(now));
    let filter = JobFilter { pool, repository, workflow, actor, result, since, ..JobFilter::default() };
    let what = if filter == JobFilter::default() { "jobs" } else { "jobs that pass the filters" };
    let jobs = ask::jobs(filter, if limit == 0 { usize::MAX } else { limit }, selection.reach(), cluster).await?;
    match output {
        Report::Json => say!("{:#}", json!({"items": Vec::from_iter(jobs.iter().map(Item::of))})),
        Report::Csv => spreadsheet::print(&Vec::from_iter(jobs.iter().map(Row::of)))?,
        Report::Table if jobs.is_empty() => selection.say_nothing_found(what, cluster),
        Report::Table => {
            let lines = [COLUMNS.map(Cell::from).into()].into_iter().chain(jobs.iter().map(|job| cells(job, now)));
            draw(&Vec::from_iter(lines), (!selection.all_namespaces).into(), &mut Vec::new());
        }
    }
    if jobs.len() == limit && limit > 0 {
        anstream::eprintln!("These are the newest {limit}; --limit 0 lists all.");
    }
    Ok(Outcome::Good)
}

fn cells(job: &FinishedJob, now: Time) -> Vec<Cell> {
    let row = Row::of(job);
    let result = match job.result {
        _ if job.ran_out_of_memory() => Cell::from("interrupted (OOM)").styled(BAD),
        JobResult::Success => Cell::from(row.result).styled(GOOD),
        _ => Cell::from(row.result).styled(if job.has_failed() { BAD } else { DOUBTFUL }),
    };
    let known = |text: Option<String>| Cell::from(text.unwrap_or_default());
    vec![
        row.namespace.into(),
        row.pool.into(),
        row.repository.unwrap_or_default().into(),
        row.workflow.unwrap_or_default().into(),
        row.job.into(),
        known(row.run.map(|run| run.to_string())),
        result,
        known(job.wait().map(go_text)),
        known(job.duration().map(go_text)),
        known(row.cpu_seconds.map(|seconds| format!("{seconds:.1}s"))),
        known(row.peak_memory_bytes.map(mebibytes)),
        age(job.finished_at, now).into(),
    ]
}

#[derive(Serialize)]
struct Item<'a> {
    #[serde(flatten)]
    row: Row<'a>,
    /// The names of the fields that the job could have forged.
    unverified: Vec<&'static str>,
}

impl<'a> Item<'a> {
    fn of(job: &'a FinishedJob) -> Self {
        let of_agent = FROM_THE_AGENT.into_iter().filter(|_| job.reported_by == ReportedBy::Agent);
        let of_pod = FROM_THE_POD.into_iter().filter(|_| !job.was_refused());
        Self { row: Row::of(job), unverified: of_pod.chain(of_agent).collect() }
    }
}

/// Scripts read these fields, so they may be added to but never renamed or removed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    id: &'a str,
    namespace: &'a str,
    pool: &'a str,
    pod: &'a str,
    node: Option<&'a str>,
    repository: Option<&'a str>,
    workflow: Option<&'a str>,
    job: &'a str,
    run: Option<u64>,
    attempt: Option<u32>,
    actor: Option<&'a str>,
    git_ref: Option<&'a str>,
    run_url: Option<&'a str>,
    queued_at: Option<Time>,
    started_at: Option<Time>,
    finished_at: Time,
    wait_seconds: Option<f64>,
    duration_seconds: Option<f64>,
    warm: Option<bool>,
    result: &'static str,
    interruption: Option<Interruption>,
    exceeded_limit: Option<Limit>,
    cause: Option<&'a str>,
    reported_by: ReportedBy,
    runner_version: Option<&'a str>,
    image_digest: Option<&'a str>,
    cpu_request: Option<&'a str>,
    cpu_limit: Option<&'a str>,
    memory_request: Option<&'a str>,
    memory_limit: Option<&'a str>,
    disk_request: Option<&'a str>,
    disk_limit: Option<&'a str>,
    gpus: u32,
    cpu_seconds: Option<f64>,
    throttled_seconds: Option<f64>,
    peak_memory_bytes: Option<u64>,
    peak_disk_bytes: Option<u64>,
    cache_hits: Option<u64>,
    cache_misses: Option<u64>,
    cache_failures: Option<u64>,
    cache_restored_bytes: Option<u64>,
    cache_saved_bytes: Option<u64>,
}

impl<'a> Row<'a> {
    fn of(job: &'a FinishedJob) -> Self {
        let (run, resource) = (job.job.run.as_ref(), |name: &str| job.resources.get(name).map(String::as_str));
        let seconds = |length: std::time::Duration| length.as_millis() as f64 / 1000.0;
        Self {
            id: &job.id,
            namespace: &job.namespace,
            pool: &job.pool,
            pod: &job.pod,
            node: job.node.as_deref(),
            repository: run.map(|it| &*it.repository),
            workflow: run.map(|it| &*it.workflow),
            job: &job.job.name,
            run: run.map(|it| it.id),
            attempt: run.map(|it| it.attempt),
            actor: run.map(|it| &*it.actor),
            git_ref: run.map(|it| &*it.git_ref),
            run_url: job.run_url.as_deref(),
            queued_at: job.queued_at,
            started_at: job.started_at,
            finished_at: job.finished_at,
            wait_seconds: job.wait().map(seconds),
            duration_seconds: job.duration().map(seconds),
            warm: job.warm,
            result: job.result.as_str(),
            interruption: job.interruption,
            exceeded_limit: job.exceeded_limit,
            cause: job.cause.as_deref(),
            reported_by: job.reported_by,
            runner_version: job.runner_version.as_deref(),
            image_digest: job.image_digest.as_deref(),
            cpu_request: resource("cpu"),
            cpu_limit: resource("limits.cpu"),
            memory_request: resource("memory"),
            memory_limit: resource("limits.memory"),
            disk_request: resource("ephemeral-storage"),
            disk_limit: resource("limits.ephemeral-storage"),
            gpus: Resources::requested_for(job).gpu as u32,
            cpu_seconds: job.usage.map(|it| it.cpu_seconds()),
            throttled_seconds: job.usage.map(|it| it.throttled_seconds()),
            peak_memory_bytes: job.usage.map(|it| it.peak_memory_bytes),
            peak_disk_bytes: job.usage.map(|it| it.peak_disk_bytes),
            cache_hits: job.cache.map(|it| it.hits),
            cache_misses: job.cache.map(|it| it.misses),
            cache_failures: job.cache.map(|it| it.failures),
            cache_restored_bytes: job.cache.map(|it| it.restored_bytes),
            cache_saved_bytes: job.cache.map(|it| it.saved_bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::finished_job;

    #[test]
    fn scripts_get_the_same_fields_and_each_mark_names_one() {
        let item = json!(Item::of(&finished_job()));
        assert!(FROM_THE_POD.iter().chain(&FROM_THE_AGENT).all(|field| item.get(field).is_some()));
        insta::assert_json_snapshot!(item);
    }
}
