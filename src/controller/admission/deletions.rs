//! Annotates a busy pod with who is deleting it, which Paddock cannot learn otherwise. Every deletion is allowed.

use std::sync::Arc;

use axum::{Json, extract::State};
use paddock_api::names::annotation;
use paddock_core::pod::{PodDeletion, Stage};
use paddock_protocol::text::one_line;
use serde::Deserialize;
use serde_json::{Value, json};

use super::envelope::{AdmissionReview, respond};
use crate::{pod_limiter::PodRateLimiter, pod_writer::PodWriter};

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
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    termination_grace_period_seconds: Option<u32>,
}

pub async fn note(
    State(shared): State<Arc<(PodWriter, PodRateLimiter)>>,
    Json(AdmissionReview { request }): Json<AdmissionReview<Request>>,
) -> Json<Value> {
    let (writer, limiter) = &*shared;
    let found = writer.pods.get(&request.old_object.metadata.uid);
    if let Some((_, pod)) =
        found.filter(|(_, pod)| !request.dry_run && pod.stage() == Stage::Busy && !pod.is_terminating())
    {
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
