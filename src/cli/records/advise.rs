//! `paddock advise`: the requests that measured use supports, what they would save, and the patch that sets them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{NaiveTime, Utc};
use k8s_openapi::api::core::v1::ResourceRequirements;
use kube::{Resource, api::GetParams};
use paddock_api::{Prices, RunnerPool, Time};
use paddock_core::{
    job::FinishedJob,
    records::{
        Answer, GIB, Group, Grouping, JobFilter, Question, Resources, Totals,
        advice::{FEWEST_JOBS, Sizing, bytes_text, cores_text},
    },
    simulation::Replay,
};
use paddock_protocol::text::one_line;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ask::{self, Selection},
    since::Since,
    usage::NO_PRICES,
};
use crate::cli::{
    cluster::{Cluster, resolved},
    outcome::{Outcome, say},
    output::{BAD, Cell, Report, draw, rounded},
    spreadsheet,
};

const MOST_STARVED: usize = 5000;

#[derive(clap::Args)]
pub struct Flags {
    /// Use the jobs from the day, in UTC, of this time on, such as 7d or 2026-01-01
    #[arg(long, default_value = "14d")]
    since: Since,
    #[command(flatten)]
    pub selection: Selection,
    #[arg(short, long, value_enum, default_value = "table")]
    output: Report,
}

/// The advice for a pool, or for one of its workflows as if that had a pool of its own. Scripts read these fields.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    pool: String,
    repository: Option<String>,
    workflow: Option<String>,
    measured_jobs: u64,
    peak_cpu: String,
    peak_memory: String,
    cpu_request: String,
    memory_request: String,
    advised_cpu: String,
    advised_memory: String,
    /// These three are for the period, and are negative if the pods need more.
    saved_cpu_hours: f64,
    saved_memory_gib_hours: f64,
    saving: Option<f64>,
    currency: Option<String>,
    /// The names of the jobs, with commas between.
    out_of_memory: String,
    throttled: String,
    /// A JSON patch of the pool.
    patch: Option<String>,
    /// Where `autoWarm` would save: the goal that matches the pool's fixed count, the floor to go with it, and what it saves each day.
    auto_warm_percent: Option<u8>,
    auto_warm_replicas: Option<u32>,
    auto_warm_saved_hours_per_day: Option<f64>,
    auto_warm_saving_per_day: Option<f64>,
}

pub async fn run(Flags { since, selection, output }: Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (since, name, reach) = (since.time(Utc::now()).date_naive(), selection.pool_name(), selection.reach());
    let totals = |by, pool| Question::Totals { by, since, until: None, pool };
    let Answer { groups: of_pools, prices, .. } =
        ask::one(totals(Grouping::Pool, name.clone()), reach, cluster).await?;
    let of_workflows = ask::one(totals(Grouping::PoolAndWorkflow, name.clone()), reach, cluster).await?.groups;
    let start = since.and_time(NaiveTime::MIN).and_utc();
    let filter = JobFilter { pool: name, since: Some(start), only_starved: true, ..JobFilter::default() };
    let starved = ask::jobs(filter, MOST_STARVED, reach, cluster).await?;

    let (namespace, mut rows) = ((!selection.all_namespaces).then_some(&*cluster.namespace), Vec::new());
    for pool in resolved(cluster.list(namespace, &Default::default()).await?) {
        let key = pool.key();
        let is_own = |group: &&Group| {
            group.totals.jobs > 0.0
                && group.namespace.as_ref() == Some(&key.namespace)
                && group.pool.as_ref() == Some(&key.name)
        };
        let Some((whole, sizing)) = of_pools.iter().find(is_own).zip(Sizing::of(&pool)) else { continue };
        let starved: Vec<_> = starved.iter().filter(|job| job.pool_key() == key).collect();
        let resized = sizing.resized(sizing.supported(&whole.totals, &starved));
        let patch =
            if resized.is_empty() { None } else { Some(patch(&stored(&pool, cluster).await?, &pool, &resized)) };
        let learnt = auto_warm(&pool, start, cluster).await?;
        let cost =
            |((_, hours), prices): ((u8, f64), &Prices)| rounded((sizing.requests() * hours * 3600.0).cost(prices));
        rows.push(Row {
            patch,
            auto_warm_percent: learnt.map(|(percent, _)| percent),
            auto_warm_replicas: learnt.map(|_| floor(&pool)),
            auto_warm_saved_hours_per_day: learnt.map(|(_, hours)| rounded(hours)),
            auto_warm_saving_per_day: learnt.zip(prices.as_ref()).map(cost),
            ..Row::of(whole, &sizing, &starved, &prices)
        });
        rows.extend(of_workflows.iter().filter(is_own).map(|group| Row::of(group, &sizing, &starved, &prices)));
    }
    match output {
        Report::Json => say!("{:#}", json!({"since": since, "items": rows})),
        Report::Csv => spreadsheet::print(&rows)?,
        Report::Table if rows.is_empty() => {
            selection.say_nothing_found(&format!("pools with jobs since {since}"), cluster)
        }
        Report::Table => {
            say!(
                "From the jobs since {since}. Savings are for that time. A workflow's line shows what it would need in a pool of its own."
            );
            rows.chunk_by(|_, next| next.repository.is_some()).try_for_each(print)?;
            if prices.is_none() {
                say!("\n{NO_PRICES}");
            }
        }
    }
    Ok(Outcome::Good)
}

