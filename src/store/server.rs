//! `paddock store`: serves the database to the controller, and the cache to agents, until SIGTERM.

use std::{env, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use chrono::TimeDelta;
use http::{StatusCode, header::AUTHORIZATION};
use paddock_api::names::{port, store_path};
use paddock_core::{
    cache::Limits,
    records::{Answer, IdleDay, Query, Question, Record},
    render::store::DIRECTORY,
};
use paddock_protocol::text::root_cause;
use paddock_runtime::{Clock, Server, store_credentials::StoreCredentials};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tracing::{info, warn};
use url::Url;

use crate::{
    cache::{self, Blobs, Cache, Failure},
    database::Database,
};

const POSTGRES_VARIABLE: &str = "PADDOCK_STORE_POSTGRES_URL";
const MAX_BODY: usize = 4 << 20;
/// A bucket deletes this many entries well within the time that a query may take.
const REMOVALS_AT_ONCE: usize = 50;
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(3);
const BETWEEN_PRUNES: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
pub struct Options {
    /// Where SQLite keeps its files, unless PADDOCK_STORE_POSTGRES_URL is set
    #[arg(long, env = "PADDOCK_STORE_DIRECTORY", default_value = DIRECTORY)]
    directory: PathBuf,
    /// For how many days a record is kept
    #[arg(long, env = "PADDOCK_STORE_RETENTION_DAYS")]
    retention_days: u16,
    /// The most that the cache may hold
    #[arg(long, env = "PADDOCK_CACHE_BYTES")]
    cache_bytes: u64,
    /// The most that it may hold for one repository
    #[arg(long, env = "PADDOCK_CACHE_REPOSITORY_BYTES")]
    cache_repository_bytes: u64,
    /// After how many days without a hit an entry is deleted
    #[arg(long, env = "PADDOCK_CACHE_UNUSED_DAYS")]
    cache_unused_days: u16,
    /// The bucket that has the cache [default: the directory]
    #[arg(long, env = "PADDOCK_CACHE_URL")]
    cache_url: Option<Url>,
    /// The one address to serve on [default: all]
    #[arg(long, env = "PADDOCK_LISTEN_ADDRESS", value_name = "IP")]
    listen_address: Option<IpAddr>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let credentials = StoreCredentials::read(|name| env::var(name).ok());
    let credentials = credentials.context("the store has no certificate; let the controller start it")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let serve = async {
        let database = open(&options).await;
        let cache = open_cache(&options, &database).await;
        let bind = |port| Server::bind(options.listen_address, port, Some(credentials.server_config()?));
        let (for_controller, for_agents) = (bind(port::STORE)?, bind(port::CACHE)?.for_transfers());
        info!(version = env!("CARGO_PKG_VERSION"), "serving");
        tokio::spawn(keep_pruned(database.clone(), TimeDelta::days(options.retention_days.into())));
        let cache_routes = match cache.clone() {
            Ok(cache) => {
                tokio::spawn(cache.clone().keep_tidy());
                cache::routes(cache, &credentials.token)
            }
            Err(why) => Router::new().fallback((StatusCode::SERVICE_UNAVAILABLE, why)),
        };
        let routes = routes(database, cache, &credentials.token);
        tokio::try_join!(for_controller.serve(routes), for_agents.serve(cache_routes)).map(drop)
    };
    // A write that is cut short gets no answer, so the controller sends it again.
    tokio::select! {
        outcome = serve => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

/// Waits for the database, because the kubelet would wait for up to five minutes after a few exits.
async fn open(options: &Options) -> Database {
    loop {
        let opened = match env::var(POSTGRES_VARIABLE) {
            Ok(url) => Database::postgres(&url).await,
            Err(_) => Database::sqlite(&options.directory).await,
        };
        match opened {
            Ok(database) => return database,
            Err(error) => warn!("{error}: {}; trying again", error.root_cause()),
        }
        sleep(BETWEEN_ATTEMPTS).await;
    }
}

/// The records are served even if the cache cannot be. The error says why, to jobs and to users.
async fn open_cache(options: &Options, database: &Database) -> Result<Arc<Cache>, &'static str> {
    let blobs = match &options.cache_url {
        Some(url) => Blobs::in_bucket(url, env::vars()),
        None if env::var_os(POSTGRES_VARIABLE).is_some() => {
            return Err("with PostgreSQL the cache needs a bucket; an administrator can set the chart's cache.url");
        }
        None => Blobs::on_volume(&options.directory),
    };
    let blobs = blobs.inspect_err(|error| warn!("the cache cannot be opened: {error:#}"));
    let blobs = blobs.map_err(|_| "the cache cannot be opened; an administrator can look at the store's log")?;
    let limits = Limits {
        bytes: options.cache_bytes,
        repository_bytes: options.cache_repository_bytes,
        unused_days: options.cache_unused_days,
    };
    Ok(Cache::open(database.clone(), blobs, limits, Clock::system()).await)
}

async fn keep_pruned(database: Database, retention: TimeDelta) {
    loop {
        if let Err(error) = database.prune(retention, Clock::system().now()).await {
            warn!("old records cannot be deleted: {error}");
        }
        sleep(BETWEEN_PRUNES).await;
    }
}

fn routes(database: Database, cache: Result<Arc<Cache>, &'static str>, token: &str) -> Router {
    let add = async |State(it): State<Database>, Json(all): Json<Vec<Record>>| respond(it.add(&all).await);
    let idle = async |State(it): State<Database>, Json(all): Json<Vec<IdleDay>>| respond(it.set_idle(&all).await);
    let answer = async move |State(it): State<Database>, Json(query): Json<Query>| match (&query.question, &cache) {
        (Question::CacheRemoval(_) | Question::CacheStats, Ok(cache)) => {
            answer_about(cache, &it, &query).await.map(Json).into_response()
        }
        (Question::CacheRemoval(_) | Question::CacheStats, Err(why)) => {
            (StatusCode::SERVICE_UNAVAILABLE, *why).into_response()
        }
        _ => respond(it.answer(&query).await),
    };
    Router::new()
        .route(store_path::RECORDS, post(add))
        .route(store_path::IDLE, post(idle))
        .route(store_path::QUERIES, post(answer))
        .route_layer(from_fn_with_state(format!("Bearer {token}"), authenticate))
        .route(store_path::READY, get(async || "ok\n"))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(database)
}

async fn answer_about(cache: &Cache, database: &Database, query: &Query) -> Result<Answer, Failure> {
    let mut answer = database.answer(query).await?;
    answer.cache.iter_mut().for_each(|stats| stats.limits = cache.limits());
    if matches!(query.question, Question::CacheRemoval(_)) {
        answer.entries.truncate(REMOVALS_AT_ONCE);
        cache.delete(answer.entries.iter().map(|entry| entry.id.clone()).collect()).await?;
    }
    Ok(answer)
}

async fn authenticate(State(expected): State<String>, request: Request, next: Next) -> Response {
    let given = request.headers().get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    match verify_slices_are_equal(given, expected.as_bytes()) {
        Ok(()) => next.run(request).await,
        Err(_) => StatusCode::UNAUTHORIZED.into_response(),
    }
}

fn respond(outcome: sqlx::Result<impl serde::Serialize>) -> Response {
    let failed = |error| {
        warn!("the database has failed: {error}");
        (StatusCode::SERVICE_UNAVAILABLE, format!("its database has failed: {}", root_cause(&error)))
    };
    outcome.map(Json).map_err(failed).into_response()
}
