//! Each test calls the cache's routes twice: with SQLite and a directory, and with PostgreSQL and an S3 server.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use axum::{
    Router,
    body::{Body, to_bytes},
};
use chrono::{DateTime, TimeDelta};
use futures::TryStreamExt;
use http::{Method, Request};
use paddock_api::{GithubUrl, PoolKey};
use paddock_core::{
    cache::{EntryFilter, Grant, JobClaims, Limits, Totals},
    records::{Answer, Query, Question},
};
use paddock_protocol::cache::{self as calls, Begun, Hit};
use paddock_runtime::{Clock, store_credentials::grant_signer};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::{Blobs, Cache, blocks::OBJECT_BYTES, routes};
use crate::{
    database::Database,
    test_servers::{connect, start_postgres, start_s3},
};

const MIB: usize = 1 << 20;
const LIMITS: Limits = Limits { bytes: 40 << 20, repository_bytes: 30 << 20, unused_days: 7 };
const MAIN: &[(&str, u8)] = &[("refs/heads/main", 3)];

macro_rules! on_both_kinds_of_storage {
    ($($test:ident),*) => {
        $(mod $test {
            use super::*;

            #[tokio::test]
            async fn directory() {
                let directory = tempfile::tempdir().unwrap();
                let database = Database::sqlite(directory.path()).await.unwrap();
                $test(Store::open(database, Blobs::on_volume(directory.path()).unwrap()).await).await;
            }

            #[tokio::test]
            async fn s3() {
                let directory = tempfile::tempdir().unwrap();
                let (_postgres, (_s3, blobs)) = (start_postgres(directory.path()), start_s3(directory.path()).await);
                $test(Store::open(connect(directory.path()).await, blobs).await).await;
            }
        })*
    };
}

on_both_kinds_of_storage!(
    blocks_in_any_order_come_back_whole_and_in_ranges,
    keys_and_scopes_match_as_at_github,
    an_entry_never_changes_and_no_part_of_one_is_served,
    a_repository_keeps_to_its_own_limit,
    the_least_used_entries_make_room,
    what_is_old_abandoned_or_damaged_goes
);

struct Store {
    cache: Arc<Cache>,
    database: Database,
    routes: Router,
    /// Each reading of the clock moves it on by a millisecond.
    millis: Arc<AtomicI64>,
}

fn job(repository: u32, scopes: &[(&str, u8)]) -> Grant {
    let ac = Value::from_iter(scopes.iter().map(|(scope, bits)| json!({"Scope": scope, "Permission": bits})));
    let (claims, pod) = (JobClaims { repository_id: repository.to_string(), ac: ac.to_string() }, fastrand::u64(..));
    let (name, pool) = (format!("acme/app{repository}"), PoolKey::new(&format!("team{repository}"), "build"));
    Grant::for_job(&claims, &GithubUrl::dotcom(), &name, pool, &pod.to_string()).unwrap()
}

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    aws_lc_rs::rand::fill(&mut bytes).map(|()| bytes).unwrap()
}

impl Store {
    async fn open(database: Database, blobs: Blobs) -> Self {
        let millis = Arc::new(AtomicI64::new(1_800_000_000_000));
        let ticking = millis.clone();
        let clock = Clock::new(move || DateTime::from_timestamp_millis(ticking.fetch_add(1, Relaxed)).unwrap());
        let cache = Cache::open(database.clone(), blobs, LIMITS, clock).await;
        Self { routes: routes(cache.clone(), "token"), cache, database, millis }
    }

    fn wait(&self, time: TimeDelta) {
        self.millis.fetch_add(time.num_milliseconds(), Relaxed);
    }

    fn request(&self, grant: &Grant, method: Method, path: &str) -> http::request::Builder {
        let signed = grant_signer("token").sign(grant, self.cache.clock.now() + TimeDelta::minutes(1));
        Request::builder().method(method).uri(path).header("authorization", format!("Bearer {signed}"))
    }

    /// The error is the status, or 0 for a body that breaks off.
    async fn send(&self, request: http::request::Builder, body: impl Into<Body>) -> Result<Vec<u8>, u16> {
        let request = request.header("content-type", "application/json").body(body.into()).unwrap();
        let (head, body) = self.routes.clone().oneshot(request).await.unwrap().into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(|_| 0_u16)?;
        if head.status.is_success() { Ok(body.into()) } else { Err(head.status.as_u16()) }
    }

    async fn call<T: DeserializeOwned>(&self, grant: &Grant, route: &str, body: Value) -> Result<T, u16> {
        Ok(serde_json::from_slice(&self.send(self.request(grant, Method::POST, route), body.to_string()).await?)
            .unwrap())
    }

