//! The Events of a pool.

use super::{RunnerPod, status::finding};
use crate::{
    api::{ConditionType, Problem, Reason, RunnerPool, RunnerPoolStatus, Time, time::rfc3339},
    protocol::JobResult,
    runtime::events::Notice,
};

/// A Warning for each new kind of fault, and a word when the pool becomes ready.
pub fn of_status(before: &RunnerPoolStatus, after: &RunnerPoolStatus) -> Vec<Notice> {
    let news = |kind| {
        let (now, earlier) = (after.condition(kind)?, before.condition(kind));
        let same_status = earlier.is_some_and(|earlier| earlier.status == now.status);
        match (kind, finding(now)) {
            (ConditionType::Ready, Ok(state)) if !same_status => Some(Notice::Normal(state)),
            (ConditionType::Expiring | ConditionType::SlowToStop, Ok(caution)) if !same_status => {
                Some(Notice::Warning(caution))
            }
            (ConditionType::Ready, _) | (_, Ok(_) | Err(Problem { reason: Reason::Starting, .. })) => None,
            (_, Err(problem)) => {
                earlier.is_none_or(|earlier| earlier.reason != now.reason).then_some(Notice::Warning(problem))
            }
        }
    };
    [
        ConditionType::Accepted,
        ConditionType::Authenticated,
        ConditionType::Connected,
        ConditionType::RunnersHealthy,
        ConditionType::Expiring,
        ConditionType::SlowToStop,
        ConditionType::Ready,
    ]
    .into_iter()
    .filter_map(news)
    .collect()
}

/// The Event for the job of `pod`.
pub fn of_job(pod: &RunnerPod, result: JobResult, cause: Option<&str>) -> Notice {
    let reason = match result {
        JobResult::Success => Reason::JobSucceeded,
        JobResult::Failure => Reason::JobFailed,
        JobResult::Cancelled => Reason::JobCancelled,
        JobResult::Interrupted => Reason::JobInterrupted,
        JobResult::Unknown => Reason::JobEnded,
    };
    let (job, node) = (pod.report.job.clone().unwrap_or_default(), pod.node.as_deref().unwrap_or("unknown"));
    let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
    let said = Problem::new(reason, format!("job {job} {} in pod {} on node {node}{cause}", result.verb(), pod.name));
    // A job that fails by itself is no fault of the pool's.
    if result == JobResult::Interrupted { Notice::Warning(said) } else { Notice::Normal(said) }
}

pub fn of_hold(pool: &RunnerPool, pod: &RunnerPod, until: Time) -> Notice {
    let (name, namespace) = (&pod.name, pool.key().namespace);
    let message =
        format!("pod {name} is held until {}; open it with: paddock shell -n {namespace} {name}", rfc3339(until));
    Notice::Normal(Problem::new(Reason::PodHeld, message))
}
