//! Reads a pod's Events, which hold what the kubelet does not put into the pod's status.

use k8s_openapi::api::events::v1::Event;
use kube::{Api, Client, api::ListParams};
use paddock_core::pod::RunnerPod;
use paddock_runtime::trimmed::PAGE;

pub async fn of(pod: &RunnerPod, client: &Client) -> kube::Result<Vec<Event>> {
    let of_pod = ListParams::default().fields(&format!("regarding.uid={}", pod.uid)).limit(PAGE);
    Ok(Api::namespaced(client.clone(), &pod.namespace).list(&of_pod).await?.items)
}
