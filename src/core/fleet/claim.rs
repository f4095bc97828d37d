//! What a pool or a task's pod asks of its quotas.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use paddock_api::{Amounts, RunnerPool, Time, names::QUOTA_GATE, time::from_kubernetes};

use super::allocation::{Claim, Wanted};
use crate::{
    demand::Size,
    pod::{RunnerPod, Stage},
};

/// What a pool's last plan wanted, whatever its share was.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Want {
    /// The size of a pod of its template.
    pub pod: Amounts,
    /// Its own cap.
    pub cap: u32,
    pub for_jobs: u32,
    pub warm: u32,
    pub has_trial: bool,
}

impl Want {
    pub fn of(size: &Size, pod: Amounts, cap: u32, has_trial: bool) -> Self {
        Self {
            pod,
            cap,
            for_jobs: size.waiting.max(size.demand.earned).min(if size.warm > 0 { cap } else { 0 }),
            warm: size.warm,
            has_trial,
        }
    }
}

/// `creating` is the number of pods that have been allowed, and that may not be among `pods` yet.
pub fn of_pool(pool: &RunnerPool, want: &Want, pods: &[Arc<RunnerPod>], creating: u32, now: Time) -> Claim {
    // Admission can add containers and default requests, which only a real pod shows.
    let revision = pool.stored_status().proven_revision.as_ref().filter(|_| !want.has_trial);
    let real = pods.iter().find(|pod| Some(&pod.revision) == revision && pod.reserved.is_none());
    let mut claim = Claim {
        namespace: pool.key().namespace,
        name: pool.key().name,
        pod: real.map_or(&want.pod, |it| &it.amounts).clone(),
        others: creating,
        ..Claim::default()
    };
    claim.present_use.add(&claim.pod, creating);
    claim.last_job_at = pods.iter().filter_map(|pod| pod.busy_since).max();
    let mut held = 0;
    for pod in pods.iter().filter(|pod| !pod.is_over && pod.stops_counting_at().is_none_or(|at| now < at)) {
        claim.present_use.add(&pod.amounts, 1);
        let is_held = pool.spec.hold.is_some() && pod.is_held();
        match pod.stage() {
            Stage::Busy => {
                claim.running += 1;
                claim.running_use.add(&pod.amounts, 1);
            }
            _ if is_held || pod.is_warm() => claim.others += 1,
            _ => {}
        }
        held += u32::from(is_held);
    }
    let mut room = want.cap.saturating_sub(claim.running);
    let mut take = |wanted: u32| {
        let taken = wanted.min(room);
        room -= taken;
        taken
    };
    let (for_jobs, kept) = (take(want.for_jobs), take(held + u32::from(want.has_trial)));
    let idle = take(want.warm.saturating_sub(for_jobs));
    // One of the spare places is for a failed job's pod, which must find room before it is known to be held.
    let spare = take(if want.warm + claim.running > 0 { want.warm.div_ceil(4) + 2 } else { 0 });
    Claim { wanted: Wanted { for_jobs, kept, idle, spare }, ..claim }
}

/// A pod of a task that has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskPod {
    pub name: String,
    pub created_at: Option<Time>,
    pub is_gated: bool,
    amounts: Amounts,
}

impl TaskPod {
    pub fn of(pod: &Pod) -> Option<Self> {
        let (spec, phase) = (pod.spec.as_ref()?, pod.status.as_ref().and_then(|status| status.phase.as_deref()));
        (!matches!(phase, Some("Succeeded" | "Failed"))).then(|| Self {
            name: pod.name_any(),
            created_at: pod.metadata.creation_timestamp.as_ref().map(from_kubernetes),
            is_gated: spec.scheduling_gates.iter().flatten().any(|gate| gate.name == QUOTA_GATE),
            amounts: Amounts::of_pod(spec),
        })
    }

    pub fn claim(&self, namespace: &str) -> Claim {
        let claim = Claim {
            namespace: namespace.into(),
            name: self.name.clone(),
            pod: self.amounts.clone(),
            last_job_at: self.created_at,
            ..Claim::default()
        };
        match self.is_gated {
            true => Claim { wanted: Wanted { for_jobs: 1, ..Wanted::default() }, ..claim },
            false => {
                Claim { running: 1, running_use: self.amounts.clone(), present_use: self.amounts.clone(), ..claim }
            }
        }
    }
}