/// The replay knows only a count that never changes, so a pool with schedules gets no advice.
async fn auto_warm(pool: &RunnerPool, since: Time, cluster: &Cluster) -> anyhow::Result<Option<(u8, f64)>> {
    if pool.spec.auto_warm.is_some() || pool.spec.replicas == 0 || !pool.spec.schedules.is_empty() {
        return Ok(None);
    }
    Ok(Replay::of(&ask::arrivals(pool, since, cluster).await?, pool).saving_over(pool.spec.replicas, floor(pool)))
}

/// A pool that is not told of its jobs needs one runner to notice them.
fn floor(pool: &RunnerPool) -> u32 {
    (!pool.spec.capabilities().assigns_jobs).into()
}

impl Row {
    fn of(group: &Group, sizing: &Sizing, starved: &[&FinishedJob], prices: &Option<Prices>) -> Self {
        let Group { namespace, pool, repository, workflow, totals } = group.clone();
        let is_own = |job: &&FinishedJob| {
            let run = job.job.run.clone().unwrap_or_default();
            repository.is_none() || repository == Some(run.repository) && workflow == Some(run.workflow)
        };
        let starved: Vec<_> = starved.iter().copied().filter(is_own).collect();
        let names = |test: fn(&FinishedJob) -> bool| {
            let names: BTreeSet<_> = starved.iter().filter(|job| test(job)).map(|job| &*job.job.name).collect();
            one_line(&Vec::from_iter(names).join(", "), 1000)
        };
        let (now, advised) = (sizing.requests(), sizing.supported(&totals, &starved));
        let Totals { job_seconds, idle_seconds, .. } = totals;
        let saved: Resources = (now + advised * -1.0) * (job_seconds + idle_seconds);
        Self {
            namespace: namespace.unwrap_or_default(),
            pool: pool.unwrap_or_default(),
            measured_jobs: totals.measured_jobs as u64,
            peak_cpu: cores_text(totals.peak_cores),
            peak_memory: bytes_text(totals.peak_memory_bytes),
            cpu_request: cores_text(now.cpu),
            memory_request: bytes_text(now.memory),
            advised_cpu: cores_text(advised.cpu),
            advised_memory: bytes_text(advised.memory),
            saved_cpu_hours: rounded(saved.cpu / 3600.0),
            saved_memory_gib_hours: rounded(saved.memory / GIB / 3600.0),
            saving: prices.as_ref().map(|prices| rounded(saved.cost(prices))),
            currency: prices.as_ref().map(|prices| prices.currency.0.clone()),
            out_of_memory: names(FinishedJob::ran_out_of_memory),
            throttled: names(FinishedJob::was_throttled),
            repository,
            workflow,
            ..Self::default()
        }
    }

    fn name(&self) -> String {
        match self.repository.as_ref().zip(self.workflow.as_ref()) {
            None => "(the whole pool)".into(),
            Some((repository, _)) if repository.is_empty() => "(unknown)".into(),
            Some((repository, workflow)) => format!("{repository}: {workflow}"),
        }
    }
}

