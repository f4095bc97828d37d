//! How a waiting job finds a listening runner. GitHub takes some seconds over it, in which the runner
//! is not busy and can be deleted.

use std::ops::RangeInclusive;

use chrono::TimeDelta;

use super::world::{Job, Runner, Time, Work, World};
use crate::control::Fault;

pub const DELAY_IN_MILLISECONDS: RangeInclusive<i64> = 2000..=8000;

/// A job on its way to a runner. The job stays in the queue until it arrives.
#[derive(Clone, Copy)]
pub struct Dispatch {
    job: u64,
    sent_at: Time,
    arrives_at: Time,
}

impl World {
    /// Pairs jobs with runners, and wakes the polls that will find a job, a message or an outage.
    pub fn wake_runners(&mut self) {
        let now = crate::now();
        for runner in self.runners.values_mut() {
            let (is_polling, has_session) = (runner.is_polling(), runner.session.is_some());
            // A runner is between two polls now and then, so its absence counts only when the job arrives.
            let has_left = |dispatch: &Dispatch| !is_polling && (!has_session || dispatch.arrives_at <= now);
            runner.dispatch.take_if(|dispatch| !self.queue.contains(&dispatch.job) || has_left(dispatch));
        }
        for (runner, job) in self.pairs() {
            self.send(job, runner);
        }
        let in_outage = self.faults.iter().any(|active| active.fault == Fault::Outage);
        for runner in self.runners.values().filter(|runner| runner.is_polling()) {
            if in_outage || !runner.inbox.is_empty() || runner.dispatch.is_some_and(|it| it.arrives_at <= now) {
                runner.wake_up.send_replace(());
            }
        }
    }

    /// For a free runner that is asking at this moment: the job that has reached it, taken out of the queue.
    pub fn take_job_for(&mut self, id: u64) -> Option<u64> {
        let runner = self.runners.get(&id)?;
        if runner.dispatch.is_none() {
            let job = self.unclaimed().find(|job| runner.can_run(job, &self.scale_sets))?.view.id;
            self.send(job, id);
        }
        let runner = self.runners.get_mut(&id)?;
        let arrived = runner.dispatch.take_if(|dispatch| dispatch.arrives_at <= crate::now())?;
        let job = &mut self.jobs.get_mut(&arrived.job)?.view;
        job.dispatch_seconds += (crate::now() - arrived.sent_at).as_seconds_f64();
        job.runner_times = runner.online_since.map(|listening| [runner.registered_at, listening]);
        self.queue.take(&arrived.job)
    }

    fn unclaimed(&self) -> impl Iterator<Item = &Job> {
        let on_its_way = |job: &Job| Some(self.runners.get(&job.sent_to?)?.dispatch?.job);
        self.queue.iter().filter_map(|id| self.jobs.get(id)).filter(move |job| on_its_way(job) != Some(job.view.id))
    }

    /// The ids of free runners, each with that of a job that it can run.
    fn pairs(&self) -> Vec<(u64, u64)> {
        let mut unclaimed: Vec<&Job> = self.unclaimed().collect();
        if unclaimed.is_empty() {
            return Vec::new();
        }
        let is_free = |runner: &&Runner| runner.is_polling() && runner.work == Work::None && runner.dispatch.is_none();
        let mut free: Vec<&Runner> = self.runners.values().filter(is_free).collect();
        // GitHub promises no order, so a fresh runner may be given a job before one that has waited.
        fastrand::shuffle(&mut free);
        let pair = |runner: &Runner| {
            let place = unclaimed.iter().position(|job| runner.can_run(job, &self.scale_sets))?;
            Some((runner.id, unclaimed.remove(place).view.id))
        };
        free.into_iter().filter_map(pair).collect()
    }

    fn send(&mut self, job: u64, runner: u64) {
        let (Some(job), Some(runner)) = (self.jobs.get_mut(&job), self.runners.get_mut(&runner)) else { return };
        let at_once = runner.account.and_then(|id| self.accounts.get(&id)).is_some_and(|it| it.dispatches_at_once);
        let delay = TimeDelta::milliseconds(if at_once { 0 } else { fastrand::i64(DELAY_IN_MILLISECONDS) });
        let sent_at = crate::now();
        runner.dispatch =
            Some(Dispatch { job: job.view.id, sent_at, arrives_at: sent_at + job.delay.unwrap_or(delay) });
        job.sent_to = Some(runner.id);
    }
}
