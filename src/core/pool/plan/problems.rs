//! Chooses the one problem with a pool's pods that its status reports.

use paddock_api::{Revision, TemplateBackoff, Time};

use super::{goal::Goal, summary::PodProblem};
use crate::{pod::Stage, pool::snapshot::Snapshot};

pub fn first(snapshot: &Snapshot, goal: &Goal, backoffs: &[TemplateBackoff], now: Time) -> Option<PodProblem> {
    goal.revisions().find_map(|revision| of_revision(revision, snapshot, goal, backoffs, now))
}

fn of_revision(
    revision: &Revision,
    snapshot: &Snapshot,
    goal: &Goal,
    backoffs: &[TemplateBackoff],
    now: Time,
) -> Option<PodProblem> {
    let pods = || snapshot.pods.iter().filter(|pod| pod.revision == *revision && !pod.is_terminating());
    let is_deployed = goal.deploy.is_some_and(|template| template.revision == *revision);
    let refusal = || Some((now, snapshot.deployment.ours().filter(|_| is_deployed && goal.warm > 0)?.refusal.clone()?));
    let stuck = || {
        // A slow pod is no problem while the pool has a runner for the next job.
        let has_idle = pods().any(|pod| pod.idle_since().is_some());
        let problems = pods().filter(|pod| pod.stage() == Stage::Starting).filter_map(|pod| {
            let slow = || goal.slow_starts.problem(pod, now).filter(|_| !has_idle);
            Some((pod.created_at, pod.problem(now).or_else(slow)?))
        });
        problems.min_by_key(|(created_at, _)| *created_at)
    };
    let backoff = || backoffs.iter().find(|it| it.revision == *revision).map(|it| (it.pod_created_at, it.problem()));
    let (since, explanation) = refusal().or_else(stuck).or_else(backoff)?;
    Some(PodProblem { revision: revision.clone(), explanation, since })
}

/// Names the container that keeps the oldest late pod of the newest template from starting its runner.
pub fn awaited_container(snapshot: &Snapshot, goal: &Goal, now: Time) -> Option<String> {
    let revision = goal.revisions().next()?;
    let late = snapshot.pods.iter().filter(|pod| {
        pod.revision == *revision && pod.start.waits_for.is_some() && pod.late_at().is_some_and(|at| at <= now)
    });
    late.min_by_key(|pod| pod.created_at).map(|pod| format!("in pod {}, {}", pod.name, pod.hint_for_a_slow_start()))
}
