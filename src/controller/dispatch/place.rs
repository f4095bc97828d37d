//! Reserves the jobs that can start now, and gives each its pod.

use backon::{ExponentialBuilder, Retryable};
use futures::{StreamExt, stream};
use paddock_api::{Amounts, ConditionType};
use paddock_core::{
    dispatch::{Place, Queue, WaitingJob},
    job::FinishedJob,
    pod::{Reservation, problems},
};
use paddock_protocol::{Job, Report};
use paddock_providers::{Needs, Work};
use paddock_runtime::Error;
use tracing::warn;

use super::run::{AT_ONCE, DELAY, Run};

enum Outcome {
    Done,
    /// The job is still reserved, and gets another try. The text says what it waits for, if that is not just a moment.
    Returned(Option<String>),
}

impl Run<'_> {
    /// Takes the jobs that no longer wait out of `waiting`.
    pub async fn place(&mut self, waiting: &mut Queue, refused: &[WaitingJob]) -> Result<(), Error> {
        let (pods, memory) = (self.cache.pods_of(self.pool), &self.memory);
        let is_ready = |id: &String| memory.work.contains_key(id) && !memory.delayed_until.contains_key(id);
        let runnable = Queue(waiting.unplaced(&pods).filter(|job| is_ready(&job.id)).cloned().collect());
        let cap = self.shares.of(self.pool).map_or(self.cap, |share| share.cap.min(self.cap));
        let (mut places, mut permits) = (runnable.place(&pods, cap, &self.cache.nodes()), Vec::new());
        places.retain(|(job, _)| {
            let Needs::OwnPod(pod) = &memory.work[&job.id].needs else { return true };
            permits.push(self.shares.permit(self.pool, 1, pod.spec.as_ref().map(Amounts::of_pod)));
            permits.last().is_some_and(|permit| permit.pods > 0)
        });
        // A refusal needs no room.
        places.extend(refused.iter().map(|job| (job, Place::NewPod)));
        if places.is_empty() {
            return Ok(());
        }

        let reservations = self.queue.reserve(&Vec::from_iter(places.iter().map(|(job, _)| *job))).await?;
        let starts = places.iter().filter_map(|(job, place)| {
            let reservation = reservations.iter().find(|it| it.job_id == job.id)?;
            let start = self.start(reservation, &memory.work[&job.id], place);
            Some(async move { (reservation, start.await) })
        });
        let outcomes: Vec<_> = stream::iter(Vec::from_iter(starts)).buffered(AT_ONCE).collect().await;

        // A job that could not be reserved has gone to another pool, or has been cancelled.
        let mut tried: Vec<&String> = places.iter().map(|(job, _)| &job.id).collect();
        self.memory.returned.retain(|(job, _)| !tried.contains(&&job.id));
        for (reservation, outcome) in outcomes {
            let Outcome::Returned(why) = outcome else { continue };
            tried.retain(|id| **id != reservation.job_id);
            self.return_job(reservation);
            if let Some(why) = why {
                self.memory.delayed_until.insert(reservation.job_id.clone(), self.clock.now() + DELAY);
                self.tell(reservation, &why).await;
            }
        }
        waiting.0.retain(|job| !tried.contains(&&job.id));
        Ok(())
    }

    async fn start(&self, reservation: &Reservation, Work { job, needs }: &Work, place: &Place<'_>) -> Outcome {
        let report = Report { listened: true, job: Some(job.clone()), ..Report::default() }.bounded();
        let written = match (needs, place) {
            (Needs::Refusal(why), _) => return self.refuse(reservation, job, why).await,
            (Needs::OwnPod(pod), _) => self.reports.create_for_job(self.pool, pod, reservation, &report).await,
            (Needs::WarmPod, Place::Pod(pod)) => self.reports.assign(self.pool, pod, reservation, report).await,
            (Needs::WarmPod, Place::NewPod) => return Outcome::Returned(None),
        };
        match written {
            Ok(()) => Outcome::Done,
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Outcome::Returned(None),
            Err(kube::Error::Api(status)) if status.message.contains("exceeded quota") => {
                Outcome::Returned(Some(problems::refused(&status.message).message))
            }
            // Such a pool's own pods may be refused too, and the job waits for the pool to be mended.
            Err(kube::Error::Api(status)) if status.is_forbidden() && !self.is_pool_ready() => {
                Outcome::Returned(Some(problems::refused(&status.message).message))
            }
            Err(kube::Error::Api(status)) if reservation.has_own_pod && matches!(status.code, 400 | 403 | 422) => {
                let why = format!(
                    "Kubernetes refuses the step's pod; correct the step, or the pool's template: {}",
                    status.message
                );
                self.refuse(reservation, job, &why).await
            }
            Err(error) => {
                let error = Error::from(error);
                warn!(job = reservation.job_id, "the job cannot be given to a pod: {error}");
                Outcome::Returned(Some(error.message))
            }
        }
    }

    fn is_pool_ready(&self) -> bool {
        let now = self.cache.pool(&self.pool.key());
        now.is_some_and(|pool| pool.stored_status().finding(ConditionType::Ready, true).is_some())
    }

    /// Fails a job that no pod has, and records it.
    pub async fn refuse_job(&self, reservation: &Reservation, job: &Job, why: &str) -> Result<(), Error> {
        self.queue.fail(reservation, why).await?;
        let record = FinishedJob::refused(self.pool, reservation, job, why, self.clock.now());
        // No pod keeps this job until it is recorded, and it must not go back to the queue.
        let attempt = || self.reports.recorder.record::<Error>(self.pool, &record, async { Ok(true) });
        if let Err(error) = attempt.retry(ExponentialBuilder::new()).await {
            warn!("the refusal of job {job} cannot be recorded: {error}");
        }
        Ok(())
    }

    async fn refuse(&self, reservation: &Reservation, job: &Job, why: &str) -> Outcome {
        self.refuse_job(reservation, job, why)
            .await
            .map_or_else(|error| Outcome::Returned(Some(error.message)), |()| Outcome::Done)
    }
}
