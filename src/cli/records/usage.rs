//! `paddock usage`: what jobs and idle runners have taken, and what that has cost.

use anyhow::ensure;
use chrono::{NaiveDate, Utc};
use clap::ValueEnum;
use paddock_api::Prices;
use paddock_core::records::{Answer, GIB, Group, Grouping, Question, Totals};
use serde::Serialize;
use serde_json::json;

use super::{
    ask::{self, Reach, Selection},
    since::Since,
};
use crate::cli::{
    cluster::Cluster,
    outcome::{Outcome, say},
    output::{Cell, Report, draw, rounded},
    spreadsheet,
};

const BAR_WIDTH: f64 = 24.0;
pub const NO_PRICES: &str = "To see money, have an administrator add prices to the policy, such as prices: {cpuHour: 0.04, memoryGibHour: 0.005}.";

#[derive(clap::Args)]
pub struct Flags {
    #[arg(long, value_enum, default_value = "repository")]
    by: By,
    /// The period begins with the day, in UTC, of this time, such as 7d or 2026-01-01
    #[arg(long, default_value = "30d")]
    since: Since,
    /// The first day that is left out, such as 2026-02-01
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<NaiveDate>,
    #[command(flatten)]
    pub selection: Selection,
    #[arg(short, long, value_enum, default_value = "table")]
    output: Report,
}

fn date(text: &str) -> Result<NaiveDate, &'static str> {
    text.trim().parse().map_err(|_| "write a date such as 2026-02-01")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Repository,
    Workflow,
    Pool,
    Namespace,
}

/// Scripts read these fields, so they may be added to but never renamed or removed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    namespace: Option<String>,
    pool: Option<String>,
    repository: Option<String>,
    workflow: Option<String>,
    jobs: u64,
    failed_jobs: u64,
    minutes: f64,
    idle_minutes: f64,
    /// These three are the pods' requests times their time, with a job and without.
    cpu_hours: f64,
    memory_gib_hours: f64,
    gpu_hours: f64,
    used_cpu_hours: f64,
    cost: Option<f64>,
    /// The part of the cost that no job has caused.
    idle_cost: Option<f64>,
    currency: Option<String>,
}

pub async fn run(flags: Flags, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let Flags { by, since, until, selection, output } = flags;
    let since = since.time(Utc::now()).date_naive();
    ensure!(
        until.is_none_or(|until| until > since),
        "the period begins on {since}, so --until must be later than that"
    );
    let (grouping, heading, reach) = match by {
        By::Repository => (Grouping::Repository, "REPOSITORY", selection.reach()),
        By::Workflow => (Grouping::Workflow, "WORKFLOW", selection.reach()),
        By::Pool => (Grouping::Pool, "POOL", selection.reach()),
        By::Namespace => {
            (Grouping::Namespace, "NAMESPACE", if selection.all_namespaces { Reach::All } else { Reach::Search })
        }
    };
    let question = Question::Totals { by: grouping, since, until, pool: selection.pool_name() };
    let answer = ask::one(question, reach, cluster).await?;
    let (rows, total) = rows(&answer);
    match output {
        Report::Json => say!("{:#}", json!({"since": since, "until": until, "items": rows, "total": total})),
        Report::Csv => spreadsheet::print(&rows)?,
        Report::Table if rows.is_empty() => selection.say_nothing_found(&format!("usage since {since}"), cluster),
        Report::Table => {
            let end = until.map_or("now".into(), |day| format!("the start of {day}"));
            say!(
                "From the start of {since} (UTC) until {end}. CPU and GiB hours are the pods' requests times their time.\n"
            );
            draw(&table(heading, &rows, &total), 0, &mut Vec::new());
            if answer.prices.is_none() {
                say!("\n{NO_PRICES}");
            }
        }
    }
    Ok(Outcome::Good)
}

/// Returns the rows, the largest first, and their total. That is the same for every grouping.
fn rows(Answer { groups, others, prices, .. }: &Answer) -> (Vec<Row>, Row) {
    let sum = |name: &str, totals| Row { name: name.into(), ..Row::of(&Group { totals, ..Group::default() }, prices) };
    let mut rows: Vec<_> = groups.iter().map(|group| Row::of(group, prices)).collect();
    rows.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
    rows.extend(others.map(|totals| sum("(others)", totals)));
    (rows, sum("total", groups.iter().map(|group| group.totals).chain(*others).sum::<Totals>()))
}

