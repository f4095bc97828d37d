//! Remembers how many warm pods jobs have needed at each load, and spends pods where they serve the most jobs.
//!
//! A taken pod is replaced after one start-up. So a job starts at once if the pool keeps as many pods as there were jobs
//! within one start-up, this job included. That number is the job's *need*.

use std::{ops::RangeInclusive, sync::LazyLock};

use serde::{Deserialize, Serialize};

use super::rate::HOUR;

/// Enough for a million jobs an hour.
const LEVELS: usize = 41;
/// A level that was hardly seen counts as seen for this long, so that one job in it does not seem a flood.
const LEAST_SECONDS: f64 = 300.0;
/// A level that was seen for less than this gets at least the pods of the one below it.
const SECONDS_TO_TRUST: f64 = 600.0;

/// The highest need in each bucket. They are exact for small needs, and then 12% apart.
static BUCKETS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    std::iter::successors(Some(1), |&need: &u32| (need < 10_000).then(|| (need + 1).max(need * 112 / 100))).collect()
});

/// An expected rate, on a scale with two steps for each doubling. It counts towards the two levels that it is between.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load(pub f64);

impl Load {
    pub fn of(jobs_a_second: f64) -> Self {
        Self((2.0 * (1.0 + jobs_a_second * HOUR).log2()).clamp(0.0, LEVELS as f64 - 1.001))
    }

    pub fn jobs_an_hour(self) -> f64 {
        (self.0 / 2.0).exp2() - 1.0
    }

    fn levels(self) -> [(usize, f64); 2] {
        [(self.0 as usize, 1.0 - self.0.fract()), (self.0 as usize + 1, self.0.fract())]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Needs(Vec<Level>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Level {
    seconds: f64,
    /// How many jobs had each bucket's need.
    jobs: Vec<f64>,
}

/// How many pods to keep at each level. It is zero where the floor is enough.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts(Vec<f64>);

impl Counts {
    pub fn at(&self, load: Load) -> f64 {
        load.levels().iter().filter_map(|(level, weight)| Some(self.0.get(*level).or(self.0.last())? * weight)).sum()
    }
}

/// Raising one level's count to `pods` serves `jobs` more.
struct Step {
    level: usize,
    pods: u32,
    jobs: f64,
    jobs_for_a_pod_second: f64,
}

fn grown<T: Clone + Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    list.resize(list.len().max(index + 1), T::default());
    &mut list[index]
}

impl Needs {
    pub fn pass(&mut self, load: Load, seconds: f64) {
        load.levels().into_iter().for_each(|(level, weight)| grown(&mut self.0, level).seconds += seconds * weight);
    }

    pub fn add_job(&mut self, load: Load, need: u32) {
        let bucket = BUCKETS.partition_point(|highest| *highest < need).min(BUCKETS.len() - 1);
        for (level, weight) in load.levels() {
            *grown(&mut grown(&mut self.0, level).jobs, bucket) += weight;
        }
    }

    pub fn fade(&mut self, factor: f64) {
        for level in &mut self.0 {
            level.jobs.iter_mut().chain([&mut level.seconds]).for_each(|figure| *figure *= factor);
        }
    }

    pub fn jobs(&self) -> f64 {
        self.served_by(u32::MAX)
    }

    pub fn seconds(&self) -> f64 {
        self.0.iter().map(|level| level.seconds).sum()
    }

    fn served_by(&self, pods: u32) -> f64 {
        let buckets = BUCKETS.partition_point(|need| *need <= pods);
        self.0.iter().flat_map(|level| level.jobs.iter().take(buckets)).sum()
    }

    /// The fewest pods that would have served this share of the jobs, had they been kept at all times.
    pub fn fixed_count(&self, share: f64) -> u32 {
        let wanted = share * self.jobs();
        BUCKETS[BUCKETS.partition_point(|pods| self.served_by(*pods) < wanted).min(BUCKETS.len() - 1)]
    }

    /// Returns the counts that would have served this share of the jobs in the least pod time. The lowest of `pods`
    /// are kept anyway, so they cost nothing.
    pub fn cheapest(&self, share: f64, pods: &RangeInclusive<u32>) -> Counts {
        let mut steps: Vec<_> = self.0.iter().enumerate().flat_map(|(index, level)| level.steps(index, pods)).collect();
        steps.sort_by(|a, b| b.jobs_for_a_pod_second.total_cmp(&a.jobs_for_a_pod_second));
        let mut counts = vec![0.0_f64; self.0.len()];
        let mut missing = share * self.jobs() - self.served_by(*pods.start());
        for step in steps {
            if missing > 0.0 {
                counts[step.level] = counts[step.level].max(step.pods.into());
                missing -= step.jobs;
            }
        }
        for (index, _) in self.0.iter().enumerate().skip(1).filter(|(_, level)| level.seconds < SECONDS_TO_TRUST) {
            counts[index] = counts[index].max(counts[index - 1]);
        }
        Counts(counts)
    }
}

impl Level {
    /// Each step is worth less than the one before. Buckets are joined where a later one is worth more, as in a busy
    /// pool, whose first pods serve no job on their own.
    fn steps(&self, level: usize, pods: &RangeInclusive<u32>) -> Vec<Step> {
        let buckets = BUCKETS.iter().zip(&self.jobs).filter(|(need, jobs)| *need > pods.start() && **jobs > 0.0);
        let mut steps: Vec<Step> = Vec::new();
        for (&need, &jobs) in buckets.take_while(|(need, _)| *need <= pods.end()) {
            let mut jobs = jobs;
            loop {
                let added = need - steps.last().map_or(*pods.start(), |step| step.pods);
                let worth = jobs / (f64::from(added) * (self.seconds + LEAST_SECONDS));
                match steps.pop_if(|before| before.jobs_for_a_pod_second <= worth) {
                    Some(before) => jobs += before.jobs,
                    None => break steps.push(Step { level, pods: need, jobs, jobs_for_a_pod_second: worth }),
                }
            }
        }
        steps
    }
}
