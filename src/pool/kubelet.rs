//! What a pod's status says of its runner's container.

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use kube::ResourceExt;

use super::{
    pod::Container,
    trouble::{runner_blocked, unschedulable},
};
use crate::{
    api::{
        Time,
        names::{READINESS_GATE, RUNNER_CONTAINER},
        time::from_kubernetes,
    },
    protocol::Report,
    text::one_line,
};

fn runner(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == RUNNER_CONTAINER)
}

/// How the container's first run ended, which is the only one that has a runner.
fn end(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let runner = runner(pod)?;
    [&runner.last_state, &runner.state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())
}

/// The report that the agent leaves as its termination message, for when it has reached no gateway.
pub fn last_report(pod: &Pod) -> Option<Report> {
    serde_json::from_str(end(pod).filter(|end| end.exit_code == 0)?.message.as_ref()?).ok()
}

pub fn container(pod: &Pod) -> Container {
    let Some(status) = &pod.status else { return Container::default() };
    let state = runner(pod).and_then(|runner| runner.state.as_ref());
    let restarted = runner(pod).is_some_and(|runner| runner.restart_count > 0);
    match (end(pod), &status.reason) {
        (_, Some(reason)) if status.phase.as_deref() == Some("Failed") => Container::Died {
            cause: one_line(&format!("{reason}: {}", status.message.as_deref().unwrap_or_default()), 300),
        },
        (Some(end), _) if end.exit_code == 0 => Container::Stopped,
        (Some(end), _) => {
            let reason = one_line(end.reason.as_deref().unwrap_or("Error"), 64);
            // Only the runtime's own message: any other is text that a job can have written.
            let why =
                end.message.as_ref().filter(|_| reason == "StartError").map(|why| format!(" ({})", one_line(why, 300)));
            let (code, why) = (end.exit_code, why.unwrap_or_default());
            Container::Died { cause: format!("{reason}: the runner container exited with code {code}{why}") }
        }
        (None, _) if restarted || status.phase.as_deref() == Some("Failed") => {
            Container::Died { cause: "the runner container ended".into() }
        }
        // Only a finalizer keeps such a pod in the API.
        (None, _) if pod.metadata.deletion_grace_period_seconds == Some(0) => Container::force_deleted(),
        (None, _) => match state.and_then(|state| state.running.as_ref()) {
            Some(running) => {
                Container::Running { since: running.started_at.as_ref().map(from_kubernetes).unwrap_or_default() }
            }
            None => {
                let mut all = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
                Container::Pending(
                    unschedulable(pod).or_else(|| all.find_map(|container| runner_blocked(&pod.name_any(), container))),
                )
            }
        },
    }
}

pub fn disruption(pod: &Pod) -> Option<String> {
    let target = condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True")?;
    Some(one_line(target.reason.as_ref()?, 64))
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

pub fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}
