//! The controller's view of a runner's pod: the agent's report, and what only the kubelet knows.

use std::time::Duration;

use chrono::TimeDelta;
use paddock_api::{Explanation, RegistrationKind, Revision, RunnerPool, Time, go_text};
use paddock_protocol::{Ending, FailureKind, Interruption, JobResult, Report, State};
use serde::{Deserialize, Serialize};

use super::{
    job_containers::JobContainers,
    kubelet::RunnerContainer,
    limits::{Limit, Limits},
    reservation::Reserved,
    sidecars::Sidecars,
    start::Start,
};

/// The grace period that Kubernetes gives by default.
const TIME_TO_STOP: TimeDelta = TimeDelta::seconds(30);
/// A pod that outlives its grace period by this much is on a node that is gone.
pub const PAST_GRACE: TimeDelta = TimeDelta::minutes(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunnerPod {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub pool_uid: String,
    pub owner: Owner,
    pub warm_label: bool,
    /// Whether the pod has the labels by which a ReplicaSet would adopt it.
    pub is_adoptable: bool,
    /// The gateway adds Paddock's finalizer before it hands out a registration.
    pub has_finalizer: bool,
    /// Whether the pod's finished job has been passed to every sink.
    pub is_recorded: bool,
    /// How the runner registers, or `None` if the pod's template does not say.
    pub registration: Option<RegistrationKind>,
    pub retiring_since: Option<Time>,
    /// Why the controller is retiring the runner, if that is for a fault of the pod.
    pub fault: Option<Explanation>,
    /// Whether GitHub has deleted the runner, so that no job can reach the pod.
    pub is_retired: bool,
    pub revision: Revision,
    pub created_at: Time,
    /// What a quota counts for it.
    pub amounts: paddock_api::Amounts,
    pub limits: Limits,
    pub node: Option<String>,
    /// When the grace period ends, if the pod is terminating.
    pub deadline: Option<Time>,
    /// The hash of the agent's secret, once the agent has said hello.
    pub agent: Option<String>,
    pub report: Report,
    pub listening_since: Option<Time>,
    pub queued_at: Option<Time>,
    pub busy_since: Option<Time>,
    pub finished_at: Option<Time>,
    /// When the runner's container ended, which is all that is known if no gateway took the last report.
    pub container_ended_at: Option<Time>,
    /// How long after its job a user wants the pod held.
    pub hold_for: Option<Duration>,
    pub held_until: Option<Time>,
    /// Whether the pod's phase is Succeeded or Failed, so that the kubelet will not restart its containers.
    pub is_over: bool,
    /// Whether the controller has concluded that the pod's job died with its node.
    pub is_lost: bool,
    /// Whether the pod's job ended while its node was unreachable, so that the pod's death did not end it.
    pub runner_is_gone: bool,
    pub start: Start,
    /// A container that should be running beside the runner, and is not.
    pub dead_sidecar: Option<Explanation>,
    /// Why the pod was last refused a registration.
    pub refusal: Option<Explanation>,
    pub container: RunnerContainer,
    pub sidecars: Option<Sidecars>,
    /// Whether a sidecar removes the pod's directories from shared volumes when the pod ends.
    pub cleans_volumes: bool,
    /// This is `None` unless the pod can run container jobs.
    pub job_containers: Option<Box<JobContainers>>,
    /// This is `None` unless the controller has chosen the pod's job.
    pub reserved: Option<Box<Reserved>>,
    /// What Kubernetes gave as its reason for disrupting the pod.
    pub disruption: Option<String>,
    pub deletion: Option<PodDeletion>,
}

/// What is known of the request that deleted a pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodDeletion {
    pub user: Option<String>,
    pub grace_seconds: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Nobody,
    Pool,
    ReplicaSet {
        name: String,
        uid: String,
    },
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Idle,
    Busy,
    /// The pod failed before any job.
    Failed,
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobEnd {
    pub result: JobResult,
    pub cause: Option<String>,
    pub interruption: Option<Interruption>,
    pub exceeded_limit: Option<Limit>,
}

impl RunnerPod {
    /// The grace period for a pod that has no job. Only its sidecars need the time, because the agent exits at once.
    pub fn short_grace_seconds(&self) -> u32 {
        // The sidecar that cleans volumes stops last, after dockerd has taken its time.
        if self.cleans_volumes { 25 } else { 5 }
    }

    /// Checks the pod's owner, because labels can be copied. The gateway also checks the ReplicaSet's own owner.
    pub fn belongs_to(&self, pool: &RunnerPool) -> bool {
        self.pool_uid == pool.id()
            && match &self.owner {
                Owner::Pool => true,
                Owner::ReplicaSet { name, .. } => {
                    name.rsplit_once('-').map(|(deployment, _)| deployment) == pool.metadata.name.as_deref()
                }
                // The pod was orphaned when its ReplicaSet was deleted, or a user removed it from the ReplicaSet.
                Owner::Nobody => self.agent.is_some() || self.is_adoptable,
                Owner::Other => false,
            }
    }

    pub fn stage(&self) -> Stage {
        let dead = self.container.has_ended();
        match (self.report.state(), &self.report.ending) {
            // A listener reports an error when its runner is deleted, which is expected if Paddock retired it.
            (_, ending) if self.is_retiring() && (self.is_retired || ending.is_some() || dead) => {
                if self.fault.is_some() { Stage::Failed } else { Stage::Done }
            }
            // The agent got SIGTERM although nobody deleted the pod, so the kubelet is stopping the container.
            (_, Some(Ending::Retired)) if !self.is_terminating() => Stage::Failed,
            (_, Some(Ending::Failed { .. })) => Stage::Failed,
            (State::Finished | State::Held, _) => Stage::Done,
            (State::Busy, _) if dead => Stage::Done,
            _ if dead => Stage::Failed,
            (State::Busy, _) => Stage::Busy,
            (State::Idle, _) => Stage::Idle,
            (State::Starting, _) => Stage::Starting,
        }
    }

    pub fn is_reserved_for(&self, job_id: &str) -> bool {
        self.reserved.as_ref().is_some_and(|it| it.reservation.job_id == job_id)
    }

    pub fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn is_held(&self) -> bool {
        self.held_until.is_some() && self.stage() == Stage::Done && !self.is_terminating()
    }

    /// Whether the kubelet ended the pod before its agent ran. A ReplicaSet replaces such a pod with no backoff.
    pub fn is_rejected(&self) -> bool {
        self.is_over && self.agent.is_none() && !self.is_terminating()
    }

    /// Whether the controller has chosen to retire the pod's runner, and no job arrived first.
    pub fn is_retiring(&self) -> bool {
        self.retiring_since.is_some() && self.report.job.is_none()
    }

    /// Whether a ReplicaSet counts the pod as one of its replicas.
    pub fn is_attached(&self) -> bool {
        self.warm_label && matches!(self.owner, Owner::ReplicaSet { .. }) && !self.is_terminating() && !self.is_over
    }

    /// Whether the pod is starting or idle, and is neither terminating nor retiring.
    pub fn is_warm(&self) -> bool {
        matches!(self.stage(), Stage::Starting | Stage::Idle) && !self.is_terminating() && !self.is_retiring()
    }

    pub fn idle_since(&self) -> Option<Time> {
        (self.is_warm() && self.stage() == Stage::Idle).then(|| self.listening_since.unwrap_or(self.created_at))
    }

    /// Whether the pod may have been given a registration. If not, it cannot get one without a write to the pod.
    pub fn is_registered(&self) -> bool {
        // A pod whose template names no registration may have got one from a gateway that left no finalizer.
        self.has_finalizer || self.report.listened || self.registration.is_none() && self.agent.is_some()
    }

    /// When a terminating pod stops counting, though Kubernetes has not reported its end.
    pub fn stops_counting_at(&self) -> Option<Time> {
        self.deadline.map(|deadline| deadline + PAST_GRACE)
    }

    /// The time from which only its running sidecars can be keeping the terminating pod.
    pub fn blocked_by_sidecars_from(&self) -> Option<Time> {
        let no_runner = matches!(self.stage(), Stage::Done | Stage::Failed) || self.agent.is_none();
        let sidecars = self.sidecars.as_ref().filter(|sidecars| no_runner && !sidecars.running.is_empty())?;
        Some(sidecars.signalled_at + TIME_TO_STOP)
    }

    pub fn is_blocked_by_sidecars(&self, now: Time) -> bool {
        self.blocked_by_sidecars_from().is_some_and(|from| from <= now)
    }

    /// Whether the deletion of the pool waits for this pod.
    pub fn is_awaited(&self, now: Time) -> bool {
        let may_linger = self.is_blocked_by_sidecars(now) || self.is_lost && self.is_terminating();
        self.has_finalizer || !may_linger && self.stops_counting_at().is_none_or(|at| now < at)
    }

    /// Whether the pod shows that its template works.
    pub fn proves_template(&self) -> bool {
        self.report.listened && self.stage() != Stage::Failed
    }

    /// How the pod's job ended, if it had a job and that job is over.
    pub fn job_end(&self) -> Option<JobEnd> {
        let (result, cause, interruption) = match (&self.report.ending, &self.container) {
            // The agent knows only that it was told to stop, and the kubelet knows why.
            (
                Some(Ending::Job { result: JobResult::Interrupted, .. }),
                RunnerContainer::Died { cause, interruption },
            ) if self.is_over && !self.is_terminating() => (JobResult::Interrupted, Some(cause.clone()), *interruption),
            (Some(Ending::Job { result, cause, interruption }), _) => (*result, cause.clone(), *interruption),
            _ if self.report.state() != State::Busy => return None,
            (_, RunnerContainer::Stopped) => (JobResult::Unknown, None, None),
            (_, RunnerContainer::Died { .. }) if self.runner_is_gone => {
                (JobResult::Unknown, Some("its node stopped answering before the result was reported".into()), None)
            }
            (_, RunnerContainer::Died { cause, interruption }) => {
                (JobResult::Interrupted, Some(cause.clone()), *interruption)
            }
            _ => return None,
        };
        let cause = cause.map(|cause| self.with_deletion(self.limits.explain(cause, interruption)));
        Some(JobEnd {
            result,
            cause,
            interruption,
            exceeded_limit: self.limits.exceeded(interruption, self.report.usage),
        })
    }

    /// A pod that is made for one job is busy from its creation, which can be long before its containers run.
    pub fn job_started_at(&self) -> Option<Time> {
        let running_since = self.reserved.as_ref().and_then(|it| it.started_at).or(self.start.scheduled_at);
        self.busy_since.map(|since| since.max(running_since.unwrap_or(since)))
    }

    /// Whether the runner was ready before its job was queued. With no queue time, a job that came within
    /// `ramp_window` of the runner's start is taken to have been waiting.
    pub fn was_warm(&self, ramp_window: Duration) -> Option<bool> {
        match self.queued_at {
            Some(queued) => Some(self.listening_since.is_some_and(|since| since <= queued)),
            None => Some(u128::from(self.report.waited_millis?) >= ramp_window.as_millis()),
        }
    }

    /// Whether the pod has died before it could take its reserved job, which then goes to another pod.
    pub fn passes_its_job_on(&self) -> bool {
        let is_untaken = |it: &Reserved| it.init_failure.is_none() && (it.is_requeued || self.agent.is_none());
        self.report.ending.is_none() && self.reserved.as_deref().is_some_and(is_untaken)
    }

    pub fn needs_recording(&self) -> bool {
        !self.is_recorded && self.job_end().is_some()
    }

    /// Adds to the cause of an interruption who removed the pod, and how long its job was given.
    fn with_deletion(&self, cause: String) -> String {
        let who = match (self.deletion.as_ref().and_then(|it| it.user.as_ref()), &self.disruption) {
            (_, Some(reason)) => format!("Kubernetes removed the pod ({reason})"),
            (Some(user), None) => format!("{user} deleted the pod"),
            (None, None) if self.deletion.is_some() => "the pod was deleted".into(),
            (None, None) => return cause,
        };
        let grace = self.deletion.as_ref().and_then(|it| it.grace_seconds);
        let allowed = grace.map(|seconds| format!(", allowing {}", go_text(Duration::from_secs(seconds.into()))));
        format!("{cause}; {who}{}", allowed.unwrap_or_default())
    }

    /// Whether GitHub may still have a record of the runner after the pod is gone.
    pub fn may_leave_a_runner(&self, pool: &RunnerPool) -> bool {
        match &self.report.ending {
            _ if pool.spec.capabilities().dispatches_jobs => false,
            _ if self.is_retired && self.report.job.is_none() => false,
            // The agent may have stopped waiting for its registration just as GitHub created the runner.
            Some(Ending::Retired) => {
                !self.registration.unwrap_or(pool.spec.registration).capabilities().stores_token
                    && !self.report.listened
            }
            Some(Ending::Failed {
                fault: FailureKind::Setup | FailureKind::Docker | FailureKind::RunnerMissing,
                ..
            }) => false,
            Some(Ending::Job { result, .. }) => matches!(result, JobResult::Interrupted | JobResult::Unknown),
            _ => self.agent.is_some(),
        }
    }

    /// The pod's state after its deletion. `seen` says that `self` is the last state that the pod had.
    pub fn after_deletion(&self, seen: bool) -> Self {
        let container = match &self.container {
            RunnerContainer::Pending(_) | RunnerContainer::Running { .. } if seen => RunnerContainer::force_deleted(),
            RunnerContainer::Pending(_) | RunnerContainer::Running { .. } => RunnerContainer::Stopped,
            ended => ended.clone(),
        };
        Self { container, ..self.clone() }
    }
}
