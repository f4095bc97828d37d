//! The table `days`, which has the totals of each day, so that a month's usage does not read a month's jobs.

use chrono::NaiveDate;
use paddock_core::{
    job::FinishedJob,
    records::{Group, Grouping, IdleDay, Totals},
};
use sqlx::{Row, any::AnyRow};

use crate::statement::{Statement, Value};

#[derive(Clone, Copy, PartialEq)]
enum Combine {
    Sum,
    Max,
}

fn figures(totals: &mut Totals) -> [(&'static str, Combine, &mut f64); 14] {
    [
        ("jobs", Combine::Sum, &mut totals.jobs),
        ("failed_jobs", Combine::Sum, &mut totals.failed_jobs),
        ("measured_jobs", Combine::Sum, &mut totals.measured_jobs),
        ("job_seconds", Combine::Sum, &mut totals.job_seconds),
        ("busy_cpu", Combine::Sum, &mut totals.busy.cpu),
        ("busy_memory", Combine::Sum, &mut totals.busy.memory),
        ("busy_gpu", Combine::Sum, &mut totals.busy.gpu),
        ("used_cpu_seconds", Combine::Sum, &mut totals.used_cpu_seconds),
        ("idle_seconds", Combine::Sum, &mut totals.idle_seconds),
        ("idle_cpu", Combine::Sum, &mut totals.idle.cpu),
        ("idle_memory", Combine::Sum, &mut totals.idle.memory),
        ("idle_gpu", Combine::Sum, &mut totals.idle.gpu),
        ("peak_memory_bytes", Combine::Max, &mut totals.peak_memory_bytes),
        ("peak_cores", Combine::Max, &mut totals.peak_cores),
    ]
}

fn number(day: NaiveDate) -> i64 {
    day.to_epoch_days().into()
}

/// Adds a job to the day on which it has ended.
pub fn add_job(job: &FinishedJob) -> Statement {
    let [repository, workflow] = job.job.run.as_ref().map_or(["", ""], |run| [&run.repository, &run.workflow]);
    let names = [&*job.namespace, &job.pool, repository, workflow, ""];
    upsert(job.finished_at.date_naive(), names, Totals::of(job), None)
}

/// A term's sums only grow, so the higher is the newer.
pub fn set_idle(idle: &IdleDay) -> Statement {
    upsert(idle.day, [&idle.namespace, &idle.pool, "", "", &idle.term], idle.totals, Some(Combine::Max))
}

fn upsert(day: NaiveDate, names: [&str; 5], mut totals: Totals, for_all: Option<Combine>) -> Statement {
    let figures = figures(&mut totals);
    let key = ["namespace", "pool", "repository", "workflow", "term"].into_iter().zip(names.map(Value::from));
    let values = figures.iter().map(|(column, _, figure)| (*column, Value::Float(**figure)));
    let mut upsert = Statement::insert("days", key.chain([("day", number(day).into())]).chain(values));
    let mut before = " ON CONFLICT (day, namespace, pool, repository, workflow, term) DO UPDATE SET ";
    for (it, combine, _) in figures {
        upsert.push(&[std::mem::replace(&mut before, ", "), it]);
        match for_all.unwrap_or(combine) {
            Combine::Sum => upsert.push(&[" = days.", it, " + excluded.", it]),
            // The two databases have different names for the greater of two values.
            Combine::Max => upsert.push(&[" = CASE WHEN days.", it, " > excluded.", it]).push(&[
                " THEN days.",
                it,
                " ELSE excluded.",
                it,
                " END",
            ]),
        };
    }
    upsert
}

/// The groups that have taken the most time come first.
pub fn select(
    by: Grouping,
    namespace: Option<&str>,
    pool: Option<&str>,
    since: NaiveDate,
    until: Option<NaiveDate>,
) -> Statement {
    const NONE: &str = "CAST(NULL AS TEXT)";
    const REPOSITORY: &str = "CASE WHEN term = '' THEN repository END";
    const WORKFLOW: &str = "CASE WHEN term = '' THEN workflow END";
    let [a, b, c, d] = match by {
        Grouping::Namespace => ["namespace", NONE, NONE, NONE],
        Grouping::Pool => ["namespace", "pool", NONE, NONE],
        Grouping::Repository => [NONE, NONE, REPOSITORY, NONE],
        Grouping::Workflow => [NONE, NONE, REPOSITORY, WORKFLOW],
        Grouping::PoolAndWorkflow => ["namespace", "pool", REPOSITORY, WORKFLOW],
    };
    let mut select = Statement::new("SELECT ");
    select.push(&[a, ", ", b, ", ", c, ", ", d]);
    for (it, combine, _) in figures(&mut Totals::default()) {
        select.push(&[if combine == Combine::Sum { ", sum(" } else { ", max(" }, it, ") AS ", it]);
    }
    select.push(&[" FROM days WHERE day >= "]).bind(number(since));
    select.and("day <", until.map(number)).and("namespace =", namespace).and("pool =", pool);
    select.push(&[" GROUP BY 1, 2, 3, 4 ORDER BY sum(job_seconds + idle_seconds) DESC, 1, 2, 3, 4"]);
    select
}

pub fn read(row: &AnyRow) -> sqlx::Result<Group> {
    let mut totals = Totals::default();
    for (column, _, figure) in figures(&mut totals) {
        *figure = row.try_get(column)?;
    }
    let name = |index: usize| row.try_get(index);
    Ok(Group { namespace: name(0)?, pool: name(1)?, repository: name(2)?, workflow: name(3)?, totals })
}

pub fn delete(before: NaiveDate) -> Statement {
    let mut delete = Statement::new("DELETE FROM days WHERE day < ");
    delete.bind(number(before));
    delete
}
