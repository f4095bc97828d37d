//! What we keep of a runner's pod: the agent's report, and what the kubelet knows that the agent cannot say.

use std::{sync::Arc, time::Duration};

use chrono::{Datelike, TimeDelta};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{kubelet, sidecars::Sidecars, trouble};
use crate::{
    api::{
        GoDuration, Problem, Reason, RegistrationKind, Revision, RunnerPool, Time, controller_of, go_text,
        names::{POD_FINALIZER, annotation, label},
        time::from_kubernetes,
    },
    protocol::{Ending, Fault, JobResult, Report, State},
    runtime::Indexed,
    text::one_line,
};

/// How long a running agent may take to say hello, and a scheduled pod to start.
const TIME_TO_GREET: TimeDelta = TimeDelta::seconds(15);
const TIME_TO_START: TimeDelta = TimeDelta::minutes(10);
/// A pod that outlives its grace period by this much is on a node that is gone.
pub const PAST_GRACE: TimeDelta = TimeDelta::minutes(5);
/// Longer than any name or digest that Kubernetes or Paddock makes.
const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunnerPod {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub pool_uid: String,
    pub owner: Owner,
    pub warm_label: bool,
    /// Whether it has the labels by which a ReplicaSet would adopt it.
    pub is_adoptable: bool,
    /// The gateway adds our finalizer before it hands out a registration.
    pub has_finalizer: bool,
    /// `None` if its template does not say.
    pub registration: Option<RegistrationKind>,
    pub retiring_since: Option<Time>,
    /// GitHub no longer has its runner, so no job can reach it.
    pub is_retired: bool,
    pub revision: Revision,
    pub created_at: Time,
    pub node: Option<String>,
    /// When its grace period ends, if it has been told to go.
    pub deadline: Option<Time>,
    /// The digest of its agent's secret, once that has said hello.
    pub agent: Option<String>,
    pub report: Report,
    pub listening_since: Option<Time>,
    pub busy_since: Option<Time>,
    pub finished_at: Option<Time>,
    /// How long after its job somebody wants it kept.
    pub hold_for: Option<Duration>,
    pub held_until: Option<Time>,
    /// The kubelet will start none of its containers again.
    pub is_over: bool,
    /// When it counts as lost, if its node has stopped answering.
    pub lost_at: Option<Time>,
    /// Why GitHub last refused to make its runner just in time.
    pub refusal: Option<Problem>,
    pub container: Container,
    pub sidecars: Option<Sidecars>,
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

/// The runner's container.
#[derive(Clone, Debug, PartialEq)]
pub enum Container {
    Pending(Option<Problem>),
    Running {
        since: Time,
    },
    /// The agent exited, having been told to go; or it went unseen.
    Stopped,
    /// It was killed, or has been restarted. Either way its runner is gone for good.
    Died {
        cause: String,
    },
}

impl Container {
    pub fn force_deleted() -> Self {
        Self::Died { cause: "the pod was force-deleted".into() }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Stopped | Self::Died { .. })
    }
}

