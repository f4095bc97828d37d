//! `paddock store`: serves the database to the controller until SIGTERM.

use std::{env, net::IpAddr, path::PathBuf, time::Duration};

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
    records::{IdleDay, Query, Record},
    render::store::DIRECTORY,
};
use paddock_protocol::text::root_cause;
use paddock_runtime::{Clock, Server, store_credentials::StoreCredentials};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tracing::{info, warn};

use crate::database::Database;

const MAX_BODY: usize = 4 << 20;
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
        let server = Server::bind(options.listen_address, port::STORE, Some(credentials.server_config()?))?;
        info!(version = env!("CARGO_PKG_VERSION"), "serving");
        tokio::spawn(keep_pruned(database.clone(), TimeDelta::days(options.retention_days.into())));
        server.serve(routes(database, &credentials.token)).await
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
        let opened = match env::var("PADDOCK_STORE_POSTGRES_URL") {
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

async fn keep_pruned(database: Database, retention: TimeDelta) {
    loop {
        if let Err(error) = database.prune(retention, Clock::system().now()).await {
            warn!("old records cannot be deleted: {error}");
        }
        sleep(BETWEEN_PRUNES).await;
    }
}

fn routes(database: Database, token: &str) -> Router {
    let add = async |State(it): State<Database>, Json(all): Json<Vec<Record>>| respond(it.add(&all).await);
    let idle = async |State(it): State<Database>, Json(all): Json<Vec<IdleDay>>| respond(it.set_idle(&all).await);
    let answer = async |State(it): State<Database>, Json(query): Json<Query>| respond(it.answer(&query).await);
    Router::new()
        .route(store_path::RECORDS, post(add))
        .route(store_path::IDLE, post(idle))
        .route(store_path::QUERIES, post(answer))
        .route_layer(from_fn_with_state(format!("Bearer {token}"), authenticate))
        .route(store_path::READY, get(async || "ok\n"))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(database)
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
