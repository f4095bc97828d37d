//! Takes GitHub's `workflow_job` deliveries. Whichever replica gets one adds it to the pool's status
//! before it answers, so it reaches the leader, and any later one, by the watch.

use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use chrono::{SubsecRound, Utc};
use http::{HeaderMap, StatusCode};
use k8s_openapi::api::core::v1::Secret;

use super::{
    delivery::{Delivery, is_signed},
    records,
};
use crate::{runtime::Context, secret};

pub const PORT: u16 = 8081;
const ROUTE: &str = "/github";
/// A delivery has some 20 KiB, and grows with the job's steps.
const MAX_BODY: usize = 1 << 20;
/// For each pool, of jobs that wait and again of jobs that are taken, so that old ones never bar new ones.
const MAX_RECORDS: usize = 2000;

/// Every value is a secret that is accepted, so that a new one can stand beside the old.
pub fn keys(secret: &Secret) -> Vec<hmac::Key> {
    let texts = secret.data.iter().flatten().map(|(_, value)| secret::text(value));
    texts.filter(|text| !text.is_empty()).map(|text| hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes())).collect()
}

pub fn routes(context: Arc<Context>) -> Router {
    Router::new().route(ROUTE, post(receive)).layer(DefaultBodyLimit::max(MAX_BODY)).with_state(context)
}

/// GitHub shows the answer's text beside each delivery.
async fn receive(State(context): State<Arc<Context>>, headers: HeaderMap, body: Bytes) -> (StatusCode, &'static str) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let keys = context.webhook_keys();
    if keys.is_empty() {
        return (StatusCode::NOT_FOUND, "deliveries are off until Secret paddock-github-webhook holds a secret");
    }
    if !is_signed(&body, header("x-hub-signature-256"), &keys) {
        return (StatusCode::UNAUTHORIZED, "the signature is missing or wrong; give the webhook Paddock's secret");
    }
    if header("x-github-event") != "workflow_job" {
        return (StatusCode::OK, "only workflow_job events are of use");
    }
    let Ok(delivery) = Delivery::parse(&body) else {
        return (StatusCode::BAD_REQUEST, "this is not a workflow_job payload");
    };
    let pools = context.pools.state();
    let Some(pool) = delivery.pool(&pools) else { return (StatusCode::OK, "no pool can run this job") };

    let (id, jobs) = (delivery.job_id(), pool.status.as_ref().map(|status| &status.jobs));
    let known = jobs.and_then(|jobs| jobs.get(&id));
    let Some(news) = delivery.news(&known.cloned().unwrap_or_default(), Utc::now().trunc_subsecs(3)) else {
        return (StatusCode::OK, "nothing new");
    };
    let alike = jobs.into_iter().flatten().filter(|(_, job)| job.taken_at.is_some() == news.taken_at.is_some()).count();
    if known.is_none() && (alike >= MAX_RECORDS || jobs.is_some_and(|jobs| jobs.len() >= 3 * MAX_RECORDS)) {
        return (StatusCode::OK, "the pool has too many jobs on record to note this one");
    }
    match records::add(pool.key(), id, news, &context).await {
        true => (StatusCode::OK, "noted"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "it could not be stored"),
    }
}