    async fn put(&self, grant: &Grant, path: &str, body: impl Into<Body>) -> Result<(), u16> {
        self.send(self.request(grant, Method::PUT, path), body).await.map(drop)
    }

    async fn get(&self, grant: &Grant, path: &str) -> Result<Vec<u8>, u16> {
        self.send(self.request(grant, Method::GET, path), ()).await
    }

    async fn try_begin(&self, grant: &Grant, key: &str) -> Result<Begun, u16> {
        self.call(grant, calls::BEGIN, json!({"key": key, "version": "v"})).await
    }

    async fn begin(&self, grant: &Grant, key: &str) -> (String, String) {
        match self.try_begin(grant, key).await {
            Ok(Begun::Upload { id, path }) => (id, path),
            other => panic!("{key}: {other:?}"),
        }
    }

    async fn finish(&self, grant: &Grant, id: &str, bytes: usize) -> Result<(), u16> {
        self.call(grant, calls::FINISH, json!({"id": id, "bytes": bytes})).await
    }

    async fn save(&self, grant: &Grant, key: &str, bytes: &[u8]) -> Result<(), u16> {
        let (id, path) = self.begin(grant, key).await;
        self.put(grant, &path, bytes.to_vec()).await?;
        self.finish(grant, &id, bytes.len()).await
    }

    async fn look_up(&self, grant: &Grant, keys: &[&str]) -> Option<Hit> {
        self.call(grant, calls::LOOK_UP, json!({"keys": keys, "version": "v"})).await.unwrap()
    }

    async fn restore(&self, grant: &Grant, keys: &[&str]) -> Option<Vec<u8>> {
        Some(self.get(grant, &self.look_up(grant, keys).await?.path).await.unwrap())
    }

    async fn ask(&self, namespace: Option<&str>, question: Question) -> Answer {
        self.database.answer(&Query { namespace: namespace.map(Into::into), question }).await.unwrap()
    }

    async fn keys(&self, namespace: Option<&str>, filter: EntryFilter) -> String {
        let entries = self.ask(namespace, Question::CacheEntries(filter)).await.entries;
        Vec::from_iter(entries.into_iter().map(|entry| entry.key)).join(" ")
    }

    async fn entries_with_objects(&self) -> usize {
        let ids = self.cache.storage.blobs.entries().await.unwrap();
        ids.try_collect::<std::collections::BTreeSet<_>>().await.unwrap().len()
    }
}

async fn blocks_in_any_order_come_back_whole_and_in_ranges(store: Store) {
    let (grant, object) = (job(1, MAIN), OBJECT_BYTES as usize);
    let (whole, (id, path)) = (random(2 * object + MIB), store.begin(&grant, "key").await);
    let (first, rest) = whole.split_at(object + 7);
    let (second, third) = rest.split_at(object);
    for (name, bytes) in [("c%3D", third), ("a", &b"sent again below"[..]), ("b", second), ("a", first)] {
        store.put(&grant, &format!("{path}&comp=block&blockid={name}"), bytes.to_vec()).await.unwrap();
    }
    let list = r#"<?xml version="1.0"?><BlockList><Latest>a</Latest><Uncommitted>b</Uncommitted><Latest>c=</Latest></BlockList>"#;
    store.put(&grant, &format!("{path}&comp=blocklist"), list).await.unwrap();
    store.finish(&grant, &id, whole.len()).await.unwrap();
    assert!(store.restore(&grant, &["key"]).await.unwrap() == whole);

    let path = store.look_up(&grant, &["key"]).await.unwrap().path;
    let part =
        async |range: &str| store.send(store.request(&grant, Method::GET, &path).header("range", range), ()).await;
    for (first, last) in [(0, 0), (object - 1, object + 8), (object + 7, 2 * object + 6), (5, usize::MAX - 1)] {
        let expected = &whole[first..=last.min(whole.len() - 1)];
        assert!(part(&format!("bytes={first}-{last}")).await.unwrap() == expected, "{first}-{last}");
    }
    assert!(part("bytes=9-").await.unwrap() == whole[9..]);
    assert_eq!(part(&format!("bytes={}-", whole.len())).await, Err(416));

    store.save(&grant, "empty", b"").await.unwrap();
    assert_eq!(store.restore(&grant, &["empty"]).await, Some(Vec::new()));
    // The last block is one too many for so few bytes.
    let (_, path) = store.begin(&grant, "crumbs").await;
    for number in 0..=16 {
        let outcome = store.put(&grant, &format!("{path}&comp=block&blockid={number}"), "x").await;
        assert_eq!(outcome.is_ok(), number < 16, "{number}");
    }
}

