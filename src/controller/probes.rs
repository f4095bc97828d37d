//! Serves the probes and the metrics. Readiness depends on neither the Lease nor GitHub.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use paddock_api::policy::PolicyInForce;
use paddock_providers::Quotas;
use paddock_runtime::{Clock, Live};

use crate::{
    metrics::{ReplicaMetrics, Scrape},
    state::Cache,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(
    ready: Arc<AtomicBool>,
    cache: Arc<Cache>,
    replica: Arc<ReplicaMetrics>,
    quotas: Arc<Quotas>,
    policy: Live<PolicyInForce>,
    clock: Clock,
) -> Router {
    let readiness = async move || match ready.load(Relaxed) {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "starting\n"),
    };
    let metrics = async move || {
        let pools = cache.pools().iter().map(|pool| (pool.key(), pool.state.metrics.clone())).collect();
        (
            [(CONTENT_TYPE, OPEN_METRICS)],
            Scrape { replica, pools, quotas, prices: policy.load().prices(), now: clock.now() }.text(),
        )
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
}