impl Default for Container {
    fn default() -> Self {
        Self::Pending(None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Idle,
    Busy,
    /// Broke before any job.
    Failed,
    Done,
}

impl Indexed for RunnerPod {
    type Source = Pod;

    /// Anybody who may create a pod chooses all of these texts, so each is cut to a bound.
    fn digest(pod: &Pod) -> Self {
        let whole = |key| pod.annotations().get(key);
        let note = |key| whole(key).map(|text| one_line(text, LONGEST_NAME));
        // A time at the end of the calendar would overflow.
        let time = |key| note(key)?.parse().ok().filter(|time: &Time| (1970..10_000).contains(&time.year()));
        let pool_uid = note(annotation::POOL_UID).unwrap_or_default();
        let owner = match controller_of(&pod.metadata) {
            None => Owner::Nobody,
            Some(owner) if owner.uid == pool_uid => Owner::Pool,
            Some(owner) if owner.kind == "ReplicaSet" => {
                Owner::ReplicaSet { name: one_line(&owner.name, LONGEST_NAME), uid: one_line(&owner.uid, LONGEST_NAME) }
            }
            Some(_) => Owner::Other,
        };
        let heard: Report =
            whole(annotation::REPORT).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let report = kubelet::last_report(pod).filter(|last| last.supersedes(&heard)).unwrap_or(heard);
        let warm_label = pod.labels().contains_key(label::WARM);
        Self {
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            version: pod.resource_version().unwrap_or_default(),
            pool_uid,
            owner,
            warm_label,
            is_adoptable: warm_label && pod.labels().contains_key(label::TEMPLATE_HASH),
            has_finalizer: pod.finalizers().iter().any(|finalizer| finalizer == POD_FINALIZER),
            registration: whole(annotation::REGISTRATION).and_then(|name| RegistrationKind::named(name)),
            retiring_since: time(annotation::RETIRING_SINCE),
            is_retired: time(annotation::RETIRED_AT).is_some(),
            revision: Revision(note(annotation::REVISION).unwrap_or_default()),
            created_at: pod.metadata.creation_timestamp.as_ref().map(from_kubernetes).unwrap_or_default(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            deadline: pod.metadata.deletion_timestamp.as_ref().map(from_kubernetes),
            agent: note(annotation::AGENT),
            report: report.bounded(),
            listening_since: time(annotation::LISTENING_SINCE),
            busy_since: time(annotation::BUSY_SINCE),
            finished_at: time(annotation::FINISHED_AT),
            hold_for: note(annotation::HOLD_FOR).and_then(|text| GoDuration::try_from(text).ok()).map(|it| it.length()),
            held_until: time(annotation::HELD_UNTIL),
            is_over: matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Failed" | "Succeeded")),
            lost_at: kubelet::lost_at(pod),
            refusal: whole(annotation::REFUSAL)
                .and_then(|json| serde_json::from_str::<Problem>(json).ok())
                .map(|stored| Problem::new(stored.reason, stored.message)),
            container: kubelet::container(pod),
            sidecars: Sidecars::of(pod),
            disruption: kubelet::disruption(pod),
            deletion: PodDeletion::of(pod),
        }
    }
}

impl PodDeletion {
    fn of(pod: &Pod) -> Option<Self> {
        pod.metadata.deletion_timestamp.as_ref()?;
        let noted = pod.annotations().get(annotation::DELETED_BY).and_then(|json| serde_json::from_str(json).ok());
        let Self { user, grace_seconds } = noted.unwrap_or_default();
        // The kubelet sets the grace period to zero once the containers have ended.
        let current = pod.metadata.deletion_grace_period_seconds.and_then(|it| it.try_into().ok()).filter(|it| *it > 0);
        Some(Self { user: user.map(|name| one_line(&name, 120)), grace_seconds: current.or(grace_seconds) })
    }
}

impl RunnerPod {
    /// Labels are not enough: they get copied. The gateway also checks the ReplicaSet's own owner.
    pub fn belongs_to(&self, pool: &RunnerPool) -> bool {
        self.pool_uid == pool.id()
            && match &self.owner {
                Owner::Pool => true,
                Owner::ReplicaSet { name, .. } => {
                    name.rsplit_once('-').map(|(deployment, _)| deployment) == pool.metadata.name.as_deref()
                }
                // Its ReplicaSet has let go of it, or somebody has taken it out.
                Owner::Nobody => self.agent.is_some() || self.is_adoptable,
                Owner::Other => false,
            }
    }

    pub fn stage(&self) -> Stage {
        let dead = self.container.has_ended();
        match (self.report.state(), &self.report.ending) {
            // A listener complains when its runner is deleted, which is no fault if we asked for that.
            (_, ending) if self.is_retiring() && (self.is_retired || ending.is_some() || dead) => Stage::Done,
            (_, Some(Ending::Failed { .. })) => Stage::Failed,
            (State::Finished | State::Held, _) => Stage::Done,
            (State::Busy, _) if dead => Stage::Done,
            _ if dead => Stage::Failed,
            (State::Busy, _) => Stage::Busy,
            (State::Idle, _) => Stage::Idle,
            (State::Starting, _) => Stage::Starting,
        }
    }

    pub fn is_terminating(&self) -> bool {
        self.deadline.is_some()
    }

    pub fn is_held(&self) -> bool {
        self.held_until.is_some() && self.stage() == Stage::Done && !self.is_terminating()
    }

    /// No kubelet will ever report the end of a pod whose node is gone, so time has to.
    pub fn as_of(self: Arc<Self>, now: Time) -> Arc<Self> {
        match self.stage() == Stage::Busy && self.lost_at.is_some_and(|at| at <= now) {
            true => Arc::new(Self {
                container: Container::Died { cause: "its node stopped answering".into() },
                ..(*self).clone()
            }),
            false => self,
        }
    }

    /// Whether the controller has chosen to remove its runner, and no job has come first.
    pub fn is_retiring(&self) -> bool {
        self.retiring_since.is_some() && self.report.job.is_none()
    }

    /// Whether a ReplicaSet counts it.
    pub fn is_attached(&self) -> bool {
        self.warm_label && matches!(self.owner, Owner::ReplicaSet { .. }) && !self.is_terminating() && !self.is_over
    }

    /// Whether it is there to take a job.
    pub fn is_warm(&self) -> bool {
        matches!(self.stage(), Stage::Starting | Stage::Idle) && !self.is_terminating() && !self.is_retiring()
    }

    pub fn idle_since(&self) -> Option<Time> {
        (self.is_warm() && self.stage() == Stage::Idle).then(|| self.listening_since.unwrap_or(self.created_at))
    }

    /// Whether it may have been given a registration. If not, it cannot get one without a write to the pod.
    pub fn is_registered(&self) -> bool {
        // A pod whose template names no registration may have got one from a gateway that left no finalizer.
        self.has_finalizer || self.report.listened || self.registration.is_none() && self.agent.is_some()
    }

    /// When a terminating pod stops counting, though Kubernetes has not reported its end.
    pub fn written_off_at(&self) -> Option<Time> {
        self.deadline.map(|deadline| deadline + PAST_GRACE)
    }

    /// Whether the deletion of its pool waits for it.
    pub fn is_awaited(&self, now: Time) -> bool {
        self.has_finalizer || !self.lingers(now) && self.written_off_at().is_none_or(|at| now < at)
    }

    /// Whether it shows that its template works.
    pub fn is_proof(&self) -> bool {
        self.report.listened && self.stage() != Stage::Failed
    }

    /// How its job ended, if it had one and that is over; for an interrupted one, also why.
    pub fn job_end(&self) -> Option<(JobResult, Option<String>)> {
        let (result, cause) = match (&self.report.ending, &self.container) {
            (Some(Ending::Job { result, cause }), _) => (*result, cause.clone()),
            _ if self.report.state() != State::Busy => return None,
            (_, Container::Stopped) => (JobResult::Unknown, None),
            (_, Container::Died { cause }) => (JobResult::Interrupted, Some(cause.clone())),
            _ => return None,
        };
        Some((result, cause.map(|cause| self.with_deletion(cause))))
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

    /// Why it broke, or why it is not getting anywhere.
    pub fn trouble(&self, now: Time) -> Option<Problem> {
        let name = &self.name;
        match (self.stage(), &self.report.ending, &self.container) {
            (Stage::Failed, Some(Ending::Failed { fault, detail }), _) => Some(trouble::reported(self, *fault, detail)),
            (Stage::Failed, _, container) => {
                let cause =
                    if let Container::Died { cause } = container { cause } else { "its runner container ended" };
                Some(Problem::new(
                    Reason::RunnerCrashed,
                    format!("pod {name} broke before any job: {cause}; see kubectl logs --previous {name}"),
                ))
            }
            (Stage::Starting, _, Container::Pending(Some(problem))) => Some(problem.clone()),
            (Stage::Starting, ..) if self.refusal.is_some() => self.refusal.clone(),
            _ if self.overdue_at().is_none_or(|at| now < at) => None,
            (_, _, Container::Running { .. }) => Some(Problem::new(
                Reason::GatewayUnreachable,
                format!(
                    "the agent in pod {name} has not reached Paddock's gateway; let the pod reach DNS and port {} of the controller's pods, and see kubectl logs {name}",
                    crate::gateway::PORT
                ),
            )),
            _ => Some(Problem::new(
                Reason::ContainerFailed,
                format!("pod {name} has not started after 10 minutes; see kubectl describe pod {name}"),
            )),
        }
    }

    /// When silence from this pod becomes trouble.
    pub fn overdue_at(&self) -> Option<Time> {
        match self.container {
            _ if self.agent.is_some() => None,
            Container::Running { since } => Some(since + TIME_TO_GREET),
            Container::Pending(_) => Some(self.created_at + TIME_TO_START),
            Container::Stopped | Container::Died { .. } => None,
        }
    }

    /// Whether GitHub may still have a record of its runner once it is gone.
    pub fn may_leave_a_runner(&self, pool: &RunnerPool) -> bool {
        match &self.report.ending {
            _ if self.is_retired && self.report.job.is_none() => false,
            // It may have stopped waiting just as GitHub made its runner.
            Some(Ending::Retired) => {
                self.registration.unwrap_or(pool.spec.registration) != RegistrationKind::Token && !self.report.listened
            }
            Some(Ending::Failed { fault: Fault::Setup | Fault::Docker | Fault::RunnerMissing, .. }) => false,
            Some(Ending::Job { result, .. }) => matches!(result, JobResult::Interrupted | JobResult::Unknown),
            _ => self.agent.is_some(),
        }
    }

    /// The pod once it no longer exists. `seen` says that this is its very last state.
    pub fn departed(&self, seen: bool) -> Self {
        let container = match &self.container {
            Container::Pending(_) | Container::Running { .. } if seen => Container::force_deleted(),
            Container::Pending(_) | Container::Running { .. } => Container::Stopped,
            ended => ended.clone(),
        };
        Self { container, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    const BUSY: &str = r#"{"listened":true,"job":{"name":"build"}}"#;

    fn pod(report: &str, status: &str) -> RunnerPod {
        let mut pod: Pod =
            serde_saphyr::from_str(&format!("{{metadata: {{name: build-1}}, status: {status}}}")).unwrap();
        pod.annotations_mut().insert(annotation::REPORT.into(), report.into());
        RunnerPod::digest(&pod)
    }

    fn runner(state: &str) -> String {
        format!("{{containerStatuses: [{{name: runner, {state}}}]}}")
    }

    #[test]
    fn tells_an_interrupted_job_from_one_that_merely_went_unreported() {
        let running = pod(BUSY, &runner("state: {running: {}}"));
        let restarted = runner(
            "restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}",
        );
        let evicted = "{phase: Failed, reason: Evicted, message: The node was low on memory}";
        assert_eq!((running.stage(), running.job_end()), (Stage::Busy, None));
        for (pod, result, words) in [
            (pod(BUSY, &restarted), JobResult::Interrupted, "OOMKilled"),
            (pod(BUSY, evicted), JobResult::Interrupted, "low on memory"),
            (running.departed(true), JobResult::Interrupted, "force-deleted"),
            (running.departed(false), JobResult::Unknown, ""),
            (pod(BUSY, &runner("state: {terminated: {exitCode: 0}}")).departed(true), JobResult::Unknown, ""),
        ] {
            let (given, cause) = pod.job_end().unwrap();
            assert!(
                pod.stage() == Stage::Done && given == result && cause.unwrap_or_default().contains(words),
                "{pod:?}"
            );
        }
    }

    #[test]
    fn a_report_that_no_gateway_took_is_read_from_the_containers_last_message() {
        let message = r#"'{"listened":true,"job":{"name":"build"},"ending":{"kind":"job","result":"failure"}}'"#;
        let ended = |code| {
            let state = format!("restartCount: 1, lastState: {{terminated: {{exitCode: {code}, message: {message}}}}}");
            pod(r#"{"listened":true}"#, &runner(&state)).job_end()
        };
        // After any other exit, the message is whatever the job has written.
        assert_eq!([ended(0), ended(137)], [Some((JobResult::Failure, None)), None]);
    }

    #[test]
    fn an_interruption_names_who_deleted_the_pod_and_the_time_allowed() {
        let killed = pod(BUSY, &runner("state: {terminated: {exitCode: 137}}"));
        let deletion = Some(PodDeletion { user: Some("alice".into()), grace_seconds: Some(20) });
        let (_, cause) = RunnerPod { deletion, ..killed }.job_end().unwrap();
        assert!(cause.unwrap().ends_with("code 137; alice deleted the pod, allowing 20s"));
    }

    #[test]
    fn a_job_is_lost_with_its_node_only_after_a_long_silence() {
        let evicted = |containers: &str| {
            let conditions = format!(
                "[{{type: DisruptionTarget, status: 'True', reason: DeletionByTaintManager}}, {{type: ContainersReady, status: '{containers}'}},
                  {{type: paddock.dev/listening, status: 'True'}}, {{type: Ready, status: 'False', lastTransitionTime: '1970-01-01T00:00:00Z'}}]"
            );
            Arc::new(pod(BUSY, &format!("{{conditions: {conditions}}}")))
        };
        let result = |containers, minutes| {
            evicted(containers)
                .as_of(Time::UNIX_EPOCH + TimeDelta::minutes(minutes))
                .job_end()
                .map(|(result, _)| result)
        };
        assert_eq!(
            [result("True", 9), result("True", 10), result("False", 10)],
            [None, Some(JobResult::Interrupted), None]
        );
    }

    #[test]
    fn each_way_of_not_starting_has_its_reason() {
        let waiting = |reason| {
            format!("{{initContainerStatuses: [{{name: a, state: {{waiting: {{reason: {reason}, message: why}}}}}}]}}")
        };
        let soon = Time::UNIX_EPOCH + TimeDelta::seconds(20);
        for (pod, reason) in [
            (
                pod("{}", "{conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}"),
                Some(Reason::Unschedulable),
            ),
            (pod("{}", &waiting("ImagePullBackOff")), Some(Reason::ImagePullFailed)),
            (pod("{}", &waiting("CreateContainerConfigError")), Some(Reason::ContainerFailed)),
            (pod("{}", &waiting("PodInitializing")), None),
            (
                pod("{}", &runner("state: {running: {startedAt: '1970-01-01T00:00:01Z'}}")),
                Some(Reason::GatewayUnreachable),
            ),
            (pod("{}", &runner("state: {running: {startedAt: '1970-01-01T00:00:10Z'}}")), None),
            (pod("{}", &runner("restartCount: 1")), Some(Reason::RunnerCrashed)),
            (pod(r#"{"ending":{"kind":"failed","fault":"setup","detail":"x"}}"#, "{}"), Some(Reason::SetupFailed)),
        ] {
            assert_eq!(pod.trouble(soon).map(|problem| problem.reason), reason, "{pod:?}");
        }
    }

    #[test]
    fn a_look_alike_is_not_the_pools() {
        let pool = pool_from_yaml("organization: acme");
        let of = |owner, pool_uid: &str| {
            RunnerPod { owner, pool_uid: pool_uid.into(), ..RunnerPod::default() }.belongs_to(&pool)
        };
        let set = |name: &str| Owner::ReplicaSet { name: name.into(), uid: String::new() };
        assert!(of(set("build-5d4f"), "pool-uid") && of(Owner::Pool, "pool-uid"));
        assert!(!of(set("build-2-5d4f"), "pool-uid") && !of(set("build-5d4f"), "earlier-pool"));
        assert!(!of(Owner::Nobody, "pool-uid") && !of(Owner::Other, "pool-uid"));
    }
}
