//! Turns errors from the kubelet, the agent and the API server into a reason and a suggested fix.

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::api::events::v1::Event;
use kube::ResourceExt;
use paddock_api::{Explanation, Reason, names::DOCKER_CONTAINER};
use paddock_protocol::text::one_line;

pub fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

pub fn unschedulable(pod: &Pod) -> Option<Explanation> {
    let scheduled =
        condition(pod, "PodScheduled").filter(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let cause = one_line(scheduled.message.as_deref().unwrap_or_default(), 600);
    let cure = match cause.to_lowercase().contains("persistentvolumeclaim") {
        true => "create the claims that the template names, and check their storage class",
        false => "add capacity, or relax the template's requests and node selection",
    };
    let message = format!("no node can take pod {}; {cure}: {cause}", pod.name_any());
    Some(Explanation::new(Reason::Unschedulable, message))
}

pub fn blocked(pod: &str, container: &ContainerStatus) -> Option<Explanation> {
    let (state, name) = (container.state.as_ref()?, &container.name);
    let cannot_start = |cause: &str| {
        let message =
            format!("container {name} of pod {pod} cannot start; mend the template or what it refers to: {cause}");
        Explanation::new(Reason::ContainerFailed, message)
    };
    if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        return Some(cannot_start(&format!("it exited with code {}", end.exit_code)));
    }
    let waiting = state.waiting.as_ref()?;
    let cause = waiting.message.as_deref().unwrap_or_default();
    match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => None,
        reason if reason.contains("Image") || reason == "RegistryUnavailable" => {
            let message = format!(
                "pod {pod} cannot pull image {}; check its name and imagePullSecrets: {cause}",
                container.image
            );
            Some(Explanation::new(Reason::ImagePullFailed, message))
        }
        _ => Some(cannot_start(cause)),
    }
}

/// Like [`blocked`], but a failed dockerd gets the same reason whether it exits before or after the agent starts.
pub fn runner_blocked(pod: &str, container: &ContainerStatus) -> Option<Explanation> {
    let problem = blocked(pod, container)?;
    Some(match container.name == DOCKER_CONTAINER && problem.reason == Reason::ContainerFailed {
        true => {
            Explanation::new(Reason::DockerUnavailable, format!("pod {pod} {}: {}", no_docker(pod), problem.message))
        }
        false => problem,
    })
}

pub(super) fn sidecar_ended(pod: &str, name: &str, end: &ContainerStateTerminated) -> Explanation {
    let (code, reason) = (end.exit_code, one_line(end.reason.as_deref().unwrap_or("Error"), 64));
    let ended = format!("container {name} of pod {pod} exited with code {code} ({reason})");
    match code {
        _ if name == DOCKER_CONTAINER => {
            Explanation::new(Reason::DockerUnavailable, format!("pod {pod} {}: {ended}", no_docker(pod)))
        }
        0 => Explanation::new(
            Reason::ContainerFailed,
            format!(
                "{ended}, but it must keep running beside the runner; move a container that runs once to initContainers"
            ),
        ),
        _ => Explanation::new(Reason::ContainerFailed, format!("{ended}; see kubectl logs --previous {pod} -c {name}")),
    }
}

/// Explains a pod whose volumes or network cannot be set up. The kubelet tells of that only in the pod's Events.
pub fn from_events(pod: &str, events: &[Event]) -> Option<Explanation> {
    let latest = |reasons: &[&str]| {
        let matching = events.iter().filter(|event| event.reason.as_deref().is_some_and(|it| reasons.contains(&it)));
        matching
            .max_by_key(|event| &event.deprecated_last_timestamp)
            .map(|event| event.note.as_deref().unwrap_or_default())
    };
    let volume = latest(&["FailedMount", "FailedAttachVolume", "FailedMapVolume"]).map(|note| {
        format!("cannot mount a volume; create what the template's volumes refer to, or correct them: {note}")
    });
    let sandbox = latest(&["FailedCreatePodSandBox", "NetworkNotReady"])
        .map(|note| format!("cannot be set up on its node; check the node's network and the template: {note}"));
    // Images are pulled only once the volumes and the network are ready.
    let cause = sandbox.or(volume).filter(|_| latest(&["Pulling", "Pulled"]).is_none())?;
    Some(Explanation::new(Reason::ContainerFailed, format!("pod {pod} {cause}")))
}

pub(super) fn no_docker(pod: &str) -> String {
    format!("has no Docker; see kubectl logs {pod} -c {DOCKER_CONTAINER}")
}

/// Explains why the API server rejected a pod, or the object that creates pods.
pub fn refused(message: &str) -> Explanation {
    match message.contains("quota") {
        true => Explanation::new(
            Reason::QuotaExceeded,
            format!("a ResourceQuota is in the way; raise it, or ask for less: {message}"),
        ),
        false => Explanation::new(
            Reason::PodRefused,
            format!("Kubernetes refuses the pods; mend the template, or the rule that refuses them: {message}"),
        ),
    }
}
