//! Records how a pool fares with its class's revision, which decides whether other pools get that revision.

use paddock_api::{Reason, Time, class::ClassInUse};
use paddock_protocol::{JobResult, text::one_line};

use super::{plan::PlanSummary, snapshot::Snapshot};
use crate::fleet::waves::FAILED_JOBS;

pub fn of(snapshot: &Snapshot, summary: &PlanSummary, now: Time) -> Option<ClassInUse> {
    let mut used = snapshot.stored().class.clone()?;
    used.proven_at = used.proven_at.or(summary.spec_is_proven().then_some(now));
    let is_the_templates =
        |reason: Reason| !reason.is_lack_of_room() && !reason.is_transient() && reason != Reason::SlowStart;
    let of_pods = summary
        .problem
        .as_ref()
        .filter(|it| Some(&it.revision) == summary.asked.as_ref())
        .map(|it| it.explanation.clone());
    let problem =
        snapshot.spec_problem().or(of_pods).filter(|it| used.proven_at.is_none() && is_the_templates(it.reason));
    used.failure = problem.map(|problem| one_line(&problem.message, 500));
    for pod in snapshot.known_pods().filter(|pod| Some(&pod.revision) == summary.asked.as_ref()) {
        match pod.job_end().map(|end| end.result) {
            Some(JobResult::Success) => used.job_passed = true,
            Some(JobResult::Failure | JobResult::Interrupted) if !used.failed_jobs.contains(&pod.name) => {
                used.failed_jobs.push(pod.name.clone())
            }
            _ => {}
        }
    }
    used.failed_jobs.truncate(if used.job_passed { 0 } else { FAILED_JOBS });
    Some(used)
}
