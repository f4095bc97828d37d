//! What a pod of a pool with `containerJobs` shows of its job's containers.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};
use kube::ResourceExt;
use paddock_api::{Time, names::annotation};
use paddock_protocol::{ContainerAnswer, MAX_CONTAINERS, Slot, text::one_line};

/// A registry's words for an image that does not exist or that the pod may not have. No second pull would help.
const SIGNS_OF_A_REFUSAL: [&str; 7] =
    ["not found", "manifest unknown", "denied", "unauthorized", "forbidden", "no basic auth", "no match for platform"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobContainers {
    /// The image of the job's own container, once the job has chosen one.
    pub job_image: Option<String>,
    /// When somebody first tried to delete the pod, which Paddock has put off.
    pub deletion_requested_at: Option<Time>,
    states: Vec<(String, ContainerAnswer)>,
    job_container_runs: bool,
}

impl JobContainers {
    /// Returns `None` for a pod that cannot run container jobs.
    pub(super) fn of(pod: &Pod, deletion_requested_at: Option<Time>) -> Option<Self> {
        pod.spec.as_ref()?.containers.iter().find(|container| container.name == Slot::JOB_CONTAINER)?;
        let statuses =
            pod.status.iter().flat_map(|it| it.container_statuses.iter().chain(&it.ephemeral_container_statuses));
        let is_a_slot = |it: &&ContainerStatus| it.name == Slot::JOB_CONTAINER || it.name.starts_with(Slot::PREFIX);
        let slots = statuses.flatten().filter(is_a_slot).take(1 + 2 * usize::from(MAX_CONTAINERS));
        let runs = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.running.is_some());
        Some(Self {
            job_container_runs: slots.clone().any(|status| status.name == Slot::JOB_CONTAINER && runs(status)),
            job_image: pod.annotations().get(annotation::JOB_IMAGE).map(|image| one_line(image, 600)),
            deletion_requested_at,
            states: slots.map(|status| (one_line(&status.name, 63), state(status))).collect(),
        })
    }

    /// Whether the job has chosen an image for its own container, and that container runs.
    pub fn has_job_container(&self) -> bool {
        self.job_image.is_some() && self.job_container_runs
    }

    /// Returns `None` until the kubelet has heard of the container.
    pub fn state(&self, slot: Slot) -> Option<&ContainerAnswer> {
        let name = slot.container_name();
        self.states.iter().find(|(known, _)| *known == name).map(|(_, state)| state)
    }
}

fn state(status: &ContainerStatus) -> ContainerAnswer {
    // The kubelet counts the placeholder's exit as a crash, and so also backs off between attempts to pull the job's image.
    let is_backing_off = |state: &&ContainerState| {
        state.waiting.as_ref().is_some_and(|it| it.reason.as_deref() == Some("CrashLoopBackOff"))
    };
    let state = status.state.as_ref().filter(|state| !is_backing_off(state)).or(status.last_state.as_ref());
    let state = state.cloned().unwrap_or_default();
    let cannot_start = |why: &str| {
        ContainerAnswer::Failed(format!(
            "Kubernetes cannot start it; check the pool's template: {}",
            one_line(why, 400)
        ))
    };
    let is_job = status.name == Slot::JOB_CONTAINER;
    match (state.running, state.terminated, state.waiting) {
        // The status of the job's container can still be that of its placeholder, which exits with code 0.
        (Some(_), ..) if !is_job => ContainerAnswer::Running,
        (_, Some(end), _) if end.reason.as_deref() == Some("StartError") => {
            cannot_start(end.message.as_deref().unwrap_or_default())
        }
        (_, Some(end), _) if !is_job || end.exit_code != 0 => {
            let reason = one_line(end.reason.as_deref().unwrap_or("Error"), 64);
            ContainerAnswer::Failed(format!("it exited with code {} ({reason})", end.exit_code))
        }
        (.., Some(waiting)) => {
            let (reason, message) = (waiting.reason.unwrap_or_default(), waiting.message.unwrap_or_default());
            if matches!(reason.as_str(), "" | "ContainerCreating" | "PodInitializing") {
                ContainerAnswer::Pending
            } else if reason.contains("Image") || reason == "RegistryUnavailable" {
                pull_failure(&reason, &message)
            } else {
                cannot_start(&format!("{reason}: {message}"))
            }
        }
        _ => ContainerAnswer::Pending,
    }
}

fn pull_failure(reason: &str, message: &str) -> ContainerAnswer {
    let text = format!(
        "its image cannot be pulled; check the name, and for a private image list a Secret in the pool's imagePullSecrets, because a workflow's credentials are not used: {}",
        one_line(message, 400)
    );
    let may_pass = matches!(reason, "ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable")
        && !SIGNS_OF_A_REFUSAL.iter().any(|sign| message.to_lowercase().contains(sign));
    if may_pass { ContainerAnswer::PullFailing(text) } else { ContainerAnswer::Failed(text) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_failure_that_would_repeat_is_final() {
        for (name, given, expected) in [
            ("paddock-job", "running: {}", "Pending"),
            ("paddock-job", "terminated: {exitCode: 0}", "Pending"),
            ("paddock-job", "terminated: {exitCode: 128, reason: StartError}", "Failed"),
            ("paddock-job", "waiting: {reason: ErrImagePull, message: 'a:1: not found'}", "Failed"),
            ("paddock-job", "waiting: {reason: ErrImagePull, message: i/o timeout}", "PullFailing"),
            ("paddock-job", "waiting: {reason: CrashLoopBackOff}", "Pending"),
            ("paddock-container-1", "waiting: {reason: ContainerCreating}", "Pending"),
            ("paddock-container-1", "waiting: {reason: CreateContainerConfigError}", "Failed"),
            ("paddock-container-1", "running: {}", "Running"),
            ("paddock-container-1", "terminated: {exitCode: 0}", "Failed"),
        ] {
            let given: serde_json::Value = serde_saphyr::from_str(given).unwrap();
            let answer = state(&serde_json::from_value(json!({"name": name, "state": given})).unwrap());
            assert!(format!("{answer:?}").starts_with(expected), "{name} {given}: {answer:?}");
        }
    }

    #[test]
    fn a_job_has_its_container_only_while_that_runs() {
        for (given, expected) in [
            ("running: {}", true),
            ("waiting: {reason: ErrImagePull, message: i/o timeout}", false),
            // The kubelet shows this between its attempts to pull.
            ("waiting: {reason: CrashLoopBackOff}", false),
            ("terminated: {exitCode: 0}", false),
        ] {
            let pod = json!({
                "metadata": {"annotations": {annotation::JOB_IMAGE: "a:1"}},
                "spec": {"containers": [{"name": "paddock-job"}]},
                "status": {"containerStatuses": [{"name": "paddock-job", "state": serde_saphyr::from_str::<serde_json::Value>(given).unwrap()}]},
            });
            let containers = JobContainers::of(&serde_json::from_value(pod).unwrap(), None).unwrap();
            assert_eq!(containers.has_job_container(), expected, "{given}");
        }
    }
}
