//! A terminating pod starts no container. So the deletion of a pod that can run container jobs is put off, until no
//! job can reach the pod or `drainTimeout` is nearly over.

use std::time::Duration;

use chrono::TimeDelta;
use paddock_api::{RunnerPool, Time};

use crate::pod::{RunnerPod, Stage};

/// This outlasts the 60 s in which a job that GitHub has assigned can still arrive.
const TIME_TO_RETIRE: TimeDelta = TimeDelta::minutes(2);
/// The agent needs this long to cancel a job and tell GitHub.
const TIME_TO_CANCEL: Duration = Duration::from_secs(25);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    ForRetirement,
    ForJob,
}

/// What a deletion of `pod` must wait for, if anything.
pub fn wait(pool: &RunnerPool, pod: &RunnerPod, now: Time) -> Option<Wait> {
    pod.job_containers.as_ref().filter(|_| !pod.is_terminating() && !pod.is_over)?;
    let may_be_retired = pod.retiring_since.is_none_or(|since| now < since + TIME_TO_RETIRE);
    match pod.stage() {
        Stage::Busy => due_at(pool, pod).is_none_or(|at| now < at).then_some(Wait::ForJob),
        Stage::Starting | Stage::Idle => (pod.is_registered() && may_be_retired).then_some(Wait::ForRetirement),
        Stage::Failed | Stage::Done => None,
    }
}

/// The grace period with which Paddock deletes a pod whose job has outlasted the wait.
pub fn last_grace(pool: &RunnerPool) -> Duration {
    TIME_TO_CANCEL.min(pool.spec.drain_timeout() / 2)
}

/// When Paddock carries out the deletion of a busy pod that it has put off.
pub fn due_at(pool: &RunnerPool, pod: &RunnerPod) -> Option<Time> {
    let containers = pod.job_containers.as_ref().filter(|_| pod.stage() == Stage::Busy && !pod.is_terminating())?;
    let delay = TimeDelta::from_std(pool.spec.drain_timeout() - last_grace(pool)).ok()?;
    containers.deletion_requested_at?.checked_add_signed(delay)
}

#[cfg(test)]
mod tests {
    use paddock_protocol::{Job, Report};

    use super::*;
    use crate::{fixtures::pool_from_yaml, pod::JobContainers};

    #[test]
    fn a_deletion_waits_while_a_job_could_need_a_container_but_not_for_ever() {
        let (pool, start) = (pool_from_yaml("{organization: acme, drainTimeout: 10m}"), Time::UNIX_EPOCH);
        let mut containers = JobContainers::default();
        containers.deletion_requested_at = Some(start);
        let starting = RunnerPod { job_containers: Some(containers.into()), ..RunnerPod::default() };
        let idle = RunnerPod { report: Report { listened: true, ..Report::default() }, ..starting.clone() };
        let retiring = RunnerPod { retiring_since: Some(start), ..idle.clone() };
        let busy = RunnerPod { report: Report { job: Some(Job::default()), ..Report::default() }, ..retiring.clone() };
        for (pod, seconds, expected) in [
            (&starting, 0, None),
            (&idle, 9999, Some(Wait::ForRetirement)),
            (&retiring, 119, Some(Wait::ForRetirement)),
            (&retiring, 120, None),
            (&RunnerPod { is_retired: true, ..retiring.clone() }, 0, None),
            (&busy, 574, Some(Wait::ForJob)),
            (&busy, 575, None),
            (&RunnerPod { job_containers: None, ..busy.clone() }, 0, None),
        ] {
            assert_eq!(wait(&pool, pod, start + TimeDelta::seconds(seconds)), expected, "{:?} {seconds}", pod.stage());
        }
    }
}
