//! Turns what the kubelet, the agent and the API server say into a reason and a cure.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::{kubelet::condition, pod::RunnerPod};
use crate::{
    api::{Problem, Reason, names::DOCKER_CONTAINER},
    protocol::Fault,
    text::one_line,
};

pub fn unschedulable(pod: &Pod) -> Option<Problem> {
    let scheduled =
        condition(pod, "PodScheduled").filter(|condition| condition.reason.as_deref() == Some("Unschedulable"))?;
    let cause = one_line(scheduled.message.as_deref().unwrap_or_default(), 600);
    let message = format!(
        "no node can take pod {}; add capacity, or relax the template's requests and node selection: {cause}",
        pod.name_any()
    );
    Some(Problem::new(Reason::Unschedulable, message))
}

pub fn blocked(pod: &str, container: &ContainerStatus) -> Option<Problem> {
    let (state, name) = (container.state.as_ref()?, &container.name);
    let cannot_start = |cause: &str| {
        let message =
            format!("container {name} of pod {pod} cannot start; mend the template or what it refers to: {cause}");
        Problem::new(Reason::ContainerFailed, message)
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
            Some(Problem::new(Reason::ImagePullFailed, message))
        }
        _ => Some(cannot_start(cause)),
    }
}

/// A dockerd that dies at once may do so before the agent starts or after, and both must read the same.
pub fn runner_blocked(pod: &str, container: &ContainerStatus) -> Option<Problem> {
    let problem = blocked(pod, container)?;
    Some(match container.name == DOCKER_CONTAINER && problem.reason == Reason::ContainerFailed {
        true => Problem::new(Reason::DockerUnavailable, format!("pod {pod} {}: {}", no_docker(pod), problem.message)),
        false => problem,
    })
}

pub fn reported(pod: &RunnerPod, fault: Fault, detail: &str) -> Problem {
    let version = pod.report.runner_version.as_deref().unwrap_or("of this image");
    let (reason, what) = match fault {
        Fault::RunnerMissing => {
            (Reason::RunnerNotFound, "has no runner; set spec.runnerDirectory, or use an image that has one".into())
        }
        Fault::Docker => (Reason::DockerUnavailable, no_docker(&pod.name)),
        Fault::Setup => (Reason::SetupFailed, "failed in spec.setupCommand; mend the command".into()),
        Fault::Registration if detail.contains("runner group named") => {
            (Reason::RunnerGroupNotFound, "could not register; correct spec.runnerGroup, or create the group".into())
        }
        Fault::Registration => {
            (Reason::RegistrationFailed, "could not register; check that it can reach GitHub".into())
        }
        Fault::Outdated => (
            Reason::RunnerOutdated,
            format!("has runner version {version}, which GitHub refuses as too old; use a newer image"),
        ),
        Fault::Removed => (Reason::RunnerRemoved, "had its runner deleted at GitHub, and is being replaced".into()),
        Fault::Crashed => {
            (Reason::RunnerCrashed, format!("lost its runner before any job; see kubectl logs {}", pod.name))
        }
    };
    Problem::new(reason, format!("pod {} {what}: {detail}", pod.name))
}

fn no_docker(pod: &str) -> String {
    format!("has no Docker; see kubectl logs {pod} -c {DOCKER_CONTAINER}")
}

/// The API server would not take a pod, or the object that makes them.
pub fn refused(message: &str) -> Problem {
    match message.contains("quota") {
        true => Problem::new(
            Reason::QuotaExceeded,
            format!("a ResourceQuota is in the way; raise it, or ask for less: {message}"),
        ),
        false => Problem::new(
            Reason::PodRefused,
            format!("Kubernetes refuses the pods; mend the template, or the rule that refuses them: {message}"),
        ),
    }
}
