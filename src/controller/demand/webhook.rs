//! Receives GitHub's `workflow_job` webhook deliveries.

use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    routing::{get, post},
};
use http::{HeaderMap, StatusCode};
use paddock_api::RunnerPool;
use paddock_core::demand::{Delivery, JobProgress, KnownJobs};
use paddock_runtime::{Clock, Live};
use tracing::warn;

use super::deliveries::Deliveries;
use crate::state::Cache;

const ROUTE: &str = "/github";
/// A delivery is about 20 KiB, and grows with the job's steps.
const MAX_BODY: usize = 1 << 20;
/// Waiting jobs and taken jobs each have this limit in a pool, so that old jobs never keep new ones out.
const MAX_RECORDS: usize = 2000;

/// Whether `header` is the signature of `body` under any of `keys`. The comparison takes constant time.
fn is_signed(body: &[u8], header: &str, keys: &[hmac::Key]) -> bool {
    let tag = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    tag.is_some_and(|tag| keys.iter().any(|key| hmac::verify(key, body, &tag).is_ok()))
}

pub struct DeliveryServer {
    pub cache: Arc<Cache>,
    pub deliveries: Arc<Deliveries>,
    pub keys: Live<Vec<hmac::Key>>,
    pub clock: Clock,
}

impl DeliveryServer {
    pub fn routes(self) -> Router {
        // The load balancers of GKE, Azure and AWS send deliveries only to a backend that answers at its root.
        Router::new()
            .route("/", get(async || "ok\n"))
            .route(ROUTE, post(receive))
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .with_state(Arc::new(self))
    }
}

/// GitHub shows the response's text beside each delivery, so the text is written for the webhook's administrator.
async fn receive(
    State(server): State<Arc<DeliveryServer>>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, &'static str) {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let keys = server.keys.load_full();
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
    let id = delivery.job_id();
    let knows_job = |pool: &RunnerPool| server.deliveries.of(pool).is_some_and(|it| it.jobs.contains_key(&id));
    let pool = delivery.pool(&server.cache.objects(), knows_job).and_then(|it| server.cache.pool(&it.key()));
    let Some(pool) = pool else { return (StatusCode::OK, "no pool can run this job") };

    let delivered = server.deliveries.of(&pool);
    let known = delivered.as_ref().and_then(|delivered| delivered.jobs.get(&id));
    let Some(news) = delivery.news(&known.cloned().unwrap_or_default(), server.clock.now()) else {
        return (StatusCode::OK, "nothing new");
    };
    if known.is_none() && delivered.as_ref().is_some_and(|delivered| is_full(&delivered.jobs, &news)) {
        return (StatusCode::OK, "the pool has too many jobs on record to note this one");
    }
    // The write runs in its own task, so that it continues if the caller disconnects.
    match tokio::spawn(async move { server.deliveries.add(&pool, id, news).await }).await {
        Ok(Ok(())) => (StatusCode::OK, "noted"),
        failure => {
            warn!("a delivery cannot be stored: {failure:?}");
            (StatusCode::SERVICE_UNAVAILABLE, "it could not be stored")
        }
    }
}

fn is_full(jobs: &KnownJobs, news: &JobProgress) -> bool {
    let alike = jobs.values().filter(|job| job.taken_at.is_some() == news.taken_at.is_some());
    alike.count() >= MAX_RECORDS || jobs.len() >= 3 * MAX_RECORDS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test vector is that of GitHub's documentation.
    #[test]
    fn takes_a_signature_under_any_key_and_no_other() {
        let keys = ["the next secret", "It's a Secret to Everybody"]
            .map(|text| hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes()));
        let header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        assert!(is_signed(b"Hello, World!", header, &keys));
        assert!(!is_signed(b"Hello, World?", header, &keys) && !is_signed(b"Hello, World!", header, &keys[..1]));
        assert!(["", "sha256=", &header[..21], &header[7..]].iter().all(|header| !is_signed(
            b"Hello, World!",
            header,
            &keys
        )));
    }
}
