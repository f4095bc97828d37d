//! Replays jobs through the controller's own sizing, with pods that take a constant time to start.
//!
//! The pool hears of each job when it is queued, as a scale set or a webhook tells it, and a ready pod takes a job at once.

#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use paddock_api::RunnerPool;
use serde::{Deserialize, Serialize};

use crate::{
    demand::Reasons,
    forecast::{Forecast, Goal, START_UP_UNTIL_MEASURED, TICK},
};

pub const DAY: f64 = 86_400.0;
const FEWEST_DAYS_TO_COMPARE: f64 = 3.0;
const FEWEST_JOBS_TO_COMPARE: usize = 100;

/// When a job was queued, in seconds since 1970, and for how many seconds it ran.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival(pub f64, pub f64);

/// Times are in seconds.
#[derive(Clone, Debug)]
pub struct Replay<'a> {
    /// The earliest comes first.
    pub jobs: &'a [Arrival],
    pub start_up: f64,
    /// The first jobs are learnt from, and not scored.
    pub skipped: f64,
    pub scale_down_delay: f64,
    pub cap: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    Fixed(u32),
    AutoWarm(Goal),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Score {
    pub jobs: usize,
    pub instant_share: f64,
    /// This is the time that pods were ready without a job, and the start-ups of those that never got one.
    pub idle_hours_per_day: f64,
    pub mean_wait: f64,
    /// What the forecast says at the end that the goal would take, if it reports the goal as missed.
    pub needed: Option<u32>,
}

#[derive(Default)]
struct Pool {
    /// When each warm pod is or will be ready, the earliest first.
    warm: VecDeque<f64>,
    /// When each busy pod's job ends, in milliseconds.
    busy: BinaryHeap<Reverse<i64>>,
    waiting: VecDeque<Arrival>,
    extra: u32,
    forecast: Forecast,
}

impl<'a> Replay<'a> {
    /// Scores all of the jobs, with the pool's own settings and its measured start-up.
    pub fn of(jobs: &'a [Arrival], pool: &RunnerPool) -> Self {
        let status = pool.stored_status();
        let measured = status.auto_warm.and_then(|it| it.start_seconds).or(status.usual_start_seconds);
        Self {
            jobs,
            start_up: measured.map_or(START_UP_UNTIL_MEASURED, |seconds| seconds.max(1).into()),
            skipped: 0.0,
            scale_down_delay: pool.spec.scale_down_delay().as_secs_f64(),
            cap: pool.spec.max_runner_pods,
        }
    }

    /// Returns the goal at which `autoWarm` starts as many jobs at once as `replicas` runners do, and the idle hours a
    /// day that it saves, if that is worth a change. The first quarter of the time is only learnt from.
    pub fn saving_over(&self, replicas: u32, floor: u32) -> Option<(u8, f64)> {
        let (from, until) = self.period();
        (until - from >= FEWEST_DAYS_TO_COMPARE * DAY && self.jobs.len() >= FEWEST_JOBS_TO_COMPARE).then_some(())?;
        let later = Self { skipped: (until - from) / 4.0, ..self.clone() };
        let fixed = later.score(&Policy::Fixed(replicas));
        let goal = Goal::new((100.0 * fixed.instant_share).round() as u8, floor, self.cap);
        let (percent, learnt) = (goal.percent, later.score(&Policy::AutoWarm(goal)));
        let is_as_fast = learnt.instant_share >= fixed.instant_share - 0.02;
        let saved = fixed.idle_hours_per_day - learnt.idle_hours_per_day;
        (is_as_fast && saved > fixed.idle_hours_per_day / 10.0).then_some((percent, saved))
    }

    /// The scored time, which begins after the skipped days and ends with the last arrival.
    pub fn period(&self) -> (f64, f64) {
        let [first, last] = [self.jobs.first(), self.jobs.last()].map(|job| job.map_or(0.0, |job| job.0));
        (first + self.skipped, last)
    }

    pub fn score(&self, policy: &Policy) -> Score {
        self.run(policy, |_, _| {})
    }

    /// Returns the fewest runners that start this share of the jobs at once, if any number does.
    pub fn best_fixed(&self, share: f64) -> Option<u32> {
        let is_enough = |count: u32| self.score(&Policy::Fixed(count)).instant_share >= share;
        let mut doubling =
            std::iter::successors(Some(1), |count: &u32| (*count < self.cap).then(|| self.cap.min(count * 2)));
        let enough = doubling.find(|count| is_enough(*count))?;
        Some(Vec::from_iter(0..enough).partition_point(|count| !is_enough(*count)) as u32)
    }

