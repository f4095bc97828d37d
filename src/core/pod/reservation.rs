//! The job that the controller has reserved for a pod, in a pool whose jobs Paddock dispatches.

use k8s_openapi::api::core::v1::{ContainerState, Pod};
use kube::ResourceExt;
use paddock_api::{
    Explanation, Time,
    names::{RUNNER_CONTAINER, annotation},
    time::from_kubernetes,
};
use paddock_protocol::{Interruption, text::one_line};
use serde::{Deserialize, Serialize};

use super::{kubelet::RunnerContainer, problems::blocked};

const LONGEST_JSON: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservation {
    pub job_id: String,
    /// Shows the provider that the controller reserved the job for this pool, since a tenant may be able to edit pods.
    pub signature: String,
    pub queued_at: Time,
    /// Whether the pod was made for this job.
    pub has_own_pod: bool,
}

/// A pod's reservation, and whether the pod could start the job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reserved {
    pub reservation: Reservation,
    /// Whether the controller has given up on the pod, and given its job to another.
    pub is_requeued: bool,
    /// Whether a container of a pod that was made for the job has yet to start.
    pub is_pending: bool,
    /// When the last container of such a pod started. The job waits until then.
    pub started_at: Option<Time>,
    /// Why such a container cannot start, or has failed.
    pub problem: Option<Explanation>,
    /// How an init container of such a pod has failed. It would fail in any other pod too.
    pub init_failure: Option<String>,
    /// The container of such a pod that runs the job's first command, unless it is not running.
    pub job_container: Option<String>,
}

impl Reserved {
    pub(super) fn of(pod: &Pod) -> Option<Self> {
        let json = pod.annotations().get(annotation::RESERVATION).filter(|json| json.len() <= LONGEST_JSON)?;
        let reservation: Reservation = serde_json::from_str(json).ok()?;
        let statuses = || pod.status.iter().flat_map(|it| it.container_statuses.iter().flatten());
        let started = statuses().filter(|it| it.state.as_ref().is_some_and(|state| state.waiting.is_none()));
        let is_pending = reservation.has_own_pod && started.count() < pod.spec.as_ref()?.containers.len();
        let start = |state: &ContainerState| {
            let running = state.running.as_ref().and_then(|it| it.started_at.as_ref());
            running.or(state.terminated.as_ref().and_then(|it| it.started_at.as_ref())).map(from_kubernetes)
        };
        let starts = statuses().filter(|_| reservation.has_own_pod).filter_map(|it| start(it.state.as_ref()?));
        let started_at = starts.max();
        let problem =
            statuses().filter(|_| reservation.has_own_pod).find_map(|status| blocked(&pod.name_any(), status));
        let init_failure = init_failure(pod).filter(|_| reservation.has_own_pod);
        let named = pod.annotations().get(annotation::DEFAULT_CONTAINER).filter(|_| reservation.has_own_pod);
        let mut running = statuses().filter(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()));
        let job_container = running.find(|it| Some(&it.name) == named).map(|it| one_line(&it.name, 63));
        let is_requeued = pod.annotations().contains_key(annotation::REQUEUED_AT);
        Some(Self { reservation, is_requeued, is_pending, started_at, problem, init_failure, job_container })
    }

    /// The job is over once any of its containers is killed for memory, although the runner takes a while to notice.
    pub(super) fn death(&self, pod: &Pod) -> Option<RunnerContainer> {
        if let Some(cause) = &self.init_failure {
            return Some(RunnerContainer::Died { cause: cause.clone(), interruption: None });
        }
        let statuses = pod.status.as_ref()?.container_statuses.as_ref().filter(|_| self.reservation.has_own_pod)?;
        let killed = statuses.iter().filter(|it| it.name != RUNNER_CONTAINER).find(|status| {
            let end = status.state.as_ref().and_then(|state| state.terminated.as_ref());
            end.is_some_and(|end| end.exit_code == 137 && end.reason.as_deref() == Some("OOMKilled"))
        })?;
        let cause = format!("OOMKilled: container {} ran out of memory", one_line(&killed.name, 63));
        Some(RunnerContainer::Died { cause, interruption: Some(Interruption::OutOfMemory) })
    }
}

/// A sidecar is restarted, and a container that a signal ends has been stopped from outside.
fn init_failure(pod: &Pod) -> Option<String> {
    let (specs, statuses) =
        (pod.spec.as_ref()?.init_containers.as_ref()?, pod.status.as_ref()?.init_container_statuses.as_ref()?);
    statuses.iter().find_map(|status| {
        specs.iter().find(|it| it.name == status.name && it.restart_policy.is_none())?;
        let code =
            Some(status.state.as_ref()?.terminated.as_ref()?.exit_code).filter(|code| (1..=128).contains(code))?;
        let name = one_line(&status.name, 63);
        Some(format!("init container {name} exited with code {code}; correct it in the step or in the pool's template"))
    })
}
