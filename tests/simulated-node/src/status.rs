//! A pod's status, as a kubelet would write it.

use std::net::Ipv4Addr;

use k8s_openapi::{
    api::core::v1::{Container, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use serde_json::{Value, json};

/// Of the first container. Sidecars share it, and other init containers have succeeded.
#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Creating,
    NoSuchImage,
    Running { ready: bool, pid: u32, since: Timestamp },
    Exited(i32),
}

pub fn patch(pod: &Pod, address: Ipv4Addr, life: Life, gates_are_open: bool) -> Value {
    let (spec, now) = (pod.spec.as_ref(), Time(Timestamp::now()));
    let phase = match life {
        Life::Creating | Life::NoSuchImage => "Pending",
        Life::Running { .. } => "Running",
        Life::Exited(0) => "Succeeded",
        Life::Exited(_) => "Failed",
    };
    let ready = matches!(life, Life::Running { ready: true, .. });
    let conditions = [("Initialized", true), ("ContainersReady", ready), ("Ready", ready && gates_are_open)]
        .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now}));
    let first = spec.into_iter().flat_map(|spec| &spec.init_containers).flatten();
    let first = first.map(|it| container(it, if it.restart_policy.is_some() { life } else { Life::Exited(0) }));
    let main = spec.into_iter().flat_map(|spec| &spec.containers).map(|it| container(it, life));
    json!({
        "metadata": {"uid": pod.metadata.uid},
        "status": {
            "phase": phase, "podIP": address, "podIPs": [{"ip": address}], "hostIP": testbed::NODE_IP,
            "startTime": pod.metadata.creation_timestamp, "conditions": conditions,
            "initContainerStatuses": first.collect::<Vec<_>>(), "containerStatuses": main.collect::<Vec<_>>(),
        },
    })
}

fn container(container: &Container, life: Life) -> Value {
    let state = match life {
        Life::Creating => json!({"waiting": {"reason": "ContainerCreating"}}),
        Life::NoSuchImage => {
            json!({"waiting": {"reason": "ErrImagePull", "message": "the simulated node plays only runners and the controller"}})
        }
        Life::Running { since, .. } => json!({"running": {"startedAt": Time(since)}}),
        Life::Exited(code) => {
            json!({"terminated": {"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }}})
        }
    };
    let (ready, id) = match life {
        Life::Running { ready, pid, .. } => (ready, Some(format!("process://{pid}"))),
        _ => (false, None),
    };
    json!({
        "name": container.name, "image": container.image, "imageID": container.image, "containerID": id,
        "ready": ready, "restartCount": 0, "state": state,
    })
}
