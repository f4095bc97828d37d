//! Has the provider run an interrupted job again.

use paddock_api::{Explanation, Reason, RunnerPoolSpec};
use paddock_core::{
    job::{FinishedJob, ReportedBy},
    notice::Notice,
};
use paddock_protocol::JobResult;
use paddock_providers::{Providers, Purpose, RerunOutcome};
use paddock_runtime::Error;

use super::follow_up::{FollowUp, Notifier};

pub struct RerunNotifier(pub Providers);

impl Notifier for RerunNotifier {
    const KEY: &str = "rerun";
    const IS_ESSENTIAL: bool = true;
    type State = ReportedBy;

    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<ReportedBy> {
        (spec.rerun_interrupted && job.result == JobResult::Interrupted).then_some(job.reported_by)
    }

    async fn deliver(&self, follow_up: &FollowUp, reported_by: ReportedBy) {
        let outcome =
            follow_up.retry(Reason::RerunFailed, "was not re-run", || self.attempt(follow_up, reported_by)).await;
        if outcome == Some(RerunOutcome::Started) {
            let message =
                format!("job {} was interrupted in pod {}, and runs again", follow_up.job.job, follow_up.job.pod);
            follow_up.publish(Notice::Normal(Explanation::new(Reason::JobRerun, message))).await;
        }
    }
}

impl RerunNotifier {
    async fn attempt(
        &self,
        FollowUp { job, cache, events, .. }: &FollowUp,
        reported_by: ReportedBy,
    ) -> Result<RerunOutcome, Error> {
        let Some(pool) = cache.pool(&job.pool_key()).filter(|pool| pool.spec.rerun_interrupted) else {
            return Ok(RerunOutcome::NotNeeded);
        };
        // A pod that seemed lost can still report that its job failed by itself, and such a job is not re-run.
        let deleted = pool.state.deleted_pods.lock().at(events.clock.now()).into_iter().find(|pod| pod.uid == job.id);
        let job_end = cache.pods.get(&job.id).map(|(_, pod)| pod).or(deleted).and_then(|pod| pod.job_end());
        if job_end.is_some_and(|end| end.result == JobResult::Failure) {
            return Ok(RerunOutcome::NotNeeded);
        }
        self.0.admit(&pool.object, Purpose::Rerun)?.account.rerun(job, reported_by).await
    }
}
