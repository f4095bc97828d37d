//! The state of one pool's forecast, and the count that follows from it.

use std::{collections::VecDeque, ops::RangeInclusive};

use paddock_api::{AutoWarmStatus, Time};
use serde::{Deserialize, Serialize};

use super::{
    needs::{Counts, Load, Needs},
    rate::{HOUR, Rate},
};

const DAY: f64 = 24.0 * HOUR;
/// The forecast is to be asked at least this often, in seconds, and it plans again no more often.
pub const TICK: f64 = 60.0;
/// A longer gap is time without a controller, or a jump of the clock. It says nothing of the jobs.
const LONGEST_GAP: f64 = 5.0 * TICK;
const MEMORY_HALF_LIFE: f64 = 14.0 * DAY;
const ACHIEVED_HALF_LIFE: f64 = 3.0 * DAY;
/// Jobs that were missed beyond the goal are made up for within this time, which is longer than a weekend.
const TIME_TO_MAKE_UP: f64 = 3.0 * DAY;
const FEWEST_TO_MAKE_UP_IN: f64 = 50.0;
const SMALLEST_BURST: f64 = 5.0;
const BURSTS_BY_CHANCE: f64 = 5.0;
/// For each one that is owed, the plan allows a factor of e fewer misses.
const MOST_OWED: f64 = 8.0;
/// The count falls with this time constant, because a start-up that is thrown away costs too.
const TIME_TO_FALL: f64 = 600.0;
/// A pool that has had no job keeps one runner for this long.
const PATIENCE: f64 = 5.0 * DAY;
pub const START_UP_UNTIL_MEASURED: f64 = 30.0;
const LONGEST_START_UP: f64 = HOUR / 2.0;
const MOST_ARRIVALS: usize = 10_000;
/// The goal counts as missed if, after so many jobs, the share is this much lower.
const JOBS_TO_JUDGE: f64 = 20.0;
const TOLERANCE: f64 = 0.02;

#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub percent: u8,
    /// From the pool's floor to its limit.
    pub pods: RangeInclusive<u32>,
}

impl Goal {
    pub fn new(percent: u8, floor: u32, most: u32) -> Self {
        Self { percent: percent.clamp(1, 99), pods: floor.min(most)..=most }
    }

    fn share(&self) -> f64 {
        f64::from(self.percent) / 100.0
    }
}

/// The controller stores this, so a field may be added only with a default. Times are seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Forecast {
    now: f64,
    rate: Rate,
    needs: Needs,
    start_up: Option<f64>,
    percent: u8,
    /// How many more jobs have waited than the goal allows.
    deficit: f64,
    recent_jobs: f64,
    recent_hits: f64,
    count: f64,
    #[serde(skip)]
    plan: Option<Plan>,
    /// The last hour's arrivals and loads, the oldest first.
    #[serde(skip)]
    arrivals: VecDeque<f64>,
    #[serde(skip)]
    loads: VecDeque<(f64, Load)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Plan {
    made_at: f64,
    goal: Goal,
    jobs: f64,
    usual_rate: f64,
    counts: Counts,
}

pub fn seconds(time: Time) -> f64 {
    time.timestamp_millis() as f64 / 1000.0
}

impl Forecast {
    pub fn add_start_up(&mut self, seconds: f64) {
        let seconds = seconds.clamp(1.0, LONGEST_START_UP);
        self.start_up = Some(self.start_up.map_or(seconds, |mean| mean + (seconds - mean) / 20.0));
    }

    /// Learns of a job that has started. Jobs need not come in the order in which they were queued.
    pub fn add_job(&mut self, queued_at: f64, was_instant: bool) {
        let start_up = self.start_up.unwrap_or(START_UP_UNTIL_MEASURED);
        let up_to = |time: f64| self.arrivals.partition_point(|other| *other <= time);
        let (need, place) = (1 + up_to(queued_at + start_up) - up_to(queued_at - start_up), up_to(queued_at));
        self.arrivals.insert(place, queued_at);
        // The job's pod had to be started one start-up earlier, so it is the load of that time that counts.
        let then = self.loads.partition_point(|(since, _)| *since <= queued_at - start_up).saturating_sub(1);
        self.needs.add_job(self.loads.get(then).map(|(_, load)| *load).unwrap_or_default(), need as u32);
        self.rate.add_job(queued_at);
        let hit = f64::from(was_instant);
        (self.recent_jobs, self.recent_hits) = (self.recent_jobs + 1.0, self.recent_hits + hit);
        self.deficit += f64::from(self.percent) / 100.0 - hit;
    }