async fn keys_and_scopes_match_as_at_github(store: Store) {
    let main = job(1, MAIN);
    let branch = job(1, &[("refs/heads/feature", 3), ("refs/heads/main", 1)]);
    let pull_request = job(1, &[("refs/pull/7/merge", 3), ("refs/heads/main", 1)]);
    let (read_only, write_only) = (job(1, &[("refs/heads/main", 1)]), job(1, &[("refs/heads/main", 2)]));
    let other_repository = job(2, MAIN);
    for (grant, key, text) in [
        (&main, "npm", "exact"),
        (&main, "npm-b", "older"),
        (&write_only, "npm-a", "newer"),
        (&main, "Go_%é", "odd"),
        (&branch, "npm-of-branch", "branch"),
        (&pull_request, "npm", "poison"),
        (&pull_request, "pip", "poison"),
    ] {
        store.save(grant, key, text.as_bytes()).await.unwrap();
    }
    for (number, (grant, keys, expected)) in [
        (&main, &["npm"][..], Some("exact")),
        (&main, &["npm-"], Some("newer")),
        (&main, &["npm-z", "npm-b", "npm-a"], Some("older")),
        (&main, &["Go_%"], Some("odd")),
        (&main, &["go", "G_", "%", "npm-of-branch", "pip"], None),
        (&branch, &["npm"], Some("branch")),
        (&branch, &["npm-a"], Some("newer")),
        (&branch, &["pip"], None),
        (&pull_request, &["npm"], Some("poison")),
        (&pull_request, &["npm-of"], None),
        (&read_only, &["npm"], Some("exact")),
        (&write_only, &["npm"], None),
        (&other_repository, &["npm"], None),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(store.restore(grant, keys).await.as_deref(), expected.map(str::as_bytes), "row {number}");
    }
    assert_eq!(store.try_begin(&read_only, "new").await, Ok(Begun::ReadOnly));
    assert_eq!(store.try_begin(&main, &"k".repeat(513)).await, Err(400));
    let other_version =
        store.call::<Option<Hit>>(&main, calls::LOOK_UP, json!({"keys": ["npm"], "version": "w"})).await;
    assert!(other_version.unwrap().is_none());

    // These push the earlier entries out of the newest, which are searched first.
    for number in 0..200 {
        store.begin(&main, &format!("npm-unfinished-{number}")).await;
    }
    assert_eq!(store.restore(&main, &["npm-"]).await.unwrap(), b"newer");

    let of_branch = EntryFilter { git_ref: Some("refs/heads/feature".into()), ..EntryFilter::default() };
    let by_prefix =
        EntryFilter { key_prefix: Some("npm-".into()), repository: Some("ACME/app1".into()), ..EntryFilter::default() };
    assert_eq!(store.keys(Some("team1"), of_branch.clone()).await, "npm-of-branch");
    assert_eq!(store.keys(Some("team2"), of_branch).await, "");
    assert_eq!(store.keys(None, by_prefix).await, "npm-a npm-of-branch npm-b");
}

async fn an_entry_never_changes_and_no_part_of_one_is_served(store: Store) {
    let (grant, other_pod) = (job(1, MAIN), job(1, MAIN));
    let (id, upload) = store.begin(&grant, "key").await;
    assert_eq!(store.finish(&grant, &id, 0).await, Err(404));
    assert_eq!(store.put(&other_pod, &upload, "theirs").await, Err(401));
    store.put(&grant, &upload, "first").await.unwrap();
    assert_eq!(store.try_begin(&other_pod, "key").await, Ok(Begun::Taken));
    assert_eq!([store.finish(&grant, &id, 6).await, store.finish(&other_pod, &id, 5).await], [Err(400), Err(404)]);
    assert!(store.look_up(&grant, &["key"]).await.is_none());
    assert_eq!(store.get(&grant, &upload).await, Err(401));
    store.finish(&grant, &id, 5).await.unwrap();

    for query in ["", "&comp=block&blockid=a", "&comp=blocklist"] {
        assert_eq!(store.put(&grant, &format!("{upload}{query}"), "<BlockList/>").await, Err(404), "{query}");
    }
    store.wait(TimeDelta::minutes(10));
    assert_eq!(store.try_begin(&grant, "key").await, Ok(Begun::Taken));
    let download = store.look_up(&grant, &["key"]).await.unwrap().path;
    assert_eq!(store.get(&grant, &download).await.unwrap(), b"first");

    let (other_id, _) = store.begin(&grant, "another").await;
    let [forged, expired] = [("other", 1), ("token", -1)].map(|(secret, minutes)| {
        let signed = grant_signer(secret).sign(&grant, store.cache.clock.now() + TimeDelta::minutes(minutes));
        Request::get(&download).header("authorization", format!("Bearer {signed}"))
    });
    for request in [
        forged,
        expired,
        Request::get(&download),
        store.request(&other_pod, Method::GET, &download),
        store.request(&grant, Method::PUT, &download),
        store.request(&grant, Method::GET, &download.replace(&id, &other_id)),
        store.request(&grant, Method::GET, download.split('?').next().unwrap()),
    ] {
        assert_eq!(store.send(request, ()).await, Err(401));
    }
    store.wait(TimeDelta::minutes(61));
    assert_eq!(store.get(&grant, &download).await, Err(401));
}

