//! `spec.autoWarm`, and what the status says of it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::Review;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoWarm {
    /// The percentage of jobs that should find a runner ready, from 1 to 99. Defaults to 90.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 99))]
    pub instant_start_percent: Option<u8>,
    /// The most idle runners to keep for that, which bounds the cost. Defaults to `maxRunnerPods`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10000))]
    pub max: Option<u32>,
}

impl AutoWarm {
    pub fn percent(self) -> u8 {
        self.instant_start_percent.unwrap_or(90)
    }

    pub(crate) fn check(self, replicas: u32, review: &mut Review) {
        if !(1..=99).contains(&self.percent()) {
            let cure = "write a number from 1 to 99, because no number of runners is enough for every burst";
            review.refuse("spec.autoWarm.instantStartPercent", cure);
        }
        if self.max.is_some_and(|max| max <= replicas) {
            review.warn("spec.autoWarm.max", format!("replicas is {replicas}, so autoWarm adds no runner to those"));
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AutoWarmStatus {
    /// How many idle runners the forecast calls for now. The pool keeps its floor if that is higher.
    pub count: u32,
    /// The rate that was expected when the count or the share last changed, from the hour of the week and from recent jobs.
    pub expected_jobs_per_hour: u32,
    /// How long a pod takes from its creation until its runner is ready, once that has been measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_seconds: Option<u32>,
    /// The share of jobs that should find a runner ready.
    pub asked_percent: u8,
    /// The percentage of the last days' jobs that found a runner ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub achieved_percent: Option<u8>,
    /// While the goal is missed: how many idle runners would have met it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed: Option<u32>,
}

impl fmt::Display for AutoWarmStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, expected_jobs_per_hour: rate, asked_percent: asked, .. } = self;
        let Some(achieved) = self.achieved_percent else {
            return write!(
                f,
                "autoWarm has seen no job yet, and calls for {count} warm; its goal is to start {asked}% of jobs at once"
            );
        };
        write!(f, "autoWarm calls for {count} warm, for about {rate} jobs an hour")?;
        self.start_seconds.map_or(Ok(()), |seconds| write!(f, " and a start-up of {seconds}s"))?;
        write!(f, "; {achieved}% of recent jobs started at once, against {asked}% asked")
    }
}
