//! Has the provider run an interrupted job again.

use chrono::TimeDelta;
use paddock_api::{Explanation, Reason, RunnerPoolSpec};
use paddock_core::{
    job::{FinishedJob, RerunState},
    notice::Notice,
};
use paddock_protocol::JobResult;
use paddock_providers::{Providers, Purpose, RerunOutcome};
use paddock_runtime::{Clock, Error, TtlCache};

use super::follow_up::{FollowUp, Notifier};

const REMEMBER_CANCELLED: TimeDelta = TimeDelta::hours(1);

pub struct RerunNotifier {
    providers: Providers,
    /// The runs that this leader has cancelled, by their address. One run can have several interrupted jobs.
    cancelled: TtlCache<Option<String>, ()>,
}

impl Notifier for RerunNotifier {
    const KEY: &str = "rerun";
    const IS_ESSENTIAL: bool = true;
    type State = RerunState;

    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<RerunState> {
        (spec.rerun_interrupted && job.may_have_been_interrupted() && job.exceeded_limit.is_none())
            .then_some(RerunState::Reported(job.reported_by))
    }

    async fn deliver(&self, follow_up: &FollowUp, mut state: RerunState) {
        let (failed, missed) = (Reason::RerunFailed, "was not re-run");
        let mut outcome = follow_up.retry(failed, missed, || self.attempt(follow_up, state)).await;
        if outcome == Some(RerunOutcome::RunIsStuck) {
            // The state is stored first, or a new leader would take the cancellation for somebody else's.
            state = RerunState::CancelledRun;
            follow_up.save(Some(&state)).await;
            let Some(()) = follow_up.retry(failed, missed, || self.cancel_run(follow_up)).await else { return };
            outcome = follow_up.retry(failed, missed, || self.attempt(follow_up, state)).await;
        }
        if outcome == Some(RerunOutcome::Started) {
            let message =
                format!("job {} was interrupted in pod {}, and runs again", follow_up.job.job, follow_up.job.pod);
            follow_up.publish(Notice::Normal(Explanation::new(Reason::JobRerun, message))).await;
        }
    }
}

impl RerunNotifier {
    pub fn new(providers: Providers, clock: &Clock) -> Self {
        Self { providers, cancelled: TtlCache::new(clock) }
    }

    async fn cancel_run(&self, FollowUp { job, cache, events, .. }: &FollowUp) -> Result<(), Error> {
        // A second cancellation would end the re-run of another of the run's jobs.
        let Some(pool) = cache.pool(&job.pool_key()).filter(|_| self.cancelled.get(&job.run_url).is_none()) else {
            return Ok(());
        };
        self.cancelled.insert(job.run_url.clone(), (), events.clock.now() + REMEMBER_CANCELLED);
        let cancel = async { self.providers.admit(&pool.object, Purpose::Rerun)?.account.cancel_run(job).await };
        cancel.await.inspect_err(|_| self.cancelled.remove_if(&job.run_url, |()| true))
    }

    async fn attempt(
        &self,
        FollowUp { job, cache, events, .. }: &FollowUp,
        state: RerunState,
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
        let outcome = self.providers.admit(&pool.object, Purpose::Rerun)?.account.rerun(job, state).await;
        let was_cancelled_for_another_job =
            state != RerunState::CancelledRun && self.cancelled.get(&job.run_url).is_some();
        match outcome {
            Ok(RerunOutcome::NotNeeded) if was_cancelled_for_another_job => Ok(RerunOutcome::RunIsStuck),
            outcome => outcome,
        }
    }
}
