//! Turns what the kubelet, the agent and the API server say into a reason and a cure.

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};
use kube::ResourceExt;

use super::pod::{Container, RunnerPod};
use crate::{
    api::{
        Problem, Reason, Time,
        names::{READINESS_GATE, RUNNER_CONTAINER},
        time::from_kubernetes,
    },
    protocol::Fault,
    text::one_line,
};

pub fn container(pod: &Pod) -> Container {
    let Some(status) = &pod.status else { return Container::default() };
    let runner = status.container_statuses.iter().flatten().find(|container| container.name == RUNNER_CONTAINER);
    let state = runner.and_then(|runner| runner.state.as_ref());
    let restarted = runner.is_some_and(|runner| runner.restart_count > 0);
    let earlier_end = runner.and_then(|runner| runner.last_state.as_ref()?.terminated.as_ref());
    match (earlier_end.or(state.and_then(|state| state.terminated.as_ref())), &status.reason) {
        (_, Some(reason)) if status.phase.as_deref() == Some("Failed") => Container::Died {
            cause: one_line(&format!("{reason}: {}", status.message.as_deref().unwrap_or_default()), 300),
        },
        (Some(end), _) if end.exit_code == 0 => Container::Stopped,
        (Some(end), _) => {
            let reason = end.reason.as_deref().unwrap_or("Error");
            // Only the runtime's own message: any other is text that a job can have written.
            let why =
                end.message.as_ref().filter(|_| reason == "StartError").map(|why| format!(" ({})", one_line(why, 300)));
            let (code, why) = (end.exit_code, why.unwrap_or_default());
            Container::Died { cause: format!("{reason}: the runner container exited with code {code}{why}") }
        }
        (None, _) if restarted || status.phase.as_deref() == Some("Failed") => {
            Container::Died { cause: "the runner container ended".into() }
        }
        (None, _) => match state.and_then(|state| state.running.as_ref()) {
            Some(running) => {
                Container::Running { since: running.started_at.as_ref().map(from_kubernetes).unwrap_or_default() }
            }
            None => {
                let mut all = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
                Container::Pending(
                    unschedulable(pod).or_else(|| all.find_map(|container| blocked(&pod.name_any(), container))),
                )
            }
        },
    }
}

pub fn disruption(pod: &Pod) -> Option<String> {
    condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True")?.reason.clone()
}

/// A pod is evicted for its node's taint whether or not the node is alive. But only the node
/// controller, speaking for a silent kubelet, calls a pod unready while its containers and gate are ready.
pub fn lost_at(pod: &Pod) -> Option<Time> {
    /// GitHub gives up on a silent runner's job after as long.
    const SILENCE: TimeDelta = TimeDelta::minutes(10);
    let is = |kind, status| condition(pod, kind).filter(|condition| condition.status == status);
    disruption(pod).filter(|reason| reason == "DeletionByTaintManager")?;
    is("ContainersReady", "True").and(is(READINESS_GATE, "True"))?;
    from_kubernetes(is("Ready", "False")?.last_transition_time.as_ref()?).checked_add_signed(SILENCE)
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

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

pub fn reported(pod: &RunnerPod, fault: Fault, detail: &str) -> Problem {
    let version = pod.report.runner_version.as_deref().unwrap_or("of this image");
    let (reason, what) = match fault {
        Fault::RunnerMissing => {
            (Reason::RunnerNotFound, "has no runner; set spec.runnerDirectory, or use an image that has one".into())
        }
        Fault::Docker => (Reason::DockerUnavailable, format!("has no Docker; see kubectl logs {} -c dind", pod.name)),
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
