//! Each test runs on SQLite, and on a PostgreSQL server that it starts.

use chrono::{NaiveDate, TimeDelta};
use paddock_api::Time;
use paddock_core::{
    job::{FinishedJob, ReportedBy},
    pod::Limit,
    records::{Answer, Cursor, Grouping, IdleDay, JobFilter, Query, Question, Record, Totals},
};
use paddock_protocol::{Interruption, Job, JobResult, cache::CacheUse, usage::Usage};

use crate::{
    database::{Database, MOST_GROUPS},
    fixtures::finished_job,
    test_servers::{connect, start_postgres},
};

macro_rules! on_both_databases {
    ($($test:ident),*) => {
        $(mod $test {
            #[tokio::test]
            async fn sqlite() {
                let directory = tempfile::tempdir().unwrap();
                super::$test(async || super::Database::sqlite(directory.path()).await.unwrap()).await;
            }

            #[tokio::test]
            async fn postgres() {
                let directory = tempfile::tempdir().unwrap();
                let _server = super::start_postgres(directory.path());
                super::$test(async || super::connect(directory.path()).await).await;
            }
        })*
    };
}

on_both_databases!(
    a_record_comes_back_whole_and_counts_once,
    filters_and_pages_keep_to_the_namespace,
    every_grouping_has_the_same_total,
    old_days_are_deleted_and_logs_sooner
);

fn record(id: &str, change: impl FnOnce(&mut FinishedJob)) -> Record {
    let mut job = FinishedJob { id: id.into(), ..finished_job() };
    change(&mut job);
    Record { job, log: Some(format!("log of {id}")) }
}

fn first_day() -> NaiveDate {
    "2026-01-01".parse().unwrap()
}

async fn ask(database: &Database, namespace: Option<&str>, question: Question) -> Answer {
    database.answer(&Query { namespace: namespace.map(Into::into), question }).await.unwrap()
}

async fn ids(database: &Database, namespace: Option<&str>, filter: JobFilter) -> String {
    ask(database, namespace, Question::Jobs(filter)).await.jobs.into_iter().map(|job| job.id).collect()
}

async fn totals(database: &Database, namespace: Option<&str>, by: Grouping, until: Option<NaiveDate>) -> Answer {
    ask(database, namespace, Question::Totals { by, since: first_day(), until, pool: None }).await
}

async fn a_record_comes_back_whole_and_counts_once(open: impl AsyncFn() -> Database) {
    let full = record("b", |job| {
        let run = job.job.run.as_mut().unwrap();
        (run.id, run.head_ref, job.job.name) = (u64::MAX, "fix".into(), "'); DROP TABLE jobs; -- $1 é".into());
        (job.result, job.interruption) = (JobResult::Interrupted, Some(Interruption::OutOfMemory));
        (job.cause, job.exceeded_limit) = (Some("OOMKilled".into()), Some(Limit::Memory));
        (job.queued_at, job.warm) = ("2026-01-01T09:59:58.123Z".parse().ok(), Some(false));
        (job.runner_version, job.image_digest) = (Some("2.336.0".into()), Some("sha256:1".into()));
        (job.resources, job.reported_by) = ([("cpu".into(), "2".into())].into(), ReportedBy::Kubernetes);
        let forged = u64::MAX;
        job.usage = Some(Usage { cpu_millis: forged, throttled_millis: 2, peak_memory_bytes: 3, peak_disk_bytes: 4 });
        job.cache = Some(CacheUse { hits: forged, saved_bytes: 5, ..CacheUse::default() });
    });
    let bare = record("a", |job| (job.job, job.node, job.run_url, job.started_at) = (Job::default(), None, None, None));
    let again = record("b", |job| job.pool = "other".into());
    open().await.add(&[bare.clone(), full.clone()]).await.unwrap();

    let database = open().await;
    database.add(&[again, bare.clone()]).await.unwrap();
    assert_eq!(
        ask(&database, None, Question::Jobs(JobFilter::default())).await.jobs,
        [full.job.clone(), bare.job.clone()]
    );
    let groups = totals(&database, None, Grouping::Pool, None).await.groups;
    let expected: Totals = [&full.job, &bare.job].map(Totals::of).into_iter().sum();
    assert_eq!(Vec::from_iter(groups.iter().map(|group| group.totals)), [expected]);
}

