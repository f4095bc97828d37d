//! Sums of jobs and of idle time, and what they cost.

use std::{
    iter::Sum,
    ops::{Add, AddAssign, Mul},
};

use paddock_api::{Amounts, Prices, quantities::amount};
use serde::{Deserialize, Serialize};

use crate::job::FinishedJob;

pub const GIB: f64 = (1u64 << 30) as f64;
/// The usual start of a job is a burst of CPU, which says little about a job that is shorter than this.
const SHORTEST_AVERAGE: f64 = 10.0;

/// Amounts of the resources that have a price: cores, bytes and devices. Multiplied by a time, they are a consumption.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: f64,
    pub memory: f64,
    pub gpu: f64,
}

impl Resources {
    pub fn requested(pod: &Amounts) -> Self {
        pod.iter().map(|(name, thousandths)| Self::one(name, thousandths as f64 / 1000.0)).sum()
    }

    pub fn requested_for(job: &FinishedJob) -> Self {
        job.resources.iter().map(|(name, text)| Self::one(name, amount(text).unwrap_or(0.0))).sum()
    }

    fn one(name: &str, amount: f64) -> Self {
        match name {
            "cpu" => Self { cpu: amount, ..Self::default() },
            "memory" => Self { memory: amount, ..Self::default() },
            _ if name.ends_with("/gpu") && !name.starts_with("limits.") => Self { gpu: amount, ..Self::default() },
            _ => Self::default(),
        }
    }

    /// The cost of a consumption, in which time is in seconds.
    pub fn cost(self, prices: &Prices) -> f64 {
        let Prices { cpu_hour, memory_gib_hour, gpu_hour, .. } = prices;
        (self.cpu * cpu_hour.0 + self.memory / GIB * memory_gib_hour.0 + self.gpu * gpu_hour.0) / 3600.0
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory, gpu: self.gpu + other.gpu }
    }
}

impl Mul<f64> for Resources {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { cpu: self.cpu * factor, memory: self.memory * factor, gpu: self.gpu * factor }
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

/// Every figure is a float, so that no figure that a job has forged can make a sum overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub jobs: f64,
    pub failed_jobs: f64,
    /// How many of the jobs have figures of their use.
    pub measured_jobs: f64,
    pub job_seconds: f64,
    /// The pods' requests times the time that they ran jobs.
    pub busy: Resources,
    pub used_cpu_seconds: f64,
    pub idle_seconds: f64,
    /// The pods' requests times the time that they were on a node without a job.
    pub idle: Resources,
    /// The highest of any one job.
    pub peak_memory_bytes: f64,
    /// The highest average of any one job.
    pub peak_cores: f64,
}

impl Totals {
    pub fn of(job: &FinishedJob) -> Self {
        let seconds = job.node.as_ref().and(job.duration()).unwrap_or_default().as_secs_f64();
        let usage = job.usage.unwrap_or_default();
        Self {
            jobs: 1.0,
            failed_jobs: job.has_failed().into(),
            measured_jobs: job.usage.is_some().into(),
            job_seconds: seconds,
            busy: Resources::requested_for(job) * seconds,
            used_cpu_seconds: usage.cpu_seconds(),
            peak_memory_bytes: usage.peak_memory_bytes as f64,
            peak_cores: usage.cpu_seconds() / seconds.max(SHORTEST_AVERAGE),
            ..Self::default()
        }
    }
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            jobs: self.jobs + other.jobs,
            failed_jobs: self.failed_jobs + other.failed_jobs,
            measured_jobs: self.measured_jobs + other.measured_jobs,
            job_seconds: self.job_seconds + other.job_seconds,
            busy: self.busy + other.busy,
            used_cpu_seconds: self.used_cpu_seconds + other.used_cpu_seconds,
            idle_seconds: self.idle_seconds + other.idle_seconds,
            idle: self.idle + other.idle,
            peak_memory_bytes: self.peak_memory_bytes.max(other.peak_memory_bytes),
            peak_cores: self.peak_cores.max(other.peak_cores),
        };
    }
}

impl Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|totals| sum += totals);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::finished_job;

    #[test]
    fn a_job_costs_its_requests_for_its_time_and_its_limits_cost_nothing() {
        let resources = "{cpu: 500m, memory: 2Gi, nvidia.com/gpu: '1', limits.cpu: '8', limits.nvidia.com/gpu: '1'}";
        let job = FinishedJob { resources: serde_saphyr::from_str(resources).unwrap(), ..finished_job() };
        let prices = serde_saphyr::from_str("{cpuHour: 80, memoryGibHour: 200, gpuHour: 4000}").unwrap();
        // The job has taken a fortieth of an hour.
        assert_eq!(Totals::of(&job).busy.cost(&prices), 1.0 + 10.0 + 100.0);
        assert_eq!(Totals::of(&FinishedJob { node: None, ..job }).busy.cost(&prices), 0.0);
    }
}
