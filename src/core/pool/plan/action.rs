//! The writes that a plan can ask for.

use std::{hash::Hash, sync::Arc};

use paddock_api::{Explanation, Time};

use crate::{pod::RunnerPod, pool::deployment::ReplicaSetRef, render::Template};

#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub pod: Arc<RunnerPod>,
    pub since: Time,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    AddFinalizer,
    /// Pass the pod's job to the sinks, then mark the pod as recorded. A pod that is not terminating also loses
    /// Paddock's finalizer.
    RecordJob(Arc<RunnerPod>),
    /// Remove Paddock's finalizer from a terminating pod that has no job left to record.
    Release(Arc<RunnerPod>),
    /// Delete a pod that can never again run a job.
    Discard(Arc<RunnerPod>),
    /// Delete a pod that has no registration, unless it has changed since the snapshot.
    Cancel(Arc<RunnerPod>),
    /// Ask for the pod's runner to be deleted at GitHub, which refuses if it has a job.
    Retire(Arc<RunnerPod>),
    /// Retire the runner of an idle pod that could not run a job, and count the pod as failed.
    Fail(Arc<RunnerPod>, Explanation),
    /// Delete a pod even if it has a job. The job then has `drainTimeout` to finish.
    Drain(Arc<RunnerPod>),
    /// Delete a busy pod whose deletion has been put off for as long as it can be, leaving time only to cancel its job.
    Interrupt(Arc<RunnerPod>),
    /// Make the pool the pod's owner.
    Detach(Arc<RunnerPod>),
    /// Annotate a finished pod with the end of its hold.
    Hold(Held),
    /// Drop these records of jobs.
    ForgetJobs(Vec<String>),
    /// Create, resume or grow the Deployment, unless it has changed since the snapshot.
    ApplyDeployment {
        template: Template,
        replicas: u32,
        retry_stamp: i64,
    },
    PauseDeployment,
    /// Delete a ReplicaSet and leave its pods running.
    DeleteReplicaSet(ReplicaSetRef),
    DeleteDeployment,
    /// Create a warm pod that the pool owns.
    CreatePod(Template),
    CreateTrial {
        name: String,
        template: Template,
    },
    /// Stop unless the API server itself shows no pod to wait for, because the cache may lack the newest pods.
    ConfirmPodsGone,
    /// Deregister the runners, and delete all else that the providers made. The last try only reports a failure.
    Deregister {
        last_try: bool,
    },
    RemoveFinalizer,
}

/// What an action is about. The actions of one subject are made in order and stop at the first
/// failure. Those of other subjects go ahead, so one refused write cannot stop a pool.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Deployment,
    NewPods,
    Trial,
    /// A pod, identified by its UID.
    Pod(String),
    /// The pool's own actions come after all others, because the last of them removes its finalizer.
    Pool,
}

impl Action {
    pub fn creates_a_pod(&self) -> bool {
        matches!(self, Self::CreatePod(_) | Self::CreateTrial { .. })
    }

    pub fn subject(&self) -> Subject {
        match self {
            Self::RecordJob(pod)
            | Self::Release(pod)
            | Self::Discard(pod)
            | Self::Cancel(pod)
            | Self::Retire(pod)
            | Self::Fail(pod, _)
            | Self::Drain(pod)
            | Self::Interrupt(pod)
            | Self::Detach(pod)
            | Self::Hold(Held { pod, .. }) => Subject::Pod(pod.uid.clone()),
            Self::ApplyDeployment { .. }
            | Self::PauseDeployment
            | Self::DeleteReplicaSet(_)
            | Self::DeleteDeployment => Subject::Deployment,
            Self::CreatePod(_) => Subject::NewPods,
            Self::CreateTrial { .. } => Subject::Trial,
            Self::AddFinalizer
            | Self::ForgetJobs(_)
            | Self::ConfirmPodsGone
            | Self::Deregister { .. }
            | Self::RemoveFinalizer => Subject::Pool,
        }
    }

    pub fn writes_the_pool(&self) -> bool {
        matches!(self, Self::AddFinalizer | Self::RemoveFinalizer)
    }
}
