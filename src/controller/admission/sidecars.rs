//! Makes a native sidecar of each container that another webhook has injected into a runner's pod.
//!
//! An ordinary container gets SIGTERM as soon as its pod is deleted. A service mesh's proxy would then exit, and
//! take the network from a job that has hours left to finish.

use axum::Json;
use base64::{Engine, prelude::BASE64_STANDARD};
use paddock_api::names::RUNNER_CONTAINER;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::envelope::respond;

/// Any pod can call the webhook, and the response grows with each container.
const MOST_CONTAINERS: usize = 64;

#[derive(Deserialize)]
pub struct AdmissionReview {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    object: Pod,
}

#[derive(Deserialize)]
struct Pod {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Container {
    name: String,
}

pub async fn make_native(Json(AdmissionReview { request }): Json<AdmissionReview>) -> Json<Value> {
    let patch = BASE64_STANDARD.encode(json!(operations(&request.object.spec)).to_string());
    Json(respond(json!({"uid": request.uid, "allowed": true, "patchType": "JSONPatch", "patch": patch})))
}

/// The containers keep their order, after the init containers.
fn operations(Spec { containers, init_containers }: &Spec) -> Vec<Value> {
    let Some(runner) = containers.iter().take(MOST_CONTAINERS).position(|it| it.name == RUNNER_CONTAINER) else {
        return Vec::new();
    };
    let list = init_containers.is_none().then(|| json!({"op": "add", "path": "/spec/initContainers", "value": []}));
    let moves = (0..containers.len().min(MOST_CONTAINERS)).filter(|index| *index != runner).flat_map(|index| {
        // Every container before this one has been moved, except the runner's.
        let from = format!("/spec/containers/{}", u8::from(index > runner));
        [
            json!({"op": "add", "path": format!("{from}/restartPolicy"), "value": "Always"}),
            json!({"op": "move", "from": from, "path": "/spec/initContainers/-"}),
        ]
    });
    list.into_iter().chain(moves).collect()
}
