//! The tables `jobs` and `logs`.

use chrono::DateTime;
use paddock_api::Time;
use paddock_core::{
    job::FinishedJob,
    records::{JobFilter, LONGEST_PAGE, MOST_ARRIVALS},
    simulation::Arrival,
};
use paddock_protocol::{Job, Run, usage::Usage};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use sqlx::{Row, any::AnyRow};

use crate::statement::{Statement, Value};

/// A job that is there already is left as it is.
pub fn insert(job: &FinishedJob) -> Statement {
    let text = |text: Option<&String>| Value::Text(text.cloned());
    let time = |time: Option<Time>| Value::Integer(time.map(|it| it.timestamp_millis()));
    // A number above the highest that SQL has becomes a negative one, and is read back whole.
    let number = |number: Option<u64>| Value::Integer(number.map(u64::cast_signed));
    let run = job.job.run.as_ref();
    let columns = [
        ("id", text(Some(&job.id))),
        ("namespace", text(Some(&job.namespace))),
        ("pool", text(Some(&job.pool))),
        ("pod", text(Some(&job.pod))),
        ("node", text(job.node.as_ref())),
        ("name", text(Some(&job.job.name))),
        ("repository", text(run.map(|it| &it.repository))),
        ("workflow", text(run.map(|it| &it.workflow))),
        ("run", number(run.map(|it| it.id))),
        ("attempt", number(run.map(|it| it.attempt.into()))),
        ("actor", text(run.map(|it| &it.actor))),
        ("git_ref", text(run.map(|it| &it.git_ref))),
        ("head_ref", text(run.map(|it| &it.head_ref))),
        ("run_url", text(job.run_url.as_ref())),
        ("queued_at", time(job.queued_at)),
        ("started_at", time(job.started_at)),
        ("finished_at", time(Some(job.finished_at))),
        ("warm", number(job.warm.map(Into::into))),
        ("result", word(job.result)),
        ("cause", text(job.cause.as_ref())),
        ("interruption", word(job.interruption)),
        ("exceeded_limit", word(job.exceeded_limit)),
        ("reported_by", word(job.reported_by)),
        ("runner_version", text(job.runner_version.as_ref())),
        ("image_digest", text(job.image_digest.as_ref())),
        ("resources", text(Some(&json!(job.resources).to_string()))),
        ("cpu_millis", number(job.usage.map(|it| it.cpu_millis))),
        ("throttled_millis", number(job.usage.map(|it| it.throttled_millis))),
        ("peak_memory_bytes", number(job.usage.map(|it| it.peak_memory_bytes))),
        ("peak_disk_bytes", number(job.usage.map(|it| it.peak_disk_bytes))),
        ("cache", Value::Text(job.cache.map(|it| json!(it).to_string()))),
        ("starved", number(Some((job.ran_out_of_memory() || job.was_throttled()).into()))),
    ];
    let mut statement = Statement::insert("jobs", columns);
    statement.push(&[" ON CONFLICT DO NOTHING"]);
    statement
}

pub fn read(row: &AnyRow) -> sqlx::Result<FinishedJob> {
    let time =
        |column| Ok::<_, sqlx::Error>(row.try_get::<Option<i64>, _>(column)?.and_then(DateTime::from_timestamp_millis));
    let number = |column| row.try_get(column).map(i64::cast_unsigned);
    let run = |id: i64| {
        Ok::<_, sqlx::Error>(Run {
            repository: row.try_get("repository")?,
            workflow: row.try_get("workflow")?,
            id: id.cast_unsigned(),
            attempt: number("attempt")? as u32,
            actor: row.try_get("actor")?,
            git_ref: row.try_get("git_ref")?,
            head_ref: row.try_get("head_ref")?,
            workspace: String::new(),
        })
    };
    let usage = |cpu_millis: i64| {
        Ok::<_, sqlx::Error>(Usage {
            cpu_millis: cpu_millis.cast_unsigned(),
            throttled_millis: number("throttled_millis")?,
            peak_memory_bytes: number("peak_memory_bytes")?,
            peak_disk_bytes: number("peak_disk_bytes")?,
        })
    };
    Ok(FinishedJob {
        id: row.try_get("id")?,
        namespace: row.try_get("namespace")?,
        pool: row.try_get("pool")?,
        pod: row.try_get("pod")?,
        node: row.try_get("node")?,
        job: Job { name: row.try_get("name")?, run: row.try_get::<Option<_>, _>("run")?.map(run).transpose()? },
        run_url: row.try_get("run_url")?,
        queued_at: time("queued_at")?,
        started_at: time("started_at")?,
        finished_at: time("finished_at")?.unwrap_or_default(),
        warm: row.try_get::<Option<i64>, _>("warm")?.map(|warm| warm == 1),
        result: read_word(row, "result")?,
        cause: row.try_get("cause")?,
        interruption: read_word(row, "interruption")?,
        exceeded_limit: read_word(row, "exceeded_limit")?,
        reported_by: read_word(row, "reported_by")?,
        runner_version: row.try_get("runner_version")?,
        image_digest: row.try_get("image_digest")?,
        resources: serde_json::from_str(&row.try_get::<String, _>("resources")?).map_err(sqlx::Error::decode)?,
        usage: row.try_get::<Option<_>, _>("cpu_millis")?.map(usage).transpose()?,
        cache: serde_json::from_str(row.try_get::<Option<String>, _>("cache")?.as_deref().unwrap_or("null"))
            .map_err(sqlx::Error::decode)?,
        slack_channel: None,
        reservation: None,
        goes_on_elsewhere: false,
    })
}

