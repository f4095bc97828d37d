//! Opens the database, and runs the store's transactions.

use std::{path::Path, time::Duration};

use anyhow::Context;
use chrono::{NaiveTime, TimeDelta};
use futures::TryStreamExt;
use paddock_api::Time;
use paddock_core::records::{Answer, IdleDay, Query, Question, Record};
use sqlx::{
    AnyPool, AssertSqlSafe, Executor, Row, SqlSafeStr,
    any::AnyPoolOptions,
    migrate::{Migration, MigrationType, Migrator},
};
use url::Url;

use crate::{cache_listing, days, jobs};

const MIGRATIONS: [(&str, &str); 2] =
    [("jobs", include_str!("migrations/1_jobs.sql")), ("cache", include_str!("migrations/2_cache.sql"))];
/// A log is twenty times the size of a record, and is of use for a shorter time.
const LOG_RETENTION: TimeDelta = TimeDelta::days(14);
/// An answer with this many groups fits into the 4 MiB that the controller reads.
pub const MOST_GROUPS: usize = 3000;
/// Two replicas of the controller send at most this many queries at once, and one namespace at most six.
const READERS: u32 = 8;
const LOOKUPS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Database {
    /// Writes have a connection of their own, so no query delays them, and SQLite's one writer never meets another.
    pub writer: AnyPool,
    readers: AnyPool,
    /// The cache reads through these, so that no user's query delays a job.
    pub lookups: AnyPool,
}

impl Database {
    pub async fn sqlite(directory: &Path) -> anyhow::Result<Self> {
        let file = Url::from_file_path(std::path::absolute(directory.join("paddock.db"))?).ok().context("no path")?;
        // Sorting stays in memory, because the pod can write only to its volume, which may be full.
        let settings = "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216; PRAGMA temp_store = MEMORY";
        let opened = Self::open(&format!("sqlite://{}?mode=rwc", file.path()), settings, "").await;
        opened.with_context(|| format!("cannot open the database in {}", directory.display()))
    }

    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        let cure = "write it like postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded";
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        let url = url.with_context(|| format!("the key url of the PostgreSQL Secret is not an address; {cure}"))?;
        let opened = Self::open(url.as_str(), "SET statement_timeout = '25s'", r#"COLLATE "C""#).await;
        opened.with_context(|| format!("cannot open the database at {}", url.host_str().unwrap_or("its socket")))
    }

    async fn open(url: &str, settings: &'static str, bytewise: &str) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let pool = |connections| {
            let options = AnyPoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT);
            options.after_connect(move |it, _| Box::pin(async move { it.execute(settings).await.map(drop) }))
        };
        let writer = pool(1).connect(url).await?;
        let migration = |(version, (name, sql)): (i64, (&'static str, &'static str))| {
            let sql = AssertSqlSafe(sql.replace("/* bytewise */", bytewise));
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        };
        let mut migrator = Migrator::with_migrations((1..).zip(MIGRATIONS).map(migration).collect());
        // Migrations may only add, so after a rollback this release works with a later one's schema.
        migrator.set_ignore_missing(true).run(&writer).await?;
        Ok(Self { writer, readers: pool(READERS).connect(url).await?, lookups: pool(LOOKUPS).connect_lazy(url)? })
    }

    /// Stores all of the records or none. A record that comes again changes nothing.
    pub async fn add(&self, records: &[Record]) -> sqlx::Result<()> {
        let mut transaction = self.writer.begin().await?;
        for Record { job, log } in records {
            if jobs::insert(job).execute(&mut *transaction).await? == 1 {
                days::add_job(job).execute(&mut *transaction).await?;
            }
            if let Some(log) = log {
                jobs::insert_log(job, log).execute(&mut *transaction).await?;
            }
        }
        transaction.commit().await
    }

    pub async fn set_idle(&self, days: &[IdleDay]) -> sqlx::Result<()> {
        let mut transaction = self.writer.begin().await?;
        for day in days {
            days::set_idle(day).execute(&mut *transaction).await?;
        }
        transaction.commit().await
    }

    /// This only reads. For a removal it lists the entries to delete.
    pub async fn answer(&self, Query { namespace, question }: &Query) -> sqlx::Result<Answer> {
        let (namespace, mut answer) = (namespace.as_deref(), Answer::default());
        match question {
            Question::Jobs(filter) => {
                let rows = jobs::select(namespace, filter).rows(&self.readers).await?;
                answer.jobs = rows.iter().map(jobs::read).collect::<Result<_, _>>()?;
            }
            Question::Log(id) => {
                let rows = jobs::select_log(namespace, id).rows(&self.readers).await?;
                answer.log = rows.first().map(|row| row.try_get("text")).transpose()?;
            }
            Question::Arrivals { pool, since } => {
                let select = jobs::select_arrivals(namespace, pool, *since).query()?;
                answer.arrivals = select.try_map(jobs::read_arrival).fetch_all(&self.readers).await?;
                answer.arrivals.sort_by(|a, b| a.0.total_cmp(&b.0));
            }
            Question::Totals { by, since, until, pool } => {
                let mut rows =
                    days::select(*by, namespace, pool.as_deref(), *since, *until).query()?.fetch(&self.readers);
                while let Some(group) = rows.try_next().await?.as_ref().map(days::read).transpose()? {
                    match answer.groups.len() {
                        ..MOST_GROUPS => answer.groups.push(group),
                        _ => *answer.others.get_or_insert_default() += group.totals,
                    }
                }
            }
            Question::CacheEntries(filter) | Question::CacheRemoval(filter) => {
                let rows = cache_listing::entries(namespace, filter).rows(&self.readers).await?;
                answer.entries = rows.iter().map(cache_listing::read_entry).collect::<Result<_, _>>()?;
            }
            Question::CacheStats => answer.cache = Some(cache_listing::stats(namespace, &self.readers).await?),
        }
        Ok(answer)
    }

    /// Deletes whole days, so that each day's totals are those of its jobs.
    pub async fn prune(&self, retention: TimeDelta, now: Time) -> sqlx::Result<()> {
        let midnight = |age: TimeDelta| (now - age).date_naive().and_time(NaiveTime::MIN).and_utc();
        for (table, age) in [("logs", retention.min(LOG_RETENTION)), ("jobs", retention)] {
            while jobs::delete_some(table, midnight(age)).execute(&self.writer).await? > 0 {}
        }
        days::delete(midnight(retention).date_naive()).execute(&self.writer).await.map(drop)
    }
}
