//! A task's status, and the Events that mark its changes.

use kube::ResourceExt;
use paddock_api::{
    ConditionType, Explanation, Reason, Time, go_text,
    task::{Phase, RunnerTask, RunnerTaskStatus, StepStatus},
};

use super::{
    run::{End, Run},
    snapshot::Snapshot,
};
use crate::notice::Notice;

pub fn is_accepted(status: &RunnerTaskStatus) -> bool {
    ConditionType::Accepted.find(&status.conditions).is_some_and(|condition| condition.status == "True")
}

/// `snapshot` is `None` if the task's Jobs could not be read.
pub fn of(task: &RunnerTask, snapshot: Option<&Snapshot>, problem: Option<Explanation>, now: Time) -> RunnerTaskStatus {
    let stored = task.status.clone().unwrap_or_default();
    let mut status =
        RunnerTaskStatus { observed_generation: task.metadata.generation.unwrap_or_default(), ..stored.clone() };
    let mut verdict = ConditionType::Succeeded
        .find(&stored.conditions)
        .filter(|_| stored.job.is_some())
        .map(|it| (stored.phase, it.into()));
    if let Some(snapshot) = snapshot {
        verdict = follow(task, snapshot, &mut status, now).or(verdict);
    }
    // What keeps a task from running matters more than how it last ran, unless it is never to run again.
    let is_done_with = task.spec.schedule.is_none() && status.one_off_uid.is_some();
    let problem = problem.filter(|_| !(is_done_with && status.completion_time.is_some() && snapshot.is_some()));
    let (phase, said) = match (verdict, &problem) {
        (Some((Phase::Pending, Explanation { reason: Reason::Starting, .. })), Some(problem)) => {
            (Phase::Pending, problem.clone())
        }
        (Some(verdict), _) => verdict,
        (None, Some(problem))
            if problem.reason.is_transient() || matches!(problem.reason, Reason::Starting | Reason::QuotaExceeded) =>
        {
            (Phase::Pending, problem.clone())
        }
        (None, Some(problem)) => (Phase::Error, problem.clone()),
        (None, None) if task.spec.suspend => {
            (Phase::Pending, Explanation::new(Reason::Suspended, "spec.suspend is set"))
        }
        (None, None) if task.spec.schedule.is_some() => {
            (Phase::Pending, Explanation::new(Reason::Scheduled, "it waits for its first run"))
        }
        (None, None) => (Phase::Pending, Explanation::new(Reason::Starting, "its Job is being made")),
    };
    let succeeded = (!matches!(phase, Phase::Pending | Phase::Running)).then_some(phase == Phase::Succeeded);
    let fine = || Explanation::new(Reason::Accepted, "the spec is valid, and the policy allows it");
    let findings = [
        (ConditionType::Accepted, Some(problem.is_none()), problem.unwrap_or_else(fine)),
        (ConditionType::Succeeded, succeeded, said),
    ];
    let conditions =
        findings.map(|(kind, truth, said)| kind.set(truth, said, &stored.conditions, status.observed_generation, now));
    RunnerTaskStatus { phase, conditions: conditions.into(), ..status }
}

/// Updates `status` to the latest run. Returns `None` if the phase and its reason stay as stored.
fn follow(
    task: &RunnerTask,
    snapshot: &Snapshot,
    status: &mut RunnerTaskStatus,
    now: Time,
) -> Option<(Phase, Explanation)> {
    status.remote_namespace = status.remote_namespace.take().or(snapshot.remote_namespace.clone());
    status.last_schedule_time = status.last_schedule_time.max(snapshot.schedule.as_ref().and_then(|it| it.last_time));
    let is_one_off = |run: &&Run| run.name == task.name_any();
    status.one_off_uid = status.one_off_uid.take().or(snapshot.runs.iter().find(is_one_off).map(|run| run.uid.clone()));

    let counts = |run: &&Run| {
        Some(run.created_at) >= status.start_time && (!is_one_off(run) || Some(&run.uid) == status.one_off_uid.as_ref())
    };
    let Some(run) = snapshot.runs.iter().filter(counts).max_by_key(|run| (run.created_at, &run.name)) else {
        let job = status.job.as_ref().filter(|_| status.completion_time.is_none())?;
        status.completion_time = Some(now);
        return Some((
            Phase::Error,
            Explanation::new(Reason::JobDeleted, format!("Job {job} was deleted before its end was seen")),
        ));
    };
    if status.job.as_ref() != Some(&run.name) {
        (status.job, status.start_time, status.completion_time) = (Some(run.name.clone()), Some(run.created_at), None);
        (status.steps, status.attempts) = (Vec::new(), 0);
    }
    if status.completion_time.is_some() {
        // The kubelet can call a pod failed before it reports the end of a step that it stopped. Pods may be
        // collected before their Job is, so one that shares no recorded end is an earlier attempt's.
        let is_recorded = |step: &StepStatus| step.exit_code.is_some() && status.steps.contains(step);
        if let Some(pod) = run.last.as_ref().filter(|pod| pod.steps.iter().any(is_recorded)) {
            status.steps.clone_from(&pod.steps);
        }
        return None;
    }
    status.steps = run.last.as_ref().map_or(status.steps.clone(), |pod| pod.steps.clone());
    (status.attempts, status.completion_time) = (status.attempts.max(run.attempts), run.end.map(|(at, _)| at));
    Some(verdict(task, run, status))
}

