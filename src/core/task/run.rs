//! What the planner needs to know about one run: its Job, and the last of its pods.

use chrono::TimeDelta;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ContainerStatus, Pod},
};
use kube::ResourceExt;
use paddock_api::{
    Explanation, Reason, Time,
    names::{CLONE_CONTAINER, annotation},
    task::StepStatus,
    time::from_kubernetes,
};
use paddock_protocol::text::one_line;

use crate::{fleet::claim::TaskPod, pod::problems};

/// Long enough for the kubelet to try an image twice.
const STEP_RETRY_TIMEOUT: TimeDelta = TimeDelta::seconds(30);
/// Long enough for an autoscaler to add a node, and for a large image to be pulled.
const TIME_TO_START: TimeDelta = TimeDelta::minutes(15);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub name: String,
    pub uid: String,
    pub created_at: Time,
    pub suspended: bool,
    pub has_ttl: bool,
    pub end: Option<(Time, End)>,
    /// Why Paddock ended the run.
    pub abandoned: Option<Explanation>,
    pub attempts: u32,
    pub last: Option<Attempt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Complete,
    OutOfTime,
    OutOfRetries,
}

/// One pod of a run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attempt {
    pub name: String,
    pub uid: String,
    pub scheduled_at: Time,
    /// Whether the pod has not ended and is not being stopped.
    pub is_live: bool,
    pub has_begun: bool,
    /// What keeps a container from starting, or has failed before the steps.
    pub problem: Option<Explanation>,
    pub steps: Vec<StepStatus>,
}

impl Run {
    pub fn of(job: &Job, pods: &[Pod]) -> Self {
        let (uid, spec, status) =
            (job.uid().unwrap_or_default(), job.spec.as_ref(), job.status.clone().unwrap_or_default());
        let pods: Vec<_> =
            pods.iter().filter(|pod| pod.owner_references().iter().any(|owner| owner.uid == uid)).collect();
        let created_at = job.metadata.creation_timestamp.as_ref().map(from_kubernetes).unwrap_or_default();
        let end =
            status.conditions.iter().flatten().filter(|condition| condition.status == "True").find_map(|condition| {
                let end = match (condition.type_.as_str(), condition.reason.as_deref()) {
                    ("Complete", _) => End::Complete,
                    ("Failed", Some("DeadlineExceeded")) => End::OutOfTime,
                    ("Failed", _) => End::OutOfRetries,
                    _ => return None,
                };
                Some((condition.last_transition_time.as_ref().map_or(created_at, from_kubernetes), end))
            });
        let uncounted =
            status.uncounted_terminated_pods.as_ref().and_then(|pods| Some(pods.failed.as_ref()?.len() as i32));
        let counted: i32 =
            [status.active, status.succeeded, status.failed, uncounted, status.terminating].into_iter().flatten().sum();
        let counted = counted.min(1).max(status.failed.unwrap_or_default());
        let abandoned = job
            .annotations()
            .get(annotation::ABANDONED)
            .and_then(|json| serde_json::from_str::<Explanation>(json).ok());
        Self {
            name: job.name_any(),
            uid,
            created_at,
            suspended: spec.is_some_and(|spec| spec.suspend == Some(true)),
            has_ttl: spec.is_some_and(|spec| spec.ttl_seconds_after_finished.is_some()),
            end,
            abandoned: abandoned.map(|stored| Explanation::new(stored.reason, stored.message)),
            // A pod that was evicted or ran out of time is gone, and only the Job's status still counts it.
            attempts: counted.max(pods.len() as i32).cast_unsigned(),
            last: pods.into_iter().max_by_key(|pod| pod.creation_timestamp()).map(Attempt::of),
        }
    }

