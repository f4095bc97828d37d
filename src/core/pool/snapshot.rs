//! The inputs of a pool's plan.

use std::{sync::Arc, time::Duration};

use paddock_api::{
    Explanation, OwnerLabel, Reason, RunnerPool, RunnerPoolStatus, Time, policy::Decision, review::FieldError,
};

use super::deployment::{Dependents, PoolDeployment};
use crate::{
    demand::Signals, fleet::report::Share, nodes::Nodes, pod::RunnerPod, provider::CredentialStatus, render::Template,
};

pub struct Snapshot {
    pub pool: Arc<RunnerPool>,
    pub decision: Decision,
    /// The pod template that the spec asks for, or what is wrong with the spec.
    pub template: Result<Template, Vec<FieldError>>,
    pub deployment: Child<PoolDeployment>,
    /// The Deployment's dependents, known only while it is paused or absent and so can make no ReplicaSet.
    pub dependents: Option<Dependents>,
    /// When a ResourceQuota of the namespace last changed, as far as this replica has seen.
    pub quota_changed_at: Time,
    pub nodes: Arc<Nodes>,
    pub pods: Vec<Arc<RunnerPod>>,
    /// Pods with no owner that were made while the pool had another UID, as a restore from a backup leaves them.
    pub restored_pods: Vec<Arc<RunnerPod>>,
    /// Recently deleted pods.
    pub deleted_pods: Vec<Arc<RunnerPod>>,
    pub signals: Signals,
    pub credential: Option<CredentialStatus>,
    pub deregister_timeout: Duration,
    pub owner_label: Option<OwnerLabel>,
    pub fleet: FleetInputs,
}

/// What has been decided for the pool together with others.
#[derive(Clone, Debug, Default)]
pub struct FleetInputs {
    pub share: Option<Share>,
    pub has_resource_quota: bool,
    /// Why the pool cannot have the class that it should.
    pub class_problem: Option<String>,
    /// Whether a change that many pools get at once must wait, to spare the API quota.
    pub rollout_must_wait: bool,
}

/// The object, if any, that has the name which one of the pool's children should have.
#[derive(Clone, Debug)]
pub enum Child<T> {
    Absent,
    Foreign,
    Ours(Arc<T>),
}

impl<T> Child<T> {
    pub fn ours(&self) -> Option<&T> {
        if let Self::Ours(child) = self { Some(child) } else { None }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Foreign)
    }
}

impl Snapshot {
    /// The status as last stored, which holds the state that the controller keeps between reconciles.
    pub fn stored(&self) -> &RunnerPoolStatus {
        self.pool.stored_status()
    }

    /// The pool's pods, and those that were recently deleted.
    pub fn known_pods(&self) -> impl Iterator<Item = &Arc<RunnerPod>> {
        self.pods.iter().chain(&self.deleted_pods)
    }

    pub fn is_allowed(&self) -> bool {
        self.decision.permit().is_some()
    }

    /// Returns false for a pool that has only ever used `Token` registration and never got a token.
    pub fn may_have_had_runners(&self) -> bool {
        let stored = self.stored();
        self.pool.any_capability(|it| !it.stores_token) && stored.grant.is_some()
            || stored.scale_set.is_some()
            || stored.token_expires_at.is_some()
            || stored.runner_version.is_some()
            || self.credential.as_ref().is_some_and(|credential| credential.expires_at.is_some())
    }

    /// Why the spec cannot be carried out in full.
    pub fn spec_problem(&self) -> Option<Explanation> {
        let name = self.pool.key().name;
        match (&self.decision, &self.template) {
            (Decision::Denied(errors), _) => Some(Explanation::new(Reason::PolicyDenied, FieldError::join(errors))),
            (Decision::Unavailable(why), _) => Some(Explanation::new(Reason::PolicyUnavailable, why)),
            _ if let Some(why) = self
                .fleet
                .class_problem
                .as_ref()
                .filter(|_| self.stored().class.is_none() && self.template.is_err()) =>
            {
                Some(Explanation::new(Reason::ClassUnavailable, why))
            }
            (_, Err(errors)) => Some(Explanation::new(Reason::InvalidSpec, FieldError::join(errors))),
            _ if self.deployment.is_foreign() => Some(Explanation::name_conflict("Deployment", &name)),
            _ => None,
        }
    }
}