/// A variant is stored as the word that JSON has for it.
fn word(variant: impl Serialize) -> Value {
    Value::Text(json!(variant).as_str().map(Into::into))
}

fn read_word<T: DeserializeOwned>(row: &AnyRow, column: &str) -> sqlx::Result<T> {
    serde_json::from_value(row.try_get::<Option<String>, _>(column)?.into()).map_err(sqlx::Error::decode)
}

pub fn select(namespace: Option<&str>, filter: &JobFilter) -> Statement {
    // A run or a pod has few jobs. They are found first, because SQLite would prefer an index that gives the order.
    let is_narrow = filter.run.is_some() || filter.pod.is_some();
    let mut select = Statement::new("WITH found AS ");
    select
        .push(&[if is_narrow { "" } else { "NOT " }, "MATERIALIZED (SELECT * FROM jobs WHERE true"])
        .and("run =", filter.run.map(u64::cast_signed))
        .and("pod =", filter.pod.as_deref())
        // The concatenation keeps SQLite from choosing the namespace's index.
        .and(if is_narrow { "namespace || '' =" } else { "namespace =" }, namespace)
        .push(&[") SELECT * FROM found WHERE true", if filter.only_starved { " AND starved = 1" } else { "" }])
        .and("pool =", filter.pool.as_deref())
        .and("result =", filter.result.map(word))
        .and("finished_at >=", filter.since.map(|it| it.timestamp_millis()));
    for (column, name) in [("repository", &filter.repository), ("workflow", &filter.workflow), ("actor", &filter.actor)]
    {
        if let Some(name) = name {
            select.push(&[" AND lower(", column, ") = lower("]).bind(name.as_str()).push(&[")"]);
        }
    }
    if let Some(last) = &filter.before {
        let time = last.finished_at.timestamp_millis();
        select.and("finished_at <=", Some(time)).and("(finished_at <", Some(time));
        select.push(&[" OR id < "]).bind(&*last.id).push(&[")"]);
    }
    let limit = filter.limit.unwrap_or(LONGEST_PAGE).min(LONGEST_PAGE);
    select.push(&[" ORDER BY finished_at DESC, id DESC LIMIT "]).bind(i64::from(limit));
    select
}

/// A job with no queue time counts as queued when it started.
pub fn select_arrivals(namespace: Option<&str>, pool: &str, since: Time) -> Statement {
    let mut select = Statement::new("SELECT coalesce(queued_at, started_at), finished_at - started_at FROM jobs");
    // A tenant can edit the times on a pod, and the replay goes through each minute between them.
    select.push(&[" WHERE coalesce(queued_at, started_at) BETWEEN "]).bind(since.timestamp_millis());
    select
        .push(&[" AND finished_at AND started_at IS NOT NULL"])
        .and("namespace =", namespace)
        .and("pool =", Some(pool));
    select.and("finished_at >=", Some(since.timestamp_millis()));
    select.push(&[" ORDER BY finished_at DESC LIMIT "]).bind(MOST_ARRIVALS as i64);
    select
}

pub fn read_arrival(row: AnyRow) -> sqlx::Result<Arrival> {
    let seconds = |index: usize| row.try_get(index).map(|millis: i64| millis.max(0) as f64 / 1000.0);
    Ok(Arrival(seconds(0)?, seconds(1)?))
}

pub fn insert_log(job: &FinishedJob, text: &str) -> Statement {
    let (id, namespace, time) = (&*job.id, &*job.namespace, job.finished_at.timestamp_millis());
    let columns =
        [("id", id.into()), ("namespace", namespace.into()), ("finished_at", time.into()), ("text", text.into())];
    let mut statement = Statement::insert("logs", columns);
    statement.push(&[" ON CONFLICT DO NOTHING"]);
    statement
}

pub fn select_log(namespace: Option<&str>, id: &str) -> Statement {
    let mut select = Statement::new("SELECT text FROM logs WHERE id = ");
    select.bind(id).and("namespace =", namespace);
    select
}

/// Deletes a few rows of `table`, so that writers wait only briefly.
pub fn delete_some(table: &'static str, before: Time) -> Statement {
    let mut delete = Statement::new("DELETE FROM ");
    delete.push(&[table, " WHERE id IN (SELECT id FROM ", table, " WHERE finished_at < "]);
    delete.bind(before.timestamp_millis()).push(&[" LIMIT 200)"]);
    delete
}