    /// `watch` gets each time at which the pool is sized, and the count that the policy gave.
    fn run(&self, policy: &Policy, mut watch: impl FnMut(f64, u32)) -> Score {
        let ((from, until), mut coming) = (self.period(), self.jobs.iter().copied().peekable());
        let (mut pool, mut score) = (Pool::default(), Score::default());
        let scored = |since: f64, now: f64| (now.min(until) - since.max(from)).max(0.0);
        // The pool is there before its first job.
        let mut now = from - self.skipped - self.start_up;
        let (mut tick, mut idle) = (now, 0.0);
        pool.forecast.add_start_up(self.start_up);
        loop {
            pool.waiting.extend(std::iter::from_fn(|| coming.next_if(|job| job.0 <= now)));
            while pool.busy.peek().is_some_and(|end| end.0 as f64 / 1000.0 <= now) {
                pool.busy.pop();
            }
            while let Some((Arrival(queued, seconds), ready)) = pool.take(now) {
                pool.busy.push(Reverse(((now + seconds) * 1000.0) as i64));
                if matches!(policy, Policy::AutoWarm(_)) {
                    pool.forecast.add_job(queued, ready <= queued);
                }
                idle += scored(ready, now);
                if queued >= from {
                    score.jobs += 1;
                    score.instant_share += f64::from(ready <= queued);
                    score.mean_wait += now - queued;
                }
            }
            let (floor, learnt) = match policy {
                Policy::Fixed(count) => (*count, 0),
                Policy::AutoWarm(goal) => (*goal.pods.start(), pool.forecast.count(goal, now)),
            };
            watch(now, floor.max(learnt));
            idle += pool
                .resize(floor, learnt, self, now)
                .iter()
                .map(|ready| scored(ready - self.start_up, now))
                .sum::<f64>();
            // GitHub cancels a job that has waited for a day.
            if coming.peek().is_none() && (pool.waiting.is_empty() || now > until + DAY) {
                break;
            }
            tick += if tick <= now { TICK } else { 0.0 };
            now = [coming.peek().map(|job| job.0), pool.next_change(self, now)]
                .into_iter()
                .flatten()
                .fold(tick, f64::min);
        }
        idle += pool.warm.iter().map(|ready| scored(*ready, now)).sum::<f64>();
        for Arrival(queued, _) in pool.waiting.iter().filter(|job| job.0 >= from) {
            (score.jobs, score.mean_wait) = (score.jobs + 1, score.mean_wait + now - queued);
        }
        let jobs = score.jobs.max(1) as f64;
        Score {
            instant_share: score.instant_share / jobs,
            idle_hours_per_day: 24.0 * idle / (until - from).max(1.0),
            mean_wait: score.mean_wait / jobs,
            needed: if let Policy::AutoWarm(goal) = policy { pool.forecast.status(goal, now).needed } else { None },
            ..score
        }
    }
}

impl Pool {
    /// Gives the oldest job to the oldest ready pod, and returns the job and when that pod became ready.
    fn take(&mut self, now: f64) -> Option<(Arrival, f64)> {
        self.waiting.front()?;
        let ready = self.warm.pop_front_if(|ready| *ready <= now)?;
        Some((self.waiting.pop_front()?, ready))
    }

    fn ready_by(&self, time: f64) -> usize {
        self.warm.partition_point(|ready| *ready <= time)
    }

    /// Returns the times at which the pods that it has removed were, or would have been, ready.
    fn resize(&mut self, floor: u32, learnt: u32, replay: &Replay, now: f64) -> Vec<f64> {
        let young = self.ready_by(now) - self.ready_by(now - replay.scale_down_delay);
        let lingering = self.extra.min(young.min(self.warm.len().saturating_sub(floor as usize)) as u32);
        self.extra =
            Reasons { floor, learnt, waiting: self.waiting.len() as u32, lingering, ..Reasons::default() }.extra().0;
        let wanted = (floor + self.extra).min(replay.cap.saturating_sub(self.busy.len() as u32)) as usize;
        // Starting pods go first, and then those that have been idle the longest.
        let mut removed = Vec::from(self.warm.split_off(wanted.max(self.ready_by(now)).min(self.warm.len())));
        removed.extend(self.warm.drain(..self.warm.len().saturating_sub(wanted)));
        self.warm.resize(wanted, now + replay.start_up);
        removed
    }

    /// When a pod next becomes ready, has lingered long enough, or makes room under the cap.
    fn next_change(&self, replay: &Replay, now: f64) -> Option<f64> {
        let ready = self.warm.get(self.ready_by(now)).copied().filter(|_| !self.waiting.is_empty());
        let young = self.warm.get(self.ready_by(now - replay.scale_down_delay)).filter(|_| self.extra > 0);
        let is_full = self.busy.len() + self.warm.len() >= replay.cap as usize;
        let end = self.busy.peek().filter(|_| is_full).map(|end| end.0 as f64 / 1000.0);
        let times = [ready, young.map(|ready| ready + replay.scale_down_delay), end];
        times.into_iter().flatten().filter(|time| *time > now).reduce(f64::min)
    }
}
