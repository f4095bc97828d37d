//! Re-runs an interrupted job. Each attempt starts from what GitHub says of the run, and so none can
//! repeat what an earlier leader, or a person, has done.

use paddock_api::{Reason, RunnerPool, Scope};
use paddock_core::{
    demand::RunRef,
    job::{FinishedJob, ReportedBy, RerunState},
    provider::RemoteRunner,
};
use paddock_github::{Access, Conclusion, Rerun, WorkflowJob};
use paddock_runtime::{Error, Retry};

use crate::provider::RerunOutcome;

#[derive(Debug, PartialEq, Eq)]
enum Next {
    Wait,
    Rerun {
        job: u64,
    },
    /// The job passed, failed by itself, was cancelled, went to another runner, or has been re-run.
    Nothing,
}

/// Returns the job's run, if the job is one that may be re-run at all.
pub fn run_of(job: &FinishedJob, pool: &RunnerPool) -> Result<RunRef, Error> {
    let permanent =
        |cause| Error::new(Reason::RerunFailed, format!("{cause}; re-run it at GitHub")).with_retry(Retry::Never);
    let run = job.job.run.as_ref().ok_or_else(|| permanent("it ended before its run was known"))?;
    if run.attempt > 1 {
        return Err(permanent("it is part of a re-run already"));
    }
    let repository =
        Scope::repository(&run.repository).filter(|it| pool.spec.scope().is_some_and(|scope| scope.covers(it)));
    Ok(RunRef {
        repository: repository.ok_or_else(|| permanent("its repository is outside the pool's scope"))?,
        id: run.id,
    })
}

pub async fn attempt(access: &Access, run: &RunRef, runner: &str, state: RerunState) -> Result<RerunOutcome, Error> {
    let too_early = || Error::not_ready("its run is still under way");
    match access.conclusion(&run.repository, run.id).await? {
        // Somebody else's cancellation stands: a person made it, or a newer run, which the re-run would cancel in turn.
        Some(Conclusion::Cancelled) if state != RerunState::CancelledRun => return Ok(RerunOutcome::NotNeeded),
        Some(_) => {}
        None if state == RerunState::Reported(ReportedBy::Kubernetes) => {
            let jobs = access.jobs(&run.repository, run.id).await?;
            return is_stuck(&jobs, runner, &access.runners().await?)
                .then_some(RerunOutcome::RunIsStuck)
                .ok_or_else(too_early);
        }
        None => return Err(too_early()),
    }
    match next(&access.jobs(&run.repository, run.id).await?, runner, state) {
        Next::Nothing => Ok(RerunOutcome::NotNeeded),
        Next::Rerun { job } if access.rerun(&run.repository, job).await? == Rerun::Started => Ok(RerunOutcome::Started),
        Next::Wait | Next::Rerun { .. } => Err(too_early()),
    }
}

/// Whether cancelling the run would end the job of `runner`, and no job that is alive or has yet to start.
fn is_stuck(jobs: &[WorkflowJob], runner: &str, runners: &[RemoteRunner]) -> bool {
    let mut unfinished = jobs.iter().filter(|job| job.conclusion.is_none()).map(|job| job.runner_name.as_deref());
    let is_offline = |name| runners.iter().any(|it| Some(it.name.as_str()) == name && !it.online);
    unfinished.clone().any(|name| name == Some(runner)) && unfinished.all(is_offline)
}

