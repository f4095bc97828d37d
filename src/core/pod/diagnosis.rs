//! Explains why a pod failed or is stuck, and how to fix it.

use chrono::TimeDelta;
use paddock_api::{Explanation, Reason, Time, names::port};
use paddock_protocol::{Ending, FailureKind};

use super::{
    kubelet::RunnerContainer,
    problems::no_docker,
    runner_pod::{RunnerPod, Stage},
};

/// How long a running agent may take to say hello, and a scheduled pod to start.
const HELLO_TIMEOUT: TimeDelta = TimeDelta::seconds(20);
const TIME_TO_START: TimeDelta = TimeDelta::minutes(10);
const LATE_AFTER: TimeDelta = TimeDelta::seconds(15);

impl RunnerPod {
    /// Why the pod failed, or why it is stuck.
    pub fn problem(&self, now: Time) -> Option<Explanation> {
        let name = &self.name;
        match (self.stage(), &self.report.ending, &self.container) {
            (Stage::Failed, ..) if self.fault.is_some() => self.fault.clone(),
            (Stage::Failed, Some(Ending::Failed { fault, detail }), _) => Some(reported(self, *fault, detail)),
            (Stage::Failed, _, RunnerContainer::Died { cause, .. }) if self.is_rejected() => Some(Explanation::new(
                Reason::PodRejected,
                format!("the kubelet would not run pod {name}; mend the template, or the node's settings: {cause}"),
            )),
            (Stage::Failed, _, RunnerContainer::Died { cause, .. }) => Some(Explanation::new(
                Reason::RunnerCrashed,
                format!("pod {name} broke before any job: {cause}; see kubectl logs --previous {name}"),
            )),
            (Stage::Failed, ..) => Some(Explanation::new(
                Reason::RunnerCrashed,
                format!(
                    "the kubelet stopped container runner of pod {name} before any job; check its lifecycle.postStart, startupProbe and livenessProbe, and see kubectl describe pod {name}"
                ),
            )),
            (Stage::Starting, ..) if self.dead_sidecar.is_some() => self.dead_sidecar.clone(),
            (Stage::Starting, _, RunnerContainer::Pending(Some(problem))) => Some(problem.clone()),
            (Stage::Starting, ..) if let Some(error) = &self.report.registration_error => {
                Some(reported(self, FailureKind::Registration, error))
            }
            (Stage::Starting, ..) if self.refusal.is_some() => self.refusal.clone(),
            _ if self.overdue_at().is_none_or(|at| now < at) => None,
            (_, _, RunnerContainer::Running { .. }) => Some(Explanation::new(
                Reason::GatewayUnreachable,
                format!(
                    "the agent in pod {name} has not reached Paddock's gateway; let the pod reach DNS and port {} of the controller's pods, and see kubectl logs {name}",
                    port::GATEWAY
                ),
            )),
            _ => Some(Explanation::new(
                Reason::ContainerFailed,
                format!("pod {name} has not started after 10 minutes; {}", self.hint_for_a_slow_start()),
            )),
        }
    }

    /// Says what the runner waits for, and where to look.
    pub fn hint_for_a_slow_start(&self) -> String {
        let name = &self.name;
        match &self.start.waits_for {
            Some(container) => format!(
                "its runner waits for container {container} to end or to pass its startupProbe; see kubectl logs {name} -c {container}"
            ),
            None if self.agent.is_some() => format!("see kubectl logs {name}"),
            None => format!("see kubectl describe pod {name}"),
        }
    }

    /// When it is worth asking what holds the pod up, if its runner's container has not started.
    pub fn late_at(&self) -> Option<Time> {
        let is_pending = self.container == RunnerContainer::Pending(None) && self.agent.is_none() && self.is_warm();
        Some(self.start.scheduled_at.filter(|_| is_pending)? + LATE_AFTER)
    }

    /// Whether only the pod's Events can say why it has not started.
    pub fn needs_events(&self, now: Time) -> bool {
        self.late_at().is_some_and(|at| at <= now) && self.start.waits_for.is_none()
    }

    /// When the pod counts as stuck if its agent has still not said hello.
    pub fn overdue_at(&self) -> Option<Time> {
        match self.container {
            _ if self.agent.is_some() => None,
            RunnerContainer::Running { since } => Some(since + HELLO_TIMEOUT),
            RunnerContainer::Pending(_) => Some(self.created_at + TIME_TO_START),
            RunnerContainer::Stopped | RunnerContainer::Died { .. } => None,
        }
    }

    pub fn ignored_sigterm(&self, now: Time) -> Option<Explanation> {
        // The sidecars of a job's own pod say nothing about the pool's template.
        let sidecars =
            self.sidecars.as_ref().filter(|_| self.reserved.as_ref().is_none_or(|it| !it.reservation.has_own_pod))?;
        let names = match &self.container {
            RunnerContainer::Stopped if !sidecars.killed.is_empty() => &sidecars.killed,
            _ if self.is_blocked_by_sidecars(now) => &sidecars.running,
            _ => return None,
        };
        let message = format!(
            "container {} did not stop on SIGTERM, so pods hold their place on the node for up to drainTimeout after their runner has gone; make it exit on SIGTERM, which process 1 ignores unless it sets a handler",
            names.join(" or ")
        );
        Some(Explanation::new(Reason::SidecarIgnoresSigterm, message))
    }
}

fn reported(pod: &RunnerPod, fault: FailureKind, detail: &str) -> Explanation {
    let version = pod.report.runner_version.as_deref().unwrap_or("of this image");
    let capabilities = pod.registration.unwrap_or_default().capabilities();
    let (reason, what) = match fault {
        FailureKind::RunnerMissing if capabilities.driver.is_some() => {
            (Reason::RunnerNotFound, "has no runner; use an image that has one".into())
        }
        FailureKind::RunnerMissing => {
            (Reason::RunnerNotFound, "has no runner; set spec.runnerDirectory, or use an image that has one".into())
        }
        FailureKind::Docker => (Reason::DockerUnavailable, no_docker(&pod.name)),
        FailureKind::Workspace => (Reason::WorkspaceUnusable, "has no workspace that a job could use".into()),
        FailureKind::Setup => (Reason::SetupFailed, "failed in spec.setupCommand; mend the command".into()),
        FailureKind::Registration if detail.contains("runner group named") => {
            (Reason::RunnerGroupNotFound, "could not register; correct spec.runnerGroup, or create the group".into())
        }
        FailureKind::Registration => (
            Reason::RegistrationFailed,
            format!("could not register; check that it can reach {}", capabilities.service),
        ),
        FailureKind::Outdated => (
            Reason::RunnerOutdated,
            format!("has runner version {version}, which GitHub refuses as too old; use a newer image"),
        ),
        FailureKind::Removed => {
            (Reason::RunnerRemoved, "had its runner deleted at GitHub, and is being replaced".into())
        }
        FailureKind::Crashed => {
            (Reason::RunnerCrashed, format!("lost its runner before any job; see kubectl logs {}", pod.name))
        }
    };
    Explanation::new(reason, format!("pod {} {what}: {detail}", pod.name))
}