/// Prints a pool's row, which is first, and those of its workflows.
fn print(rows: &[Row]) -> anyhow::Result<()> {
    let [pool, workflows @ ..] = rows else { return Ok(()) };
    let Row { namespace, pool: name, cpu_request, memory_request, .. } = pool;
    say!("\nPool {namespace}/{name} requests {cpu_request} of CPU and {memory_request} of memory for each pod.");
    let cells = |row: &Row| {
        let saving = match row.saving.zip(row.currency.as_ref()) {
            Some((saving, currency)) => format!("{:.2} {currency}", (saving * 100.0).round() / 100.0 + 0.0),
            None => format!("{:.1} CPU hours, {:.1} GiB hours", row.saved_cpu_hours, row.saved_memory_gib_hours),
        };
        let figures = [&row.peak_cpu, &row.peak_memory, &row.advised_cpu, &row.advised_memory, &saving];
        [row.name().into(), row.measured_jobs.into()].into_iter().chain(figures.map(Cell::from)).collect()
    };
    let heading = ["WORKFLOW", "JOBS", "MOST CPU", "PEAK MEMORY", "ADVISED CPU", "ADVISED MEMORY", "SAVING"];
    draw(
        &Vec::from_iter([heading.map(Cell::from).into()].into_iter().chain(rows.iter().map(cells))),
        0,
        &mut Vec::new(),
    );
    for row in workflows {
        for (what, jobs) in [("Out of memory", &row.out_of_memory), ("Throttled", &row.throttled)] {
            if !jobs.is_empty() {
                say!("{BAD}{what}{BAD:#} in {}: {jobs}", row.name());
            }
        }
    }
    match &pool.patch {
        Some(patch) => {
            say!("kubectl -n {namespace} patch runnerpool {name} --type=json -p {}", shlex::try_quote(patch)?)
        }
        None if (pool.measured_jobs as f64) < FEWEST_JOBS => {
            say!("Requests are lowered only after {FEWEST_JOBS} jobs.")
        }
        None => say!("Its present requests need no change."),
    }
    if let Some((percent, hours)) = pool.auto_warm_percent.zip(pool.auto_warm_saved_hours_per_day) {
        let money = pool.auto_warm_saving_per_day.zip(pool.currency.as_ref());
        let money = money.map(|(saving, currency)| format!(" ({saving:.2} {currency})")).unwrap_or_default();
        say!("autoWarm would start as many jobs at once, {percent}%, with {hours:.0} fewer idle hours a day{money}:");
        let patch =
            json!({"spec": {"replicas": pool.auto_warm_replicas, "autoWarm": {"instantStartPercent": percent}}});
        say!("kubectl -n {namespace} patch runnerpool {name} --type=merge -p '{patch}'");
    }
    Ok(())
}

/// The pool exactly as it is stored, because a JSON patch fails on any path that is not there.
async fn stored(pool: &RunnerPool, cluster: &Cluster) -> anyhow::Result<Value> {
    let key = pool.key();
    let request = kube::core::Request::new(RunnerPool::url_path(&(), Some(&key.namespace)));
    Ok(cluster.client.request(request.get(&key.name, &GetParams::default())?).await?)
}

fn patch(stored: &Value, with_class: &RunnerPool, resized: &BTreeMap<&str, ResourceRequirements>) -> String {
    let (mut wanted, merged) = (stored.clone(), json!(with_class.spec.template));
    let position = |list: &Value, name: &str| list.as_array()?.iter().position(|it| it["name"] == name);
    for (name, resources) in resized {
        let is_init = position(&merged["spec"]["initContainers"], name).is_some();
        let list = &mut wanted["spec"]["template"]["spec"][if is_init { "initContainers" } else { "containers" }];
        match position(list, name) {
            Some(index) => list[index]["resources"] = json!(resources),
            None => {
                let added = json!({"name": name, "resources": resources});
                *list = list.as_array().into_iter().flatten().cloned().chain([added]).collect();
            }
        }
    }
    json!(json_patch::diff(stored, &wanted)).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn the_patch_gives_the_advised_requests_and_shows_nothing_else_of_the_pool() {
        for fields in [
            "",
            "docker: {}, template: {metadata: {labels: {a: hush}}}",
            "docker: {}, template: {spec: {initContainers: [{name: dind}], containers: [{name: runner, env: [{name: A, value: hush}]}]}}",
            "containerJobs: {}, template: {spec: {containers: [{name: job, resources: {limits: {cpu: 8, memory: 1Gi}}}]}}",
        ] {
            let spec = format!("{{organization: acme, {fields}}}");
            let (pool, mut stored) =
                (pool_from_yaml(&spec), json!({"spec": serde_saphyr::from_str::<Value>(&spec).unwrap()}));
            let wanted = Resources { cpu: 3.0, memory: 6.0 * GIB, gpu: 0.0 };
            let patch = patch(&stored, &pool, &Sizing::of(&pool).unwrap().resized(wanted));
            json_patch::patch(&mut stored, &serde_json::from_str::<json_patch::Patch>(&patch).unwrap()).unwrap();
            assert_eq!(Sizing::of(&pool_from_yaml(&stored["spec"].to_string())).unwrap().requests(), wanted, "{patch}");
            assert!(!patch.contains("hush"), "{patch}");
        }
    }
}
