//! Annotates a busy pod with who is deleting it, which Paddock cannot learn otherwise. Every deletion is allowed.

use std::sync::Arc;

use axum::{Json, extract::State};
use paddock_api::names::annotation;
use paddock_core::pod::{PodDeletion, Stage};
use paddock_protocol::text::one_line;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    envelope::{AdmissionReview, respond},
    pod_lookup::{DeletedPod, PodLookup},
};
use crate::{pod_limiter::PodRateLimiter, pod_writer::PodWriter};

pub struct Deletions {
    pub lookup: Arc<PodLookup>,
    pub writer: PodWriter,
    pub limiter: PodRateLimiter,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    user_info: User,
    #[serde(default)]
    dry_run: bool,
    options: Option<Options>,
    old_object: Pod,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    grace_period_seconds: Option<u32>,
}

#[derive(Deserialize)]
struct Pod {
    metadata: DeletedPod,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    termination_grace_period_seconds: Option<u32>,
}

pub async fn note(
    State(deletions): State<Arc<Deletions>>,
    Json(AdmissionReview { request }): Json<AdmissionReview<Request>>,
) -> Json<Value> {
    let Deletions { lookup, writer, limiter } = &*deletions;
    let found = lookup.find_deleted(&request.old_object.metadata).await.unwrap_or_default();
    if let Some(pod) = found.filter(|pod| !request.dry_run && pod.stage() == Stage::Busy && !pod.is_terminating()) {
        let asked = request.options.and_then(|options| options.grace_period_seconds);
        let deletion = PodDeletion {
            user: Some(one_line(&request.user_info.username, 120)),
            grace_seconds: asked.or(request.old_object.spec.termination_grace_period_seconds).filter(|it| *it > 0),
        };
        let write = writer.patch(&pod, json!({"annotations": {annotation::DELETED_BY: json!(deletion).to_string()}}));
        // A job can call this port about its own pod, so writes are rate limited. A skipped one loses only this note.
        let _ = limiter.call(&pod, write).await;
    }
    Json(respond(json!({"uid": request.uid, "allowed": true})))
}
