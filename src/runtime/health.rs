//! Probes and metrics. Readiness depends on neither the Lease nor GitHub.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};

use super::Context;

pub const PORT: u16 = 8080;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(context: Arc<Context>, ready: Arc<AtomicBool>) -> Router {
    let readiness = async move || match ready.load(Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/readyz", get(readiness)).route(
        "/metrics",
        get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], context.metrics.render(&context.github.quotas))),
    )
}
