//! Five million records in the store's default database, and the commands that read them.

use std::time::{Duration, Instant};

use chrono::{NaiveTime, TimeDelta, Utc};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::support::{Scenario, Value, json, program, setting, words};

const BATCH: u64 = 1000;
const DAYS: u64 = 88;
const TEAMS: u64 = 40;
const REPOSITORIES: u64 = 800;
const WORKFLOWS: [&str; 3] = ["CI", "Nightly integration tests", "Release"];
const JOBS_A_RUN: u64 = 5;
const FIRST_RUN: u64 = 20_000_000_000;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    /// These two are the slowest of their commands.
    pub why_ms: f64,
    pub usage_s: f64,
    pub bytes_per_record: f64,
    pub records_per_second: f64,
    pub advise_s: f64,
    pub jobs_s: f64,
}

fn repository(run: u64) -> u64 {
    fastrand::Rng::with_seed(run).u64(..REPOSITORIES)
}

/// The records are spread evenly over the first day, and every field has a length that is usual on a cloud's cluster.
fn record(number: u64, count: u64) -> String {
    let (mut random, run) = (fastrand::Rng::with_seed(number), FIRST_RUN + number / JOBS_A_RUN);
    let (repository, workflow) = (repository(run), WORKFLOWS[run as usize % WORKFLOWS.len()]);
    let first_day = Utc::now().date_naive().and_time(NaiveTime::MIN).and_utc() - TimeDelta::days(DAYS as i64);
    let finished = first_day + TimeDelta::seconds((86_400 * number / count) as i64);
    let started = finished - TimeDelta::seconds(random.i64(20..900));
    let [queued, started, finished] =
        [started - TimeDelta::seconds(4), started, finished].map(|time| time.to_rfc3339());
    let (id, team, pool) = (uuid::Uuid::from_u128(random.u128(..)), repository % TEAMS, repository / TEAMS % 4);
    let (result, more) = match number % 100 {
        0 => (
            "interrupted",
            r#""interruption":"outOfMemory","exceededLimit":"memory","cause":"OOMKilled: a process of the job ran out of memory; the memory limit is 8Gi for container runner","#,
        ),
        1..10 => ("failure", ""),
        _ => ("success", ""),
    };
    let (suffix, digest, memory) = (random.u64(..1 << 60), "5f".repeat(32), random.u64(1 << 28..1 << 33));
    format!(
        r#"{{"job":{{"id":"{id}","namespace":"team-{team}","pool":"linux-{pool}","pod":"linux-{pool}-{suffix:015x}",
        "node":"ip-10-12-140-201.eu-west-1.compute.internal","result":"{result}",{more}"warm":true,
        "job":{{"name":"test (ubuntu-latest, shard {})","run":{{"repository":"acme/service-{repository}","workflow":"{workflow}",
        "id":{run},"attempt":1,"actor":"dependabot[bot]","gitRef":"refs/pull/12345/merge","headRef":"fix-the-flaky-upload"}}}},
        "runUrl":"https://github.com/acme/service-{repository}/actions/runs/{run}/attempts/1",
        "queuedAt":"{queued}","startedAt":"{started}","finishedAt":"{finished}","runnerVersion":"2.336.0","imageDigest":"sha256:{digest}",
        "resources":{{"cpu":"2","memory":"8Gi","ephemeral-storage":"20Gi","limits.memory":"8Gi"}},
        "usage":{{"cpuMillis":123456,"throttledMillis":0,"peakMemoryBytes":{memory},"peakDiskBytes":{memory}}}}}}}"#,
        number % JOBS_A_RUN
    )
}

/// Sends the records to the store as the controller would, in larger batches.
async fn load(s: &Scenario, count: u64) {
    let secrets =
        Api::<Secret>::namespaced(s.client.clone(), "paddock-system").list(&Default::default()).await.unwrap();
    let value = |secret: &str, key: &str| {
        let secret = secrets.iter().find(|it| it.name_any().starts_with(secret)).unwrap();
        secret.data.as_ref().unwrap()[key].0.clone()
    };
    let cluster = kube::config::Kubeconfig::read_from(testbed::cluster_directory().join("node/kubeconfig")).unwrap();
    let node = reqwest::Url::parse(cluster.clusters[0].cluster.as_ref().unwrap().server.as_ref().unwrap()).unwrap();
    let host = "paddock-store.paddock-system.svc";
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(reqwest::Certificate::from_pem_bundle(&value("paddock-ca", "tls.crt")).unwrap())
        .resolve(host, format!("{}:8444", node.host_str().unwrap()).parse().unwrap());
    let (client, token) =
        (client.build().unwrap(), String::from_utf8(value("paddock-store", "PADDOCK_STORE_TOKEN")).unwrap());
    let mut sending = tokio::task::JoinSet::new();
    for first in (0..count).step_by(BATCH as usize) {
        let body = format!("[{}]", Vec::from_iter((first..first + BATCH).map(|it| record(it, count))).join(","));
        let request = client.post(format!("https://{host}/v1/records")).bearer_auth(&token);
        sending.spawn(request.header("content-type", "application/json").body(body).send());
        while sending.len() > usize::from(first + BATCH < count) {
            sending.join_next().await.unwrap().unwrap().unwrap().error_for_status().unwrap();
        }
    }
}