    /// When to stop waiting for the run to start, and what to report then.
    pub fn start_deadline(&self) -> Option<(Time, Explanation)> {
        if self.end.is_some() || self.suspended || self.abandoned.is_some() {
            return None;
        }
        let silent = |what: &str| {
            Explanation::new(
                Reason::ContainerFailed,
                format!("the run has not started after 15 minutes; see kubectl describe {what}"),
            )
        };
        let Some(pod) = &self.last else {
            return (self.attempts == 0)
                .then(|| (self.created_at + TIME_TO_START, silent(&format!("job {}", self.name))));
        };
        match pod.problem.clone() {
            _ if !pod.is_live => None,
            Some(problem) if matches!(problem.reason, Reason::ImagePullFailed | Reason::ContainerFailed) => {
                Some((pod.scheduled_at + STEP_RETRY_TIMEOUT, problem))
            }
            _ if pod.has_begun => None,
            other => Some((pod.scheduled_at + TIME_TO_START, other.unwrap_or(silent(&format!("pod {}", pod.name))))),
        }
    }
}

impl Attempt {
    fn of(pod: &Pod) -> Self {
        let (name, spec, status) =
            (pod.name_any(), pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
        let (before, steps) =
            (status.init_container_statuses.unwrap_or_default(), status.container_statuses.unwrap_or_default());
        let end = |container: &ContainerStatus| container.state.as_ref()?.terminated.clone();
        // The kubelet reports a terminated state even for a container that never started.
        let has_run = |it: &ContainerStatus| it.container_id.as_ref().is_some_and(|id| !id.is_empty());
        let is_sidecar =
            |name: &str| spec.init_containers.iter().flatten().any(|it| it.name == name && it.restart_policy.is_some());
        let failed_before = before.iter().filter(|it| !is_sidecar(&it.name) && has_run(it)).find_map(|container| {
            let end = end(container).filter(|end| end.exit_code != 0)?;
            let cause = one_line(&end.message.or(end.reason).unwrap_or_default(), 800);
            match container.name == CLONE_CONTAINER {
                true => Some(Explanation::new(
                    Reason::CloneFailed,
                    format!("the source cannot be cloned; check spec.source: {cause}"),
                )),
                false => problems::blocked(&name, container),
            }
        });
        let has_begun = steps.iter().any(has_run);
        // Once the steps are running, a sidecar's restarts are not a problem of the run.
        let waiting = before.iter().filter(|_| !has_begun).chain(&steps).filter(|container| end(container).is_none());
        let step = |name: &String| {
            let status = steps.iter().find(|it| it.name == *name && has_run(it));
            let end = status.and_then(end);
            let finished_at = end.as_ref().and_then(|end| end.finished_at.as_ref()).map(from_kubernetes);
            StepStatus { name: name.clone(), exit_code: end.map(|end| end.exit_code), finished_at }
        };
        Self {
            uid: pod.uid().unwrap_or_default(),
            scheduled_at: status
                .start_time
                .or(pod.creation_timestamp())
                .as_ref()
                .map(from_kubernetes)
                .unwrap_or_default(),
            is_live: !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
                && pod.metadata.deletion_timestamp.is_none()
                && spec.active_deadline_seconds.is_none(),
            has_begun,
            problem: failed_before
                .or(problems::unschedulable(pod))
                .or(waits_for_quota(pod))
                .or_else(|| waiting.into_iter().find_map(|it| problems::blocked(&name, it))),
            steps: spec.containers.iter().map(|container| step(&container.name)).collect(),
            name,
        }
    }

    pub fn has_failed_in_part(&self) -> bool {
        let codes = || self.steps.iter().map(|step| step.exit_code);
        codes().any(|code| code.is_some_and(|code| code != 0)) && codes().any(|code| code.is_none())
    }
}

fn waits_for_quota(pod: &Pod) -> Option<Explanation> {
    let why = || Explanation::new(Reason::AtShare, "the run waits for room under its namespace's RunnerQuota");
    TaskPod::of(pod).is_some_and(|pod| pod.is_gated).then(why)
}
