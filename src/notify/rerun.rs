//! Re-runs an interrupted job. Each attempt starts from what GitHub says of the run, and so none can
//! repeat what an earlier leader, or a person, has done.

use super::{
    errand::Witness,
    outcome::Outcome,
    patience::{Failure, persevere},
};
use crate::{
    api::{Problem, Reason, Scope},
    github::{Conclusion, Priority, Refusal, Rerun, WorkflowJob},
    protocol::JobResult,
    runtime::{
        Context,
        events::{self, Notice},
    },
};

#[derive(Debug, PartialEq, Eq)]
enum Next {
    Wait,
    Rerun {
        job: u64,
    },
    /// It passed, failed by itself, was cancelled, went to another runner, or has been re-run.
    Nothing,
}

pub async fn once(outcome: &Outcome, witness: Witness, context: &Context) {
    persevere(outcome, (Reason::RerunFailed, "was not re-run"), context, || attempt(outcome, witness, context)).await;
}

async fn attempt(outcome: &Outcome, witness: Witness, context: &Context) -> Result<(), Failure> {
    let Some(pool) = context.pool(&outcome.key()).filter(|pool| pool.spec.rerun_interrupted) else { return Ok(()) };
    // A pod that was given up for lost can still report how its job really ended.
    let last_word =
        context.pods.get(&outcome.id).map(|(_, pod)| pod).into_iter().chain(context.departures.of(&pool.key()));
    if last_word.filter(|pod| pod.uid == outcome.id).any(|pod| matches!(pod.job_end(), Some((JobResult::Failure, _)))) {
        return Ok(());
    }
    let hopeless = |cause: &str| Failure::Final(format!("{cause}; re-run it at GitHub"));
    let run = outcome.job.run.as_ref().ok_or_else(|| hopeless("it ended before its run was known"))?;
    if run.attempt > 1 {
        return Err(hopeless("it is part of a re-run already"));
    }
    let repository =
        Scope::repository(&run.repository).filter(|it| pool.spec.scope().is_some_and(|scope| scope.covers(it)));
    let repository = repository.ok_or_else(|| hopeless("its repository is outside the pool's scope"))?;

    let access = context.github.access(&pool, &context.policy()).await.map_err(|problem| failure(problem.into()))?;
    let access = access.at(Priority::Background);
    match access.conclusion(&repository, run.id).await.map_err(failure)? {
        None => return Err(Failure::NotYet),
        // By a person, or by a newer push, whose run the old one would now cancel in turn.
        Some(Conclusion::Cancelled) => return Ok(()),
        Some(_) => {}
    }
    match next(&access.jobs(&repository, run.id).await.map_err(failure)?, &outcome.pod, witness) {
        Next::Nothing => Ok(()),
        Next::Rerun { job } if access.rerun(&repository, job).await.map_err(failure)? == Rerun::Started => {
            let message = format!("job {} was interrupted in pod {}, and runs again", outcome.job, outcome.pod);
            events::publish(context, &*pool, &Notice::Normal(Problem::new(Reason::JobRerun, message))).await;
            Ok(())
        }
        Next::Wait | Next::Rerun { .. } => Err(Failure::NotYet),
    }
}

fn failure(Refusal { problem, .. }: Refusal) -> Failure {
    match problem.reason {
        Reason::PermissionDenied | Reason::PolicyDenied => Failure::Final(problem.message),
        _ => Failure::Passing(problem.message),
    }
}

/// Only a job of the latest attempt can be re-run, and only once all of that attempt has ended.
fn next(jobs: &[WorkflowJob], runner: &str, witness: Witness) -> Next {
    let Some(ours) = jobs.iter().find(|job| job.runner_name.as_deref() == Some(runner)) else { return Next::Nothing };
    let mut after_a_failure =
        ours.steps.iter().map(|step| step.conclusion).skip_while(|end| *end != Some(Conclusion::Failure));
    if witness == Witness::Kubernetes && after_a_failure.any(|end| end == Some(Conclusion::Success)) {
        return Next::Nothing;
    }
    let last_attempt = jobs.iter().map(|job| job.run_attempt).max();
    let latest = || jobs.iter().filter(|job| Some(job.run_attempt) == last_attempt);
    let is_it = |job: &&WorkflowJob| {
        job.name == ours.name
            && job.started_at == ours.started_at
            && job.runner_name.as_deref().is_none_or(|name| name == runner)
    };
    match latest().find(is_it).map(|job| (job.id, job.conclusion)) {
        None => Next::Nothing,
        Some((_, Some(end))) if end != Conclusion::Failure => Next::Nothing,
        Some((job, _)) if latest().all(|job| job.conclusion.is_some()) => Next::Rerun { job },
        Some(_) => Next::Wait,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Time;

    /// Each word is `NAME/ATTEMPT/RUNNER/END`. A job's id is its place, and it began when its runner's name says.
    fn jobs(text: &str) -> Vec<WorkflowJob> {
        let job = |(id, word): (u64, &str)| {
            let [name, attempt, runner, end] = word.split('/').collect::<Vec<_>>()[..] else { panic!("{word}") };
            WorkflowJob {
                id,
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
            assert_eq!(next(&jobs(run), "ours", Witness::Kubernetes), expected, "{run}");
        }
    }

    #[test]
    fn a_job_that_went_on_after_a_failed_step_had_failed_before_its_pod_was_lost() {
        for (steps, witness, expected) in [
            (&["success", "failure", "skipped", "success"][..], Witness::Kubernetes, Next::Nothing),
            (&["success", "failure", "skipped"], Witness::Kubernetes, Next::Rerun { job: 1 }),
            (&["success", "failure", "success"], Witness::Agent, Next::Rerun { job: 1 }),
        ] {
            let mut run = jobs("a/1/ours/failure");
            run[0].steps =
                serde_json::from_value(steps.iter().map(|end| serde_json::json!({"conclusion": end})).collect())
                    .unwrap();
            assert_eq!(next(&run, "ours", witness), expected, "{steps:?}");
        }
    }
}