/// Copies the first day's rows to each later day, with ids, pods and runs of their own. The store would take half an hour
/// to receive them all.
async fn repeat_first_day(runs_a_day: u64) {
    let one_more_day = format!(
        "UPDATE next SET id = lower(printf('%s-%s', hex(randomblob(8)), substr(id, 18))),
            pod = printf('%s-%015x', pool, abs(random() >> 4)), run = run + {runs_a_day}, run_url = replace(run_url, run, run + {runs_a_day}),
            queued_at = queued_at + 86400000, started_at = started_at + 86400000, finished_at = finished_at + 86400000;
        UPDATE next_totals SET day = day + 1;
        INSERT INTO jobs SELECT * FROM next; INSERT INTO days SELECT * FROM next_totals;\n"
    );
    let script = format!(
        "PRAGMA busy_timeout = 60000; PRAGMA cache_size = -4000000; PRAGMA synchronous = OFF; BEGIN;
        CREATE TEMP TABLE next AS SELECT * FROM jobs; CREATE TEMP TABLE next_totals AS SELECT * FROM days;
        {} COMMIT; PRAGMA wal_checkpoint(TRUNCATE);",
        one_more_day.repeat(DAYS as usize - 1)
    );
    let mut sqlite = tokio::process::Command::new(testbed::cache().join("tools/bin/sqlite3"));
    sqlite.arg("-bail").arg(testbed::cluster_directory().join("node/store/paddock.db")).arg(script);
    assert!(sqlite.status().await.unwrap().success());
}

/// Returns the time of the slowest command, from its start to its exit. Each must print `expected`.
async fn slowest(commands: impl IntoIterator<Item = String>, expected: &str) -> f64 {
    let mut times = Vec::new();
    for command in commands {
        let began = Instant::now();
        let ran = program("paddock", &words(&command), "").await;
        times.push(began.elapsed());
        assert!(ran.out.contains(expected), "{command}: {ran:?}");
    }
    println!("{times:.2?}");
    times.iter().max().map_or(0.0, Duration::as_secs_f64)
}

pub async fn measure(s: &Scenario) -> Findings {
    let (a_day, began) = (setting("BENCH_RECORDS", 5_000_000).div_ceil(DAYS * BATCH) * BATCH, Instant::now());
    load(s, a_day).await;
    let (records_per_second, count) = (a_day as f64 / began.elapsed().as_secs_f64(), a_day * DAYS);
    repeat_first_day(a_day / JOBS_A_RUN).await;
    let all: Value = serde_json::from_str(&s.paddock("usage -A --since 90d -o json").await.out).unwrap();
    assert_eq!(all["total"]["jobs"], json!(count));
    let files = testbed::cluster_directory().join("node/store").read_dir().unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();

    // With a pool for the repositories, `why` also asks GitHub whether a job of the run is waiting.
    s.warm_pool("replicas: 1").await;
    let why = (0..20).map(|step| count / JOBS_A_RUN / 20 * step).map(|run| {
        let repository = repository(FIRST_RUN + run % (a_day / JOBS_A_RUN));
        format!("why https://github.com/acme/service-{repository}/actions/runs/{}", FIRST_RUN + run)
    });
    let usage = ["repository", "workflow", "pool", "namespace"].map(|by| format!("usage -A --since 30d --by {by}"));
    let filters =
        ["-A", "-n team-3", "-A --repository acme/service-7", "-n team-3 --pool linux-2 --result interrupted"];
    Findings {
        why_ms: 1000.0 * slowest(why, "shard 4").await,
        usage_s: slowest(usage, "total").await,
        jobs_s: slowest(filters.map(|filter| format!("jobs {filter}")), "acme/").await,
        advise_s: slowest(["advise -A -o json".into()], "items").await,
        bytes_per_record: bytes as f64 / count as f64,
        records_per_second,
    }
}
