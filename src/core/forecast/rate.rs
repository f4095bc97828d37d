//! Forecasts the rate of jobs, from the hour of the week and from recent jobs.

use std::iter::zip;

use serde::{Deserialize, Serialize};

pub const HOUR: f64 = 3600.0;
const HOURS_A_WEEK: usize = 168;
/// The weight that an hour keeps when the same hour of the next week comes.
const KEPT_EACH_WEEK: f64 = 0.75;
/// The time constant of each average of recent jobs, and its weight. The hour of the week has the rest.
const RECENT: [(f64, f64); 2] = [(HOUR, 0.3), (300.0, 0.3)];

/// Times are seconds since 1970, and rates are jobs a second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    /// For each hour of the week in UTC: its jobs, and for how many seconds it was watched.
    #[serde(deserialize_with = "whole_week")]
    week: Vec<(f64, f64)>,
    recent: [f64; 2],
}

fn whole_week<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<(f64, f64)>, D::Error> {
    let week = Some(Vec::deserialize(from)?).filter(|week| week.len() == HOURS_A_WEEK);
    week.ok_or_else(|| serde::de::Error::custom("a week has 168 hours"))
}

impl Default for Rate {
    fn default() -> Self {
        Self { week: vec![(0.0, 0.0); HOURS_A_WEEK], recent: [0.0; 2] }
    }
}

fn hour_of_week(time: f64) -> usize {
    (time / HOUR) as usize % HOURS_A_WEEK
}

impl Rate {
    pub fn begin_hour(&mut self, now: f64) {
        let (jobs, seconds) = &mut self.week[hour_of_week(now)];
        (*jobs, *seconds) = (*jobs * KEPT_EACH_WEEK, *seconds * KEPT_EACH_WEEK);
    }

    pub fn pass(&mut self, seconds: f64, watched: f64, now: f64) {
        self.week[hour_of_week(now)].1 += watched;
        zip(&mut self.recent, RECENT).for_each(|(rate, (constant, _))| *rate *= (-seconds / constant).exp());
    }

    pub fn add_job(&mut self, at: f64) {
        self.week[hour_of_week(at)].0 += 1.0;
        zip(&mut self.recent, RECENT).for_each(|(rate, (constant, _))| *rate += 1.0 / constant);
    }

    /// An hour that was seen little leans on the same hour of other days, and that on all hours. So one day is a start.
    pub fn usual(&self, time: f64) -> f64 {
        let leaning = |hours: &mut dyn Iterator<Item = &(f64, f64)>, on: f64, seconds: f64| {
            let (jobs, watched) = hours.fold((0.0, 0.0), |sum, hour| (sum.0 + hour.0, sum.1 + hour.1));
            (jobs + on * seconds) / (watched + seconds)
        };
        let overall = leaning(&mut self.week.iter(), 0.0, HOUR);
        let of_hour = |offset: usize| {
            let hour = (hour_of_week(time) + offset) % HOURS_A_WEEK;
            let of_days = leaning(&mut self.week.iter().skip(hour % 24).step_by(24), overall, HOUR);
            leaning(&mut self.week[hour..=hour].iter(), of_days, 2.0 * HOUR)
        };
        (of_hour(HOURS_A_WEEK - 1) + 2.0 * of_hour(0) + of_hour(1)) / 4.0
    }

    pub fn expected(&self, usual: f64) -> f64 {
        usual + zip(self.recent, RECENT).map(|(rate, (_, weight))| (rate - usual) * weight).sum::<f64>()
    }
}