/// Only a job of the latest attempt can be re-run, and only once all of that attempt has ended.
fn next(jobs: &[WorkflowJob], runner: &str, state: RerunState) -> Next {
    let Some(ours) = jobs.iter().find(|job| job.runner_name.as_deref() == Some(runner)) else { return Next::Nothing };
    let mut after_a_failure =
        ours.steps.iter().map(|step| step.conclusion).skip_while(|end| *end != Some(Conclusion::Failure));
    if state != RerunState::Reported(ReportedBy::Agent) && after_a_failure.any(|end| end == Some(Conclusion::Success)) {
        return Next::Nothing;
    }
    let last_attempt = jobs.iter().map(|job| job.run_attempt).max();
    let latest = || jobs.iter().filter(|job| Some(job.run_attempt) == last_attempt);
    let is_it = |job: &&WorkflowJob| {
        job.name == ours.name
            && job.started_at == ours.started_at
            && job.runner_name.as_deref().is_none_or(|name| name == runner)
    };
    let was_interrupted =
        |end| end == Conclusion::Failure || end == Conclusion::Cancelled && state == RerunState::CancelledRun;
    match latest().find(is_it).map(|job| (job.id, job.conclusion)) {
        None => Next::Nothing,
        Some((_, Some(end))) if !was_interrupted(end) => Next::Nothing,
        Some((job, _)) if latest().all(|job| job.conclusion.is_some()) => Next::Rerun { job },
        Some(_) => Next::Wait,
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::Time;

    use super::*;

    /// Each word is `NAME/ATTEMPT/RUNNER/END`. A job's id is its position, and its runner's name gives its start time.
    fn jobs(text: &str) -> Vec<WorkflowJob> {
        let job = |(id, word): (u64, &str)| {
            let [name, attempt, runner, end] = word.split('/').collect::<Vec<_>>()[..] else { panic!("{word}") };
            WorkflowJob {
                id,
                status: String::new(),
                name: name.into(),
                labels: Vec::new(),
                steps: Vec::new(),
                run_attempt: attempt.parse().unwrap(),
                runner_name: Some(runner.to_owned()).filter(|name| !name.is_empty()),
                started_at: Time::from_timestamp(runner.len() as i64, 0),
                conclusion: serde_json::from_value(end.into()).ok().filter(|_| !end.is_empty()),
            }
        };
        (1..).zip(text.split(' ')).map(job).collect()
    }

    #[test]
    fn a_job_is_rerun_once_its_run_allows_it_and_never_twice() {
        for (run, expected) in [
            ("a/1/ours/", Next::Wait),
            ("a/1/ours/failure", Next::Rerun { job: 1 }),
            ("a/1/ours/success", Next::Nothing),
            ("a/1/ours/cancelled", Next::Nothing),
            ("a/1/other/failure", Next::Nothing),
            ("a/1/ours/failure b/1/other/", Next::Wait),
            ("a/1/ours/failure a/2//", Next::Nothing),
            ("a/1/ours/failure a/2/other/failure", Next::Nothing),
            ("a/1/ours/failure b/1/x/failure a/2/ours/failure b/2/yy/", Next::Wait),
            ("a/1/ours/failure b/1/x/failure a/2/ours/failure b/2/yy/success", Next::Rerun { job: 3 }),
            ("a/1/twin/failure a/1/ours/failure", Next::Rerun { job: 2 }),
        ] {
            assert_eq!(next(&jobs(run), "ours", RerunState::Reported(ReportedBy::Kubernetes)), expected, "{run}");
        }
    }

    #[test]
    fn a_run_is_cancelled_only_if_it_waits_for_nothing_but_dead_runners() {
        let runner =
            |(name, online): (&str, bool)| RemoteRunner { name: name.into(), online, ..RemoteRunner::default() };
        let runners = [("ours", false), ("dead", false), ("alive", true)].map(runner);
        for (run, expected) in [
            ("a/1/ours/ b/1/alive/success", true),
            ("a/1/ours/ b/1/dead/", true),
            ("a/1/ours/ b/1/alive/", false),
            ("a/1/ours/ b/1/hosted/", false),
            ("a/1/ours/ b/1//", false),
            ("a/1/ours/failure b/1/dead/", false),
        ] {
            assert_eq!(is_stuck(&jobs(run), "ours", &runners), expected, "{run}");
        }
        assert_eq!(next(&jobs("a/1/ours/cancelled"), "ours", RerunState::CancelledRun), Next::Rerun { job: 1 });
    }

    #[test]
    fn a_job_that_went_on_after_a_failed_step_had_failed_before_its_pod_was_lost() {
        for (steps, reported_by, expected) in [
            (&["success", "failure", "skipped", "success"][..], ReportedBy::Kubernetes, Next::Nothing),
            (&["success", "failure", "skipped"], ReportedBy::Kubernetes, Next::Rerun { job: 1 }),
            (&["success", "failure", "success"], ReportedBy::Agent, Next::Rerun { job: 1 }),
        ] {
            let mut run = jobs("a/1/ours/failure");
            run[0].steps =
                serde_json::from_value(steps.iter().map(|end| serde_json::json!({"conclusion": end})).collect())
                    .unwrap();
            assert_eq!(next(&run, "ours", RerunState::Reported(reported_by)), expected, "{steps:?}");
        }
    }
}
