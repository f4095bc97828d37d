//! Refuses the eviction of a pod that must not go yet. An Eviction has no labels, so this sees those of all pods.

use std::sync::Arc;

use axum::{Json, extract::State};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use paddock_core::{
    eviction,
    nodes::{NodeState, Nodes},
    pod::RunnerPod,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    deferral::Deferral,
    envelope::{AdmissionReview, respond},
};
use crate::{pod_limiter::PodRateLimiter, pod_writer::PodWriter, state::Cache};

pub struct Evictions {
    pub cache: Arc<Cache>,
    pub pods: PodWriter,
    pub limiter: PodRateLimiter,
    pub deferral: Deferral,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    #[serde(default)]
    dry_run: bool,
    namespace: String,
    name: String,
}

pub async fn review(
    State(evictions): State<Arc<Evictions>>,
    Json(AdmissionReview { request }): Json<AdmissionReview<Request>>,
) -> Json<Value> {
    // A drain repeats an eviction only if it is refused with this code, which a disruption budget uses too.
    let status =
        evictions.refusal(&request).await.map(|why| json!({"code": 429, "reason": "TooManyRequests", "message": why}));
    Json(respond(json!({"uid": request.uid, "allowed": status.is_none(), "status": status})))
}

impl Evictions {
    async fn refusal(&self, request: &Request) -> Option<String> {
        let (pool, pod) = match self.deferral.lookup.find(&request.namespace, &request.name).await {
            Ok(found) => found?,
            Err(unread) => return Some(unread.to_string()),
        };
        let (nodes, now) = (self.cache.nodes(), self.pods.clock.now());
        if let Some(why) = eviction::refusal(&pool, &pod, &nodes, now) {
            return Some(why);
        }
        // The job or the cordon may be so new that the cache lacks it. A job can call this port, so reads are limited.
        let read = async {
            let live = RunnerPod::of(&self.pods.api(&pod).get(&pod.name).await?);
            let mut nodes = Nodes::clone(&nodes);
            if let Some(name) = &live.node {
                nodes.set(name, NodeState::of(&Api::<Node>::all(self.pods.client.clone()).get(name).await?), now);
            }
            Ok::<_, kube::Error>(eviction::refusal(&pool, &live, &nodes, now))
        };
        match self.limiter.call(&pod, read).await {
            Some(Ok(Some(why))) => Some(why),
            _ => self.deferral.refusal(&pod.uid, request.dry_run).await,
        }
    }
}