async fn a_repository_keeps_to_its_own_limit(store: Store) {
    let (busy, bytes) = (job(1, MAIN), random(8 * MIB));
    for key in ["a", "b", "c", "d"] {
        store.save(&busy, key, &bytes).await.unwrap();
    }
    assert_eq!(store.keys(None, EntryFilter::default()).await, "d c b");
}

async fn the_least_used_entries_make_room(store: Store) {
    let (busy, quiet, third, bytes) = (job(1, MAIN), job(2, MAIN), job(3, MAIN), random(8 * MIB));
    store.save(&quiet, "quiet", &bytes).await.unwrap();
    for key in ["a", "b", "c"] {
        store.save(&busy, key, &bytes).await.unwrap();
    }
    store.look_up(&busy, &["a"]).await.unwrap();
    store.save(&busy, "d", &bytes).await.unwrap();
    assert_eq!(store.keys(None, EntryFilter::default()).await, "d a c quiet");
    // The limit for all takes from the largest repository, although another has an older entry.
    store.save(&third, "third", &bytes).await.unwrap();
    assert_eq!(store.keys(None, EntryFilter::default()).await, "third d a quiet");
    assert_eq!(store.entries_with_objects().await, 4);
    assert!(store.look_up(&busy, &["b"]).await.is_none());
    let stats = store.ask(Some("team1"), Question::CacheStats).await.cache.unwrap();
    let (namespace, repository) = ("team1".into(), "acme/app1".into());
    let expected = Totals { namespace, repository, entries: 2, bytes: 16 << 20, hits: 1, misses: 1, evictions: 2 };
    assert_eq!((stats.items, stats.used_bytes), (vec![expected], 32 << 20));

    assert_eq!(store.save(&third, "huge", &random(21 * MIB)).await, Err(507));
    assert_eq!(store.keys(None, EntryFilter::default()).await, "third d a quiet");
    let stats = store.ask(None, Question::CacheStats).await.cache.unwrap();
    assert_eq!((store.entries_with_objects().await, stats.used_bytes), (4, 32 << 20));
}

async fn what_is_old_abandoned_or_damaged_goes(store: Store) {
    let (grant, next_job, storage) = (job(1, MAIN), job(1, MAIN), &store.cache.storage);
    for key in ["old", "used", "damaged"] {
        store.save(&grant, key, b"text").await.unwrap();
    }
    let mut uploads = Vec::new();
    for key in ["stalled", "abandoned"] {
        let (id, path) = store.begin(&grant, key).await;
        store.put(&grant, &path, "half").await.unwrap();
        uploads.push(id);
    }
    store.wait(TimeDelta::seconds(31));
    store.save(&next_job, "stalled", b"whole").await.unwrap();
    assert_eq!(store.finish(&grant, &uploads[0], 4).await, Err(404));
    storage.sweep(store.cache.clock.now()).await.unwrap();
    assert_eq!(store.entries_with_objects().await, 5);

    let path = store.look_up(&grant, &["damaged"]).await.unwrap().path;
    let id = &path[calls::BLOBS.len()..][..32];
    let object = store.cache.blocks(id).await.unwrap()[0].object_at(0);
    storage.blobs.write(id, &object, b"tex".into()).await.unwrap();
    assert_eq!(store.get(&grant, &path).await, Err(0));
    store.save(&next_job, "damaged", b"mended").await.unwrap();

    store.wait(TimeDelta::days(6));
    storage.sweep(store.cache.clock.now()).await.unwrap();
    assert_eq!(store.entries_with_objects().await, 4);
    store.look_up(&grant, &["used"]).await.unwrap();
    store.wait(TimeDelta::days(2));
    storage.blobs.write(&"0".repeat(32), "orphan", b"text".into()).await.unwrap();
    storage.sweep(store.cache.clock.now()).await.unwrap();
    storage.collect_garbage().await.unwrap();
    assert_eq!(
        (store.keys(None, EntryFilter::default()).await.as_str(), store.entries_with_objects().await),
        ("used", 1)
    );
    assert_eq!(store.restore(&grant, &["used"]).await.unwrap(), b"text");
}
