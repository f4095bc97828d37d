//! Finds sidecars that ignore SIGTERM. Nothing can shorten a grace period that has begun, so such a pod is
//! left out of every count and every wait, and the pool's status reports it.

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::{ContainerState, Pod};
use paddock_api::{
    Time,
    names::{DOCKER_CONTAINER, READINESS_GATE},
    time::from_kubernetes,
};

const MOST_NAMED: usize = 8;
const SIGKILLED: i32 = 137;

/// The sidecars of a terminating pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sidecars {
    pub running: Vec<String>,
    /// The sidecars that were killed at the end of the grace period.
    pub killed: Vec<String>,
    /// When the pod was deleted or its runner ended, whichever came last.
    pub signalled_at: Time,
}

impl Sidecars {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref()?);
        let grace = TimeDelta::try_seconds(pod.metadata.deletion_grace_period_seconds?)?;
        let deleted_at = from_kubernetes(pod.metadata.deletion_timestamp.as_ref()?).checked_sub_signed(grace)?;
        let gate = status.conditions.iter().flatten().find(|condition| condition.type_ == READINESS_GATE);
        let ended_at = gate.and_then(|gate| gate.last_transition_time.as_ref()).map(from_kubernetes);

        let sidecars: Vec<_> = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some()).collect();
        let named = |test: fn(&ContainerState) -> bool| {
            let statuses = status.init_container_statuses.iter().flatten();
            let matching = statuses.filter(|it| it.state.as_ref().is_some_and(test)).map(|it| it.name.clone());
            matching
                .filter(|name| sidecars.iter().any(|sidecar| sidecar.name == *name))
                .take(MOST_NAMED)
                .collect::<Vec<_>>()
        };
        let mut killed = named(|state| {
            state
                .terminated
                .as_ref()
                .is_some_and(|end| end.exit_code == SIGKILLED && end.reason.as_deref() != Some("OOMKilled"))
        });
        // dockerd handles SIGTERM, but may wait for a job's leftover containers for longer than the grace period.
        killed.retain(|name| name != DOCKER_CONTAINER);
        let signalled_at = ended_at.map_or(deleted_at, |ended_at| ended_at.max(deleted_at));
        Some(Self { running: named(|state| state.running.is_some()), killed, signalled_at })
    }
}
