//! Ends a reserved job at its provider when its pod has died, so that the job does not seem to run for minutes more.

use paddock_api::{Reason, RunnerPoolSpec};
use paddock_core::{job::FinishedJob, pod::Reservation, provider::JobState};
use paddock_protocol::JobResult;
use paddock_providers::{Providers, Purpose};
use paddock_runtime::Error;

use super::follow_up::{FollowUp, Notifier};

pub struct AbandonNotifier(pub Providers);

impl Notifier for AbandonNotifier {
    const KEY: &str = "abandon";
    const IS_ESSENTIAL: bool = true;
    type State = Reservation;

    fn plan(&self, _spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<Reservation> {
        job.reservation.clone().filter(|_| matches!(job.result, JobResult::Interrupted | JobResult::Unknown))
    }

    async fn deliver(&self, follow_up: &FollowUp, reservation: Reservation) {
        follow_up.retry(Reason::NotificationFailed, "was not ended", || self.attempt(follow_up, &reservation)).await;
    }
}

impl AbandonNotifier {
    async fn attempt(&self, FollowUp { job, cache, .. }: &FollowUp, reservation: &Reservation) -> Result<(), Error> {
        let Some(pool) = cache.pool(&job.pool_key()) else { return Ok(()) };
        let Some(queue) = self.0.admit(&pool.object, Purpose::CleanUp)?.queue else { return Ok(()) };
        // A job that the pod had not started goes to another pod. The state is read first, so that pod is known below.
        let is_running = queue.states(&[reservation]).await? == [JobState::Running];
        let mut others =
            cache.pods_of(&pool).into_iter().filter(|pod| pod.uid != job.id && pod.busy_since > job.started_at);
        if !is_running || others.any(|pod| pod.is_reserved_for(&reservation.job_id)) {
            return Ok(());
        }
        let cause = job.cause.as_deref().unwrap_or("its runner has ended");
        queue.fail(reservation, &format!("The job was interrupted in pod {}/{}: {cause}", job.namespace, job.pod)).await
    }
}
