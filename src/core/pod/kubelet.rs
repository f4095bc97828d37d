//! What a pod's status says of its runner's container.

use chrono::SubsecRound;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};
use kube::ResourceExt;
use paddock_api::{Explanation, Time, names::RUNNER_CONTAINER, time::from_kubernetes};
use paddock_protocol::{Ending, Interruption, JobResult, Report, Slot, layout, text::one_line};

use super::problems::{blocked, condition, runner_blocked, sidecar_ended, unschedulable};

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
    let [earlier, present] = [&runner.last_state, &runner.state].map(|state| state.as_ref()?.terminated.as_ref());
    earlier.or(present.filter(|end| !awaits_reason(pod, end)))
}

/// The kubelet can report that an evicted container has ended just before it says why. So the end of an interrupted job
/// counts only once the kubelet has gone on, either to fail the pod or to restart the container.
fn awaits_reason(pod: &Pod, end: &ContainerStateTerminated) -> bool {
    let is_running = pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running");
    let is_interrupted =
        |report: Report| matches!(report.ending, Some(Ending::Job { result: JobResult::Interrupted, .. }));
    is_running && pod.metadata.deletion_timestamp.is_none() && report_in(end).is_some_and(is_interrupted)
}

fn is_orderly(end: &ContainerStateTerminated) -> bool {
    [0, layout::STOPPED_BY_KUBELET.into()].contains(&end.exit_code)
}

fn report_in(end: &ContainerStateTerminated) -> Option<Report> {
    serde_json::from_str(end.message.as_ref().filter(|_| is_orderly(end))?).ok()
}

/// The report in the container's termination message, which the agent writes in case the gateway is unreachable.
pub fn last_report(pod: &Pod) -> Option<Report> {
    report_in(end(pod)?)
}

pub fn ended_at(pod: &Pod) -> Option<Time> {
    // Kubernetes keeps whole seconds, so this is the end of that second.
    Some(from_kubernetes(end(pod)?.finished_at.as_ref()?) + chrono::TimeDelta::seconds(1))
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
        (Some(end), _) if is_orderly(end) => RunnerContainer::Stopped,
        // containerd says this of a container that it finds gone when it starts.
        (Some(end), _) if end.exit_code == 255 && end.reason.as_deref() == Some("Unknown") => {
            RunnerContainer::died("its node, or the node's container runtime, was restarted")
        }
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

/// The first container other than the runner's that should keep running, and has ended. One that runs again counts
/// only if it ended after `listening_since`, because it has then lost whatever was prepared for the job.
pub fn dead_sidecar(pod: &Pod, listening_since: Option<Time>) -> Option<Explanation> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
    let is_native = |status: &&ContainerStatus| {
        spec.init_containers.iter().flatten().any(|it| it.name == status.name && it.restart_policy.is_some())
    };
    let others = status.container_statuses.iter().flatten().filter(|it| it.name != RUNNER_CONTAINER);
    status.init_container_statuses.iter().flatten().filter(is_native).chain(others).find_map(|sidecar| {
        let state = sidecar.state.as_ref()?;
        // The job's container starts beside the runner's, which therefore does not wait for it.
        if let Some(problem) = blocked(&pod.name_any(), sidecar).filter(|_| sidecar.name == Slot::JOB_CONTAINER) {
            return Some(problem);
        }
        let end = state.terminated.as_ref().or_else(|| sidecar.last_state.as_ref()?.terminated.as_ref())?;
        let ended_at = end.finished_at.as_ref().map(from_kubernetes);
        let is_recent = listening_since.is_some_and(|since| ended_at >= Some(since.trunc_subsecs(0)));
        (state.running.is_none() || is_recent).then(|| sidecar_ended(&pod.name_any(), &sidecar.name, end))
    })
}

pub fn disruption(pod: &Pod) -> Option<String> {
    let target = condition(pod, "DisruptionTarget").filter(|condition| condition.status == "True")?;
    Some(one_line(target.reason.as_ref()?, 64))
}