fn verdict(task: &RunnerTask, run: &Run, status: &RunnerTaskStatus) -> (Phase, Explanation) {
    let (job, pod) = (&run.name, run.last.clone().unwrap_or_default());
    let last_said = ConditionType::Succeeded
        .find(&status.conditions)
        .map(Explanation::from)
        .filter(|_| status.phase == Phase::Pending);
    let held_up_by =
        last_said.filter(|it| !matches!(it.reason, Reason::Starting | Reason::Scheduled | Reason::Suspended));
    let say = |phase, reason, message: String| (phase, Explanation::new(reason, message));
    match (run.end.map(|(_, end)| end), run.abandoned.clone(), pod.problem) {
        (Some(End::Complete), ..) => {
            say(Phase::Succeeded, Reason::Completed, format!("every step of Job {job} succeeded"))
        }
        (Some(_), Some(problem), _) => (Phase::Error, problem),
        (Some(End::OutOfTime), ..) if let Some(problem) = held_up_by => (Phase::Error, problem),
        (Some(End::OutOfTime), ..) => say(
            Phase::Failed,
            Reason::TimedOut,
            format!(
                "Job {job} was stopped after {}; raise spec.timeout if it needs longer",
                go_text(task.spec.timeout())
            ),
        ),
        (Some(End::OutOfRetries), _, Some(problem)) if !pod.has_begun => (Phase::Error, problem),
        (Some(End::OutOfRetries), ..) => match status.first_failure() {
            Some((step, code)) => say(
                Phase::Failed,
                Reason::StepFailed,
                format!("step {step} exited with code {code}; see kubectl logs {} -c {step}", pod.name),
            ),
            None => say(
                Phase::Error,
                Reason::ContainerFailed,
                format!("the pod of Job {job} was deleted or evicted; spec.retries would try again"),
            ),
        },
        (None, Some(problem), _) | (None, _, Some(problem)) => (Phase::Pending, problem),
        _ if pod.has_begun || status.attempts > 1 => {
            say(Phase::Running, Reason::Running, format!("Job {job} is running"))
        }
        _ => say(Phase::Pending, Reason::Starting, format!("Job {job} is starting")),
    }
}

/// An Event for each run that ends, and a Warning for each new reason that no run can start.
pub fn notices(before: &RunnerTaskStatus, after: &RunnerTaskStatus) -> Vec<Notice> {
    let said = |kind: ConditionType, status: &RunnerTaskStatus| kind.find(&status.conditions).map(Explanation::from);
    let is_news = |problem: &Explanation| {
        !matches!(problem.reason, Reason::Accepted | Reason::Starting)
            && said(ConditionType::Accepted, before).is_none_or(|old| old.reason != problem.reason)
    };
    let has_ended = after.completion_time.is_some() && after.completion_time != before.completion_time;
    let end = said(ConditionType::Succeeded, after).filter(|_| has_ended).map(if after.phase == Phase::Succeeded {
        Notice::Normal
    } else {
        Notice::Warning
    });
    said(ConditionType::Accepted, after).filter(is_news).map(Notice::Warning).into_iter().chain(end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{fixtures::task_from_yaml, task::run::Attempt};

    const NOW: Time = Time::from_timestamp(1_000_000, 0).unwrap();

    /// A failed run, whose last pod has a step that ended `at` and another with `code`.
    fn failed(pod: Option<(i64, Option<i32>)>) -> Snapshot {
        let step = |name: &str, exit_code: Option<i32>, at| StepStatus {
            name: name.into(),
            exit_code,
            finished_at: exit_code.and(Time::from_timestamp(at, 0)),
        };
        let attempt = |(at, code)| Attempt {
            steps: vec![step("bad", Some(4), at), step("long", code, at + 5)],
            ..Attempt::default()
        };
        let (end, last) = (Some((NOW, End::OutOfRetries)), pod.map(attempt));
        Snapshot { runs: vec![Run { name: "chore-1".into(), end, last, ..Run::default() }], ..Snapshot::default() }
    }

    #[test]
    fn a_step_whose_end_is_reported_after_its_run_is_still_recorded() {
        let mut task = task_from_yaml("failFast: true");
        let ended = of(&task, Some(&failed(Some((100, None)))), None, NOW);
        task.status = Some(ended.clone());
        for (case, pod, expected) in [
            ("the same pod", Some((100, Some(137))), Some(137)),
            ("an earlier attempt", Some((50, Some(137))), None),
            ("no pod", None, None),
        ] {
            let later = of(&task, Some(&failed(pod)), None, NOW);
            let codes: Vec<_> = later.steps.iter().map(|step| step.exit_code).collect();
            assert_eq!(codes, [Some(4), expected], "{case}");
            assert_eq!((later.phase, &later.conditions), (Phase::Failed, &ended.conditions), "{case}");
            assert!(notices(&ended, &later).is_empty(), "{case}");
        }
    }
}