    /// Returns how many runners to keep warm from `now` on, unless the floor is higher.
    pub fn count(&mut self, goal: &Goal, now: f64) -> u32 {
        self.pass_until(now);
        let plan = self.plan.take().filter(|plan| plan.goal == *goal && (now - plan.made_at).abs() < TICK);
        // A new pool learns much from each job, and does not wait for the minute to end.
        let jobs = self.needs.jobs();
        let plan = plan.filter(|plan| jobs <= 1.1 * plan.jobs);
        let plan = plan.unwrap_or_else(|| self.plan(goal));
        let load = Load::of(self.rate.expected(plan.usual_rate));
        if self.loads.back().is_none_or(|(_, last)| (last.0 - load.0).abs() > 0.02) {
            self.loads.push_back((now, load));
        }
        let wanted = match jobs < 0.25 {
            true => f64::from(self.needs.seconds() < PATIENCE),
            false => plan.counts.at(load),
        };
        (self.plan, self.count) = (Some(plan), self.count.max(wanted).min((*goal.pods.end()).into()));
        self.count.round() as u32
    }

    fn pass_until(&mut self, now: f64) {
        let before = std::mem::replace(&mut self.now, now);
        if now < before - TICK {
            (self.arrivals, self.loads) = Default::default();
        }
        let passed = (now - before).max(0.0);
        let watched = if passed <= LONGEST_GAP { passed } else { 0.0 };
        if (now / HOUR).floor() != (before / HOUR).floor() {
            let [memory, achieved] = [MEMORY_HALF_LIFE, ACHIEVED_HALF_LIFE].map(|life| (-HOUR / life).exp2());
            self.rate.begin_hour(now);
            self.needs.fade(memory);
            self.deficit *= memory;
            (self.recent_jobs, self.recent_hits) = (self.recent_jobs * achieved, self.recent_hits * achieved);
        }
        self.rate.pass(passed, watched, now);
        self.loads.back().into_iter().for_each(|(_, load)| self.needs.pass(*load, watched));
        self.count *= (-passed / TIME_TO_FALL).exp();
        let expired = self.arrivals.partition_point(|at| *at < now - HOUR);
        self.arrivals.drain(..expired.max(self.arrivals.len().saturating_sub(MOST_ARRIVALS)));
        self.loads.drain(..self.loads.partition_point(|(since, _)| *since < now - HOUR).saturating_sub(1));
    }

    /// Aims above or below the goal by what has been missed, which corrects all that the model does not know.
    fn plan(&mut self, goal: &Goal) -> Plan {
        if std::mem::replace(&mut self.percent, goal.percent) != goal.percent {
            (self.deficit, self.recent_jobs, self.recent_hits) = (0.0, 0.0, 0.0);
        }
        let coming_jobs = self.needs.jobs() * TIME_TO_MAKE_UP / self.needs.seconds().max(HOUR);
        let (misses, make_up_in) = (1.0 - goal.share(), coming_jobs.max(FEWEST_TO_MAKE_UP_IN));
        // A deficit of more than a few bursts is no chance. The jobs have changed, and the aim rises fast.
        let burst = f64::from(self.needs.fixed_count(0.9)).max(SMALLEST_BURST);
        // The bounds keep a long time above or below the goal from being paid back for just as long.
        let most = (BURSTS_BY_CHANCE + MOST_OWED) * burst;
        self.deficit = self.deficit.clamp(-BURSTS_BY_CHANCE * burst, most);
        let owed =
            (self.deficit / (misses * make_up_in)).max(-0.7) + (self.deficit / burst - BURSTS_BY_CHANCE).max(0.0);
        Plan {
            made_at: self.now,
            goal: goal.clone(),
            jobs: self.needs.jobs(),
            usual_rate: self.rate.usual(self.now + self.start_up.unwrap_or_default()),
            counts: self.needs.cheapest(1.0 - misses * (-owed).exp(), &goal.pods),
        }
    }

    pub fn status(&mut self, goal: &Goal, now: f64) -> AutoWarmStatus {
        let count = self.count(goal, now);
        let achieved = (self.recent_jobs > 0.0).then(|| self.recent_hits / self.recent_jobs);
        // Chance alone moves the share of a few jobs by this much.
        let noise = (goal.share() * (1.0 - goal.share()) / self.recent_jobs).sqrt();
        let is_missed = self.recent_jobs >= JOBS_TO_JUDGE && achieved < Some(goal.share() - TOLERANCE - noise);
        AutoWarmStatus {
            count,
            expected_jobs_per_hour: self.loads.back().map_or(0, |(_, load)| load.jobs_an_hour().round() as u32),
            start_seconds: self.start_up.map(|seconds| seconds.round() as u32),
            asked_percent: goal.percent,
            achieved_percent: achieved.map(|share| (100.0 * share).round() as u8),
            needed: is_missed.then(|| self.needs.fixed_count(goal.share())),
        }
    }
}
