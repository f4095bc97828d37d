//! Who owns the pods. One invariant holds: **no ReplicaSet is ever asked to shrink.**
//!
//! A ReplicaSet that shrinks chooses the pods to delete from a cache, and so can delete a pod that has just
//! taken a job. One that only grows deletes nothing, and a pod can then leave it at any time.
//!
//! So the Deployment gets fewer replicas, or another template, only while it has no ReplicaSet. It
//! is paused, its ReplicaSet is deleted with the pods left running, the pool takes those pods, and
//! the Deployment resumes. A pod never goes the other way, because a ReplicaSet that adopts pods
//! may have made their replacements already, and would then have too many.

use chrono::TimeDelta;
use paddock_api::Time;

use super::action::Action;
use crate::{
    pod::{Owner, RunnerPod},
    pool::{
        deployment::{Dependents, PoolDeployment},
        snapshot::Snapshot,
    },
};

/// ReplicaSets are not watched, and the garbage collector takes about this long to remove one.
const RECHECK: TimeDelta = TimeDelta::milliseconds(300);

#[derive(Clone, Copy)]
pub enum DeploymentState<'a> {
    /// The Deployment's ReplicaSet may be replacing pods.
    Running(&'a PoolDeployment),
    /// The Deployment is paused or absent, and its ReplicaSets or their orphaned pods are not gone yet.
    Emptying(&'a Dependents),
    /// The Deployment has no ReplicaSet, so it may be given any size and any template.
    Empty,
    /// Another object has the Deployment's name, or the Deployment is being deleted.
    Unusable,
}

impl<'a> DeploymentState<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let live = snapshot.deployment.ours();
        match (live, &snapshot.dependents) {
            (Some(live), _) if live.metadata.deletion_timestamp.is_some() => Self::Unusable,
            (_, Some(dependents)) if *dependents == Dependents::default() => Self::Empty,
            (_, Some(dependents)) => Self::Emptying(dependents),
            (Some(live), None) => Self::Running(live),
            (None, None) => Self::Unusable,
        }
    }

    /// Whether a ReplicaSet would replace `pod` if it were deleted.
    pub fn replaces(self, pod: &RunnerPod) -> bool {
        match self {
            Self::Running(_) => pod.is_attached(),
            Self::Emptying(dependents) => pod.is_attached() && replica_set_is_deleted(dependents, pod) == Some(false),
            Self::Empty | Self::Unusable => false,
        }
    }

    /// Whether `pod`, which belongs to the pool, has lost its ReplicaSet or is about to.
    pub fn has_released(self, pod: &RunnerPod) -> bool {
        let is_losing_it = matches!(self, Self::Emptying(it) if replica_set_is_deleted(it, pod) == Some(true));
        !pod.is_terminating() && (pod.owner == Owner::Nobody || is_losing_it)
    }

    /// The next writes on the way to [`Self::Empty`].
    pub fn empty(self) -> Vec<Action> {
        match self {
            Self::Running(live) if !live.paused => vec![Action::PauseDeployment],
            Self::Emptying(dependents) => {
                let live = dependents.replica_sets.iter().filter(|set| !set.is_deleted);
                live.cloned().map(Action::DeleteReplicaSet).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn recheck_at(self, now: Time) -> Option<Time> {
        matches!(self, Self::Emptying(_)).then(|| now + RECHECK)
    }
}

/// `None` if the pod's owner is no ReplicaSet of the Deployment.
fn replica_set_is_deleted(dependents: &Dependents, pod: &RunnerPod) -> Option<bool> {
    let Owner::ReplicaSet { uid, .. } = &pod.owner else { return None };
    dependents.replica_sets.iter().find(|set| set.uid == *uid).map(|set| set.is_deleted)
}
