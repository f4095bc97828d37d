//! Turns what a pool's pods show into the forecast's jobs and start-ups, each once.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::TimeDelta;
use paddock_api::{Time, time::until};

use super::learner::{Forecast, seconds};
use crate::pod::{RunnerPod, Stage};

/// GitHub can say when a job was queued a moment after its pod has said that it has the job.
const TIME_TO_HEAR: TimeDelta = TimeDelta::seconds(5);
const BETWEEN_SAVES: TimeDelta = TimeDelta::minutes(5);

/// What one leader knows of a forecast.
pub struct Learning {
    pub forecast: Forecast,
    has_unsaved_jobs: bool,
    /// When it was last saved, and its count then.
    saved: Option<(Time, u32)>,
    /// Earlier jobs and start-ups were the last leader's to count.
    since: Time,
    /// The UIDs of the pods whose start-up has been counted, and of those whose job has.
    counted: [HashSet<String>; 2],
}

impl Learning {
    pub fn new(forecast: Forecast, now: Time) -> Self {
        Self { forecast, has_unsaved_jobs: false, saved: None, since: now, counted: Default::default() }
    }

    /// A pool with no jobs costs no write. A count that has grown by a quarter is saved at once.
    pub fn is_worth_saving(&self, count: u32, now: Time) -> bool {
        self.has_unsaved_jobs
            && self.saved.is_none_or(|(at, then)| (now - at).abs() >= BETWEEN_SAVES || count > then + then / 4)
    }

    pub fn note_save(&mut self, count: u32, has_worked: bool, now: Time) {
        (self.saved, self.has_unsaved_jobs) = (Some((now, count)), !has_worked);
    }

    /// `pods` includes recently deleted pods. Returns when to look again, if a job is still to be counted.
    pub fn observe(&mut self, pods: &[Arc<RunnerPod>], ramp_window: Duration, now: Time) -> Option<Time> {
        self.since = self.since.min(now);
        let known: HashSet<_> = pods.iter().map(|pod| &pod.uid).collect();
        self.counted.iter_mut().for_each(|uids| uids.retain(|uid| known.contains(uid)));
        let ([started, taken], mut jobs, mut pending) = (&mut self.counted, Vec::new(), Vec::new());
        // No warm pod could have served a job that needs a pod of its own.
        for pod in pods.iter().filter(|pod| pod.reserved.as_ref().is_none_or(|it| !it.reservation.has_own_pod)) {
            if let Some(ready) = pod.listening_since.filter(|at| *at >= self.since && started.insert(pod.uid.clone())) {
                self.forecast.add_start_up(until(ready, pod.created_at).as_secs_f64());
            }
            let Some(began) = pod.busy_since.filter(|at| *at >= self.since && !taken.contains(&pod.uid)) else {
                continue;
            };
            if pod.queued_at.is_none() && pod.stage() == Stage::Busy && now < began + TIME_TO_HEAR {
                pending.push(began + TIME_TO_HEAR);
                continue;
            }
            let was_warm = pod.was_warm(ramp_window) == Some(true);
            // With no queue time, a job that waited for its pod is taken to have come when that was created.
            jobs.push((pod.queued_at.unwrap_or(if was_warm { began } else { pod.created_at }).min(now), was_warm));
            taken.insert(pod.uid.clone());
        }
        jobs.sort();
        self.has_unsaved_jobs |= !jobs.is_empty();
        jobs.into_iter().for_each(|(queued_at, was_warm)| self.forecast.add_job(seconds(queued_at), was_warm));
        pending.into_iter().min()
    }
}

#[cfg(test)]
mod tests {
    use paddock_protocol::{Job, Report};

    use super::*;
    use crate::forecast::Goal;

    #[test]
    fn each_job_and_start_up_counts_once_and_a_late_queue_time_is_awaited() {
        let at = |seconds: i64| Time::UNIX_EPOCH + TimeDelta::seconds(1000 + seconds);
        let pod = |uid: &str, ready, busy, queued: Option<i64>| {
            let report = Report { job: Some(Job::default()), waited_millis: Some(0), ..Report::default() };
            let (listening_since, busy_since, queued_at) = (Some(at(ready)), Some(at(busy)), queued.map(at));
            let created_at = at(ready - 20);
            Arc::new(RunnerPod {
                uid: uid.into(),
                created_at,
                listening_since,
                busy_since,
                queued_at,
                report,
                ..Default::default()
            })
        };
        let (mut learning, goal, window) =
            (Learning::new(Forecast::default(), at(0)), Goal::new(90, 0, 9), Duration::from_secs(12));
        learning.forecast.count(&goal, 1000.0);
        let mut pods =
            [pod("last leader's", -9, -5, Some(-20)), pod("cold", 30, 30, Some(10)), pod("warm", 5, 31, None)];
        assert_eq!(learning.observe(&pods, window, at(32)), Some(at(36)));
        pods[2] = pod("warm", 5, 31, Some(30));
        assert_eq!([33, 34].map(|now| learning.observe(&pods, window, at(now))), [None; 2]);
        let status = learning.forecast.status(&goal, 1034.0);
        assert_eq!((status.achieved_percent, status.start_seconds), (Some(50), Some(20)));
    }
}