async fn filters_and_pages_keep_to_the_namespace(open: impl AsyncFn() -> Database) {
    let database = open().await;
    let records = [
        record("a", |job| (job.pool, job.pod) = ("gpu".into(), "gpu-1".into())),
        record("b", |job| job.result = JobResult::Success),
        record("c", |job| job.interruption = Some(Interruption::OutOfMemory)),
        record("d", |job| {
            let run = job.job.run.as_mut().unwrap();
            (run.repository, run.workflow, run.actor, run.id) = ("Acme/Web".into(), "Release".into(), "Bot".into(), 8);
            job.finished_at += TimeDelta::hours(1);
        }),
        record("e", |job| job.namespace = "other".into()),
    ];
    database.add(&records).await.unwrap();
    for (filter, expected) in [
        ("{}", "dcba"),
        ("{pool: gpu}", "a"),
        ("{pod: gpu-1}", "a"),
        ("{result: success}", "b"),
        ("{onlyStarved: true}", "c"),
        ("{repository: acme/WEB}", "d"),
        ("{workflow: release}", "d"),
        ("{actor: bot}", "d"),
        ("{run: 7, repository: acme/app}", "cba"),
        ("{since: '2026-01-01T11:00:00Z'}", "d"),
        ("{workflow: \"' OR true OR '\\0\"}", ""),
        ("{limit: 2}", "dc"),
    ] {
        assert_eq!(ids(&database, Some("ci"), serde_saphyr::from_str(filter).unwrap()).await, expected, "{filter}");
    }
    let arrivals =
        ask(&database, Some("ci"), Question::Arrivals { pool: "build".into(), since: Time::UNIX_EPOCH }).await;
    assert_eq!(arrivals.arrivals.iter().map(|job| job.1).sum::<f64>(), 90.0 + 90.0 + 3690.0);
    let before = Some(Cursor { finished_at: records[2].job.finished_at, id: "c".into() });
    assert_eq!(ids(&database, None, JobFilter { before, ..JobFilter::default() }).await, "ba");
    assert_eq!(ids(&database, None, JobFilter::default()).await, "decba");
    for (namespace, expected) in [("other", Some("log of e")), ("ci", None)] {
        assert_eq!(ask(&database, Some(namespace), Question::Log("e".into())).await.log.as_deref(), expected);
    }
}

async fn every_grouping_has_the_same_total(open: impl AsyncFn() -> Database) {
    let database = open().await;
    let many = (0..MOST_GROUPS + 2).map(|number| {
        record(&number.to_string(), |job| {
            job.job.run.as_mut().unwrap().workflow = number.to_string();
            job.usage = Some(Usage { peak_memory_bytes: (number % 100) as u64, ..Usage::default() });
        })
    });
    let tomorrow = record("tomorrow", |job| job.finished_at += TimeDelta::days(1));
    let elsewhere = record("elsewhere", |job| job.namespace = "other".into());
    database
        .add(&Vec::from_iter(many.chain([tomorrow, elsewhere]).map(|it| Record { log: None, ..it })))
        .await
        .unwrap();
    let idle = |(term, idle_seconds): (&str, f64)| IdleDay {
        day: first_day(),
        namespace: "ci".into(),
        pool: "build".into(),
        term: term.into(),
        totals: Totals { idle_seconds, ..Totals::default() },
    };
    // One leader's messages come twice and out of order.
    database.set_idle(&[("a", 30.0), ("a", 600.0), ("a", 30.0), ("b", 5.0)].map(idle)).await.unwrap();

    for (by, count) in [
        (Grouping::Namespace, 1),
        (Grouping::Pool, 1),
        (Grouping::Repository, 2),
        (Grouping::Workflow, MOST_GROUPS),
        (Grouping::PoolAndWorkflow, MOST_GROUPS),
    ] {
        let Answer { groups, others, .. } = totals(&database, Some("ci"), by, first_day().succ_opt()).await;
        let sum: Totals = groups.iter().map(|group| group.totals).chain(others).sum();
        let found = (groups.len(), sum.jobs as usize, sum.idle_seconds, sum.peak_memory_bytes);
        assert_eq!(found, (count, MOST_GROUPS + 2, 605.0, 99.0), "{by:?}");
    }
}

async fn old_days_are_deleted_and_logs_sooner(open: impl AsyncFn() -> Database) {
    let (database, now): (_, Time) = (open().await, "2026-06-01T12:00:00Z".parse().unwrap());
    let aged = |id: &str, days| record(id, |job| job.finished_at = now - TimeDelta::days(days) - TimeDelta::hours(11));
    let expired = (0..250).map(|number| aged(&number.to_string(), 91));
    database.add(&Vec::from_iter(expired.chain([aged("a", 90), aged("b", 15), aged("c", 14)]))).await.unwrap();
    database.prune(TimeDelta::days(90), now).await.unwrap();
    assert_eq!(ids(&database, None, JobFilter::default()).await, "cba");
    assert_eq!(totals(&database, None, Grouping::Pool, None).await.groups[0].totals.jobs, 3.0);
    for (id, is_kept) in [("b", false), ("c", true)] {
        assert_eq!(ask(&database, None, Question::Log(id.into())).await.log.is_some(), is_kept);
    }
}