impl Row {
    fn of(group: &Group, prices: &Option<Prices>) -> Self {
        let Group { namespace, pool, repository, workflow, totals } = group.clone();
        let name = match (&namespace, &pool, repository.as_deref(), &workflow) {
            (Some(namespace), Some(pool), ..) => format!("{namespace}/{pool}"),
            (Some(namespace), ..) => namespace.clone(),
            (.., None, _) => "(idle runners)".into(),
            (.., Some(""), _) => "(unknown)".into(),
            (.., Some(repository), Some(workflow)) => format!("{repository}: {workflow}"),
            (.., Some(repository), None) => repository.into(),
        };
        let all = totals.busy + totals.idle;
        Self {
            name,
            namespace,
            pool,
            repository,
            workflow,
            jobs: totals.jobs as u64,
            failed_jobs: totals.failed_jobs as u64,
            minutes: rounded(totals.job_seconds / 60.0),
            idle_minutes: rounded(totals.idle_seconds / 60.0),
            cpu_hours: rounded(all.cpu / 3600.0),
            memory_gib_hours: rounded(all.memory / GIB / 3600.0),
            gpu_hours: rounded(all.gpu / 3600.0),
            used_cpu_hours: rounded(totals.used_cpu_seconds / 3600.0),
            cost: prices.as_ref().map(|prices| rounded(all.cost(prices))),
            idle_cost: prices.as_ref().map(|prices| rounded(totals.idle.cost(prices))),
            currency: prices.as_ref().map(|prices| prices.currency.0.clone()),
        }
    }

    fn weight(&self) -> f64 {
        self.cost.unwrap_or(self.minutes + self.idle_minutes)
    }

    /// The part that is idle is drawn lighter.
    fn bar(&self, largest: f64) -> String {
        let blocks = |weight: f64| (weight / largest * BAR_WIDTH).round() as usize;
        let (all, idle) = (blocks(self.weight()), blocks(self.idle_cost.unwrap_or(self.idle_minutes)));
        "█".repeat(all.saturating_sub(idle)) + &"░".repeat(idle)
    }
}

fn table(heading: &str, rows: &[Row], total: &Row) -> Vec<Vec<Cell>> {
    let largest = rows.iter().map(Row::weight).fold(0.0, f64::max);
    let has_gpus = total.gpu_hours > 0.0;
    let line = |row: &Row, bar: String| {
        let figures = [row.minutes, row.idle_minutes].map(|minutes| format!("{minutes:.1}"));
        let hours = [row.cpu_hours, row.used_cpu_hours, row.memory_gib_hours].into_iter();
        let rest = hours.chain(has_gpus.then_some(row.gpu_hours)).chain(row.cost).map(|it| format!("{it:.2}"));
        let cells = [row.name.clone(), row.jobs.to_string()].into_iter().chain(figures).chain(rest).map(Cell::from);
        cells.chain([Cell::or_blank(bar)]).collect()
    };
    let columns = [heading, "JOBS", "MINUTES", "IDLE MINUTES", "CPU HOURS", "CPU HOURS USED", "GIB HOURS"].into_iter();
    let columns = columns.chain(has_gpus.then_some("GPU HOURS")).chain(total.currency.as_deref());
    let heading = columns.map(Cell::from).chain([Cell::or_blank("█ jobs ░ idle".into())]).collect();
    let lines = rows.iter().map(|row| line(row, row.bar(largest)));
    [heading].into_iter().chain(lines).chain([line(total, String::new())]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_ordered_by_cost_and_add_up_with_idle_time_and_the_rest() {
        let answer = "
prices: {currency: eur, cpuHour: 2, memoryGibHour: 1}
groups:
- {repository: acme/long, totals: {jobs: 9, jobSeconds: 7200, busy: {cpu: 3600, memory: 0, gpu: 0}}}
- {totals: {idleSeconds: 3600, idle: {cpu: 7200, memory: 0, gpu: 0}}}
- {repository: acme/large, totals: {jobs: 1, jobSeconds: 3600, busy: {cpu: 3600, memory: 23192823398400, gpu: 0}}}
others: {jobs: 2, busy: {cpu: 1800, memory: 0, gpu: 0}}";
        let (rows, total) = rows(&serde_saphyr::from_str(answer).unwrap());
        let lines = rows.iter().map(|row| format!("{} {} {}", row.name, row.cost.unwrap(), row.bar(48.0)));
        assert_eq!(
            Vec::from_iter(lines),
            ["acme/large 8 ████", "(idle runners) 4 ░░", "acme/long 2 █", "(others) 1 █"]
        );
        assert_eq!(json!([total.jobs, total.cost, total.idle_cost, total.currency]), json!([12, 15.0, 4.0, "EUR"]));
    }
}
