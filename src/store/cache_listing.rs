//! The statements behind `paddock cache`.

use chrono::DateTime;
use paddock_core::{
    cache::{Entry, EntryFilter, Stats, Totals},
    records::LONGEST_PAGE,
};
use sqlx::{AnyPool, Row, any::AnyRow};

use crate::statement::Statement;

/// An answer with this many fits into the 4 MiB that the controller reads.
const MOST_TOTALS: i64 = 10_000;

/// A key that has `prefix` sorts from it to this.
pub fn last_with_prefix(prefix: &str) -> String {
    format!("{prefix}{0}{0}", char::MAX)
}

pub fn entries(namespace: Option<&str>, filter: &EntryFilter) -> Statement {
    let mut select = Statement::new(
        "SELECT id, namespace, pool, repository, git_ref, name, version, bytes, hits, created_at, used_at
         FROM cache_entries WHERE is_complete = 1",
    );
    select
        .and("namespace =", namespace)
        .and("pool =", filter.pool.as_ref())
        .and("lower(repository) =", filter.repository.as_ref().map(|name| name.to_lowercase()).as_ref())
        .and("git_ref =", filter.git_ref.as_ref())
        .and("name =", filter.key.as_ref())
        .and("name >=", filter.key_prefix.as_ref())
        .and("name <=", filter.key_prefix.as_deref().map(last_with_prefix).as_ref());
    if let Some(last) = &filter.before {
        select.and("used_at <=", Some(last.used_at)).and("(used_at <", Some(last.used_at));
        select.push(&[" OR id < "]).bind(&last.id).push(&[")"]);
    }
    select.push(&[" ORDER BY used_at DESC, id DESC LIMIT "]).bind(i64::from(LONGEST_PAGE));
    select
}

fn count(row: &AnyRow, column: &str) -> sqlx::Result<u64> {
    row.try_get(column).map(i64::cast_unsigned)
}

pub fn read_entry(row: &AnyRow) -> sqlx::Result<Entry> {
    let time = |column| row.try_get(column).map(|millis| DateTime::from_timestamp_millis(millis).unwrap_or_default());
    Ok(Entry {
        id: row.try_get("id")?,
        namespace: row.try_get("namespace")?,
        pool: row.try_get("pool")?,
        repository: row.try_get("repository")?,
        git_ref: row.try_get("git_ref")?,
        key: row.try_get("name")?,
        version: row.try_get("version")?,
        bytes: count(row, "bytes")?,
        hits: count(row, "hits")?,
        created_at: time("created_at")?,
        used_at: time("used_at")?,
    })
}

/// The caller adds the limits.
pub async fn stats(namespace: Option<&str>, from: &AnyPool) -> sqlx::Result<Stats> {
    let mut select = Statement::new("SELECT * FROM cache_totals WHERE true");
    select
        .and("namespace =", namespace)
        .push(&[" ORDER BY bytes DESC, repository, namespace LIMIT "])
        .bind(MOST_TOTALS);
    let read = |row: &AnyRow| {
        Ok(Totals {
            namespace: row.try_get("namespace")?,
            repository: row.try_get("repository")?,
            entries: count(row, "entries")?,
            bytes: count(row, "bytes")?,
            hits: count(row, "hits")?,
            misses: count(row, "misses")?,
            evictions: count(row, "evictions")?,
        })
    };
    let items = select.rows(from).await?.iter().map(read).collect::<sqlx::Result<_>>()?;
    let sum =
        Statement::new("SELECT CAST(coalesce(sum(bytes), 0) AS BIGINT) AS bytes FROM cache_totals").row(from).await?;
    Ok(Stats { items, used_bytes: sum.map_or(Ok(0), |row| count(&row, "bytes"))?, ..Stats::default() })
}
