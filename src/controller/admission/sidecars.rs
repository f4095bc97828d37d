//! Makes a native sidecar of each container that another webhook has injected into a runner's pod.
//!
//! An ordinary container gets SIGTERM as soon as its pod is deleted. A service mesh's proxy would then exit, and
//! take the network from a job that has hours left to finish.

use axum::Json;
use paddock_api::names::RUNNER_CONTAINER;
use paddock_protocol::Slot;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::envelope::{AdmissionReview, respond_with_patch};

/// Any pod can call the webhook, and the response grows with each container.
const MOST_CONTAINERS: usize = 64;

#[derive(Deserialize)]
pub struct Request {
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

pub async fn make_native(Json(AdmissionReview { request }): Json<AdmissionReview<Request>>) -> Json<Value> {
    Json(respond_with_patch(&request.uid, operations(&request.object.spec)))
}

/// The containers keep their order, after the init containers.
fn operations(Spec { containers, init_containers }: &Spec) -> Vec<Value> {
    if containers.len() > MOST_CONTAINERS || containers.iter().all(|it| it.name != RUNNER_CONTAINER) {
        return Vec::new();
    }
    let stays = |container: &Container| [RUNNER_CONTAINER, Slot::JOB_CONTAINER].contains(&container.name.as_str());
    let list = init_containers.is_none().then(|| json!({"op": "add", "path": "/spec/initContainers", "value": []}));
    let moves = (0..containers.len()).filter(|index| !stays(&containers[*index])).flat_map(|index| {
        // Every container before this one has been moved, except Paddock's own.
        let from = format!("/spec/containers/{}", containers[..index].iter().filter(|it| stays(it)).count());
        [
            json!({"op": "add", "path": format!("{from}/restartPolicy"), "value": "Always"}),
            json!({"op": "move", "from": from, "path": "/spec/initContainers/-"}),
        ]
    });
    list.into_iter().chain(moves).collect()
}
