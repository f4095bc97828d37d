//! What a pod's status says of its runner's container.

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::ResourceExt;
use paddock_api::{
    Explanation, Time,
    names::{READINESS_GATE, RUNNER_CONTAINER},
    time::from_kubernetes,
};
use paddock_protocol::{Interruption, Report, text::one_line};

use super::problems::{condition, runner_blocked, unschedulable};

/// The runner's container.
#[derive(Clone, Debug, PartialEq)]
pub enum RunnerContainer {
    Pending(Option<Explanation>),
    Running {
        since: Time,
    },
    /// The agent exited normally, or the pod was deleted without its last state being seen.
    Stopped,
    /// The container was killed or restarted. Either way its runner is gone for good.
    Died {
        cause: String,
        interruption: Option<Interruption>,
    },
}

impl RunnerContainer {
    pub fn died(cause: &str) -> Self {
        Self::Died { cause: cause.into(), interruption: None }
    }

    pub fn force_deleted() -> Self {
        Self::died("the pod was force-deleted")
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Stopped | Self::Died { .. })
    }
}

impl Default for RunnerContainer {
    fn default() -> Self {
        Self::Pending(None)
    }
}

fn runner(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == RUNNER_CONTAINER)
}

/// How the container's first run ended, which is the only one that has a runner.
fn end(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let runner = runner(pod)?;
    [&runner.last_state, &runner.state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())
}

/// The report in the container's termination message, which the agent writes in case the gateway is unreachable.
pub fn last_report(pod: &Pod) -> Option<Report> {
    serde_json::from_str(end(pod).filter(|end| end.exit_code == 0)?.message.as_ref()?).ok()
}

pub fn container(pod: &Pod) -> RunnerContainer {
    let Some(status) = &pod.status else { return RunnerContainer::default() };
    let state = runner(pod).and_then(|runner| runner.state.as_ref());
    let restarted = runner(pod).is_some_and(|runner| runner.restart_count > 0);
    match (end(pod), &status.reason) {
        (_, Some(reason)) if status.phase.as_deref() == Some("Failed") => RunnerContainer::Died {
            cause: one_line(&format!("{reason}: {}", status.message.as_deref().unwrap_or_default()), 300),
            interruption: (reason == "Evicted").then_some(Interruption::Evicted),
        },
        (Some(end), _) if end.exit_code == 0 => RunnerContainer::Stopped,
        (Some(end), _) => {
            let reason = one_line(end.reason.as_deref().unwrap_or("Error"), 64);
            // Only the container runtime's own message is quoted, because a job can have written any other.
            let why =
                end.message.as_ref().filter(|_| reason == "StartError").map(|why| format!(" ({})", one_line(why, 300)));
            let (code, why) = (end.exit_code, why.unwrap_or_default());
            let cause = format!("{reason}: the runner container exited with code {code}{why}");
            RunnerContainer::Died { cause, interruption: (reason == "OOMKilled").then_some(Interruption::OutOfMemory) }
        }
        (None, _) if restarted || status.phase.as_deref() == Some("Failed") => {
            RunnerContainer::died("the runner container ended")
        }
        // Only a finalizer keeps such a pod in the API.
        (None, _) if pod.metadata.deletion_grace_period_seconds == Some(0) => RunnerContainer::force_deleted(),
        (None, _) => match state.and_then(|state| state.running.as_ref()) {
            Some(running) => {
                RunnerContainer::Running { since: running.started_at.as_ref().map(from_kubernetes).unwrap_or_default() }
            }
            None => {
                let mut all = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
                RunnerContainer::Pending(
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

/// When a pod on an unreachable node counts as lost. A taint evicts pods from live nodes too, but only the node
/// controller, acting for an unresponsive kubelet, marks a pod unready while its containers and gate are ready.
pub fn lost_at(pod: &Pod) -> Option<Time> {
    /// GitHub fails the job of an unresponsive runner after the same time.
    const SILENCE: TimeDelta = TimeDelta::minutes(10);
    let is = |kind, status| condition(pod, kind).filter(|condition| condition.status == status);
    disruption(pod).filter(|reason| reason == "DeletionByTaintManager")?;
    is("ContainersReady", "True").and(is(READINESS_GATE, "True"))?;
    from_kubernetes(is("Ready", "False")?.last_transition_time.as_ref()?).checked_add_signed(SILENCE)
}
