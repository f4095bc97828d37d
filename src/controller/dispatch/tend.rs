//! Follows each reserved job until it has started, and deals with the pods that do not get that far.

use std::{sync::Arc, time::Duration};

use paddock_core::{
    dispatch::{self, Step},
    pod::{Reservation, RunnerPod, Stage},
};
use paddock_protocol::{Ending, HoldRequest, JobRequests, JobResult, Report};
use paddock_runtime::Error;

use super::run::Run;

pub const INTERVAL: Duration = Duration::from_secs(1);
const BETWEEN_RENEWALS: Duration = Duration::from_secs(10);
/// A job that has lost this many pods, for whatever reason, would go on losing them.
const MOST_FAILURES: u32 = 5;

impl Run<'_> {
    /// Returns whether any pod needs more tending.
    pub async fn tend(&mut self) -> Result<bool, Error> {
        let now = self.clock.now();
        if now < self.memory.tended_at + INTERVAL {
            return Ok(true);
        }
        let (live, deleted) = (self.cache.pods_of(self.pool), self.pool.state.deleted_pods.lock().at(now));
        let reserved = live.iter().chain(&deleted).filter_map(|pod| Some((pod, &pod.reserved.as_ref()?.reservation)));
        let memory = &mut self.memory;
        memory.settled.retain(|uid| reserved.clone().any(|(pod, _)| pod.uid == *uid));
        memory
            .attempts
            .retain(|id, _| memory.work.contains_key(id) || reserved.clone().any(|(_, it)| it.job_id == *id));
        let (pods, reservations): (Vec<_>, Vec<_>) =
            reserved.filter(|(pod, _)| !memory.settled.contains(&pod.uid)).unzip();
        if pods.is_empty() {
            return Ok(false);
        }
        memory.tended_at = now;

        let (states, mut waiting) = (self.queue.states(&reservations).await?, Vec::new());
        for ((pod, reservation), state) in pods.into_iter().zip(reservations).zip(states) {
            let is_deleted = deleted.iter().any(|it| it.uid == pod.uid);
            let seen = RunnerPod { deadline: pod.deadline.or(is_deleted.then_some(now)), ..RunnerPod::clone(pod) };
            match dispatch::step(&seen, state, &self.cache.nodes(), now) {
                Step::Wait(why) => {
                    if let Some(why) = why {
                        self.tell(reservation, &why).await;
                    }
                    waiting.push(reservation);
                    continue;
                }
                Step::Forget => {}
                Step::Requeue => self.requeue(pod, reservation).await?,
                Step::GiveUpOnPod => {
                    self.reports.pods.mark_requeued(pod).await?;
                    self.reports.pods.drain(pod).await?;
                    self.requeue(pod, reservation).await?;
                }
                Step::Fail(why) => {
                    self.queue.fail(reservation, &why).await?;
                    if seen.stage() == Stage::Busy {
                        self.end(pod, JobResult::Failure, Some(why)).await?;
                    }
                }
                Step::Withdraw => self.end(pod, JobResult::Cancelled, None).await?,
            }
            self.memory.settled.insert(pod.uid.clone());
        }
        if self.memory.renewed_at + BETWEEN_RENEWALS <= now && !waiting.is_empty() {
            self.queue.renew(&waiting).await?;
            self.memory.renewed_at = now;
        }
        Ok(true)
    }

    async fn requeue(&mut self, pod: &RunnerPod, reservation: &Reservation) -> Result<(), Error> {
        let failures = &mut self.memory.attempts.entry(reservation.job_id.clone()).or_default().failures;
        *failures += 1;
        let is_placed = |it: &Arc<RunnerPod>| {
            it.is_reserved_for(&reservation.job_id) && it.uid != pod.uid && it.stage() == Stage::Busy
        };
        if self.cache.pods_of(self.pool).iter().any(is_placed) {
            return Ok(());
        }
        if *failures < MOST_FAILURES {
            self.return_job(reservation);
            return Ok(());
        }
        let cause = pod.problem(self.clock.now()).map(|it| it.message).or(pod.job_end().and_then(|end| end.cause));
        let cause = cause.unwrap_or_else(|| format!("pod {} did not take it; see the pool's Events", pod.name));
        let why = format!("{MOST_FAILURES} pods of RunnerPool {} have failed to start it: {cause}", self.pool.key());
        self.refuse_job(reservation, &pod.report.job.clone().unwrap_or_default(), &why).await
    }

    /// Records the end of a job that its pod never started. There is nothing in such a pod to hold it for.
    async fn end(&self, pod: &Arc<RunnerPod>, result: JobResult, cause: Option<String>) -> Result<(), Error> {
        let requests = Some(JobRequests { hold: Some(HoldRequest { seconds: Some(0) }), ..JobRequests::default() });
        let report =
            Report { ending: Some(Ending::Job { result, cause, interruption: None }), requests, ..pod.report.clone() };
        self.reports.report_for(self.pool, pod, report.bounded()).await
    }
}
