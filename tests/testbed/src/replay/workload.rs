//! When the jobs of a replay come, and how long they take.

use std::{path::Path, time::Duration};

use anyhow::{Context, ensure};
use chrono::DateTime;

use crate::github::DELAY_IN_MILLISECONDS;

const LONGEST: Duration = Duration::from_hours(24);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Workload")]
pub struct Workload {
    /// steady, burst, or a CSV file whose rows begin with when a job was queued and how many seconds it ran
    #[arg(long = "workload", value_name = "KIND|FILE", default_value = "steady")]
    pub kind: String,
    /// How many jobs to queue. Of a file, the first are taken
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub jobs: u32,
    /// How many jobs a steady workload has each second
    #[arg(long, default_value_t = 0.5, value_parser = positive)]
    pub rate: f64,
    /// How long a job runs, unless the file says
    #[arg(long, value_name = "SECONDS", default_value_t = 3.0, value_parser = positive)]
    pub job_seconds: f64,
    /// Plays a file this many times as fast
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    pub speed: f64,
    /// Chooses the 2 to 8 s that each job takes to reach a listening runner. One seed gives every operator the same
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

#[derive(Debug, PartialEq)]
pub struct Arrival {
    /// From the start of the replay.
    pub at: Duration,
    pub length: Duration,
    pub dispatch_delay: Duration,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_normal() && *number > 0.0)
        .ok_or("must be a number above 0")
}

impl Workload {
    pub fn arrivals(&self) -> anyhow::Result<Vec<Arrival>> {
        let numbers = (0..self.jobs).map(f64::from);
        let seconds: Vec<(f64, f64)> = match self.kind.as_str() {
            "steady" => numbers.map(|number| (number / self.rate, self.job_seconds)).collect(),
            "burst" => numbers.map(|_| (0.0, self.job_seconds)).collect(),
            file => {
                let cure = || format!("cannot read {file}; the workload is steady, burst, or a CSV file");
                let bytes = std::fs::read(Path::new(file)).with_context(cure)?;
                self.trace(&encoding_rs::UTF_8.decode(&bytes).0).with_context(|| format!("{file} cannot be played"))?
            }
        };
        let mut random = fastrand::Rng::with_seed(self.seed);
        let within_a_day = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= LONGEST);
        let arrival = |(at, length)| {
            let dispatch_delay = Duration::from_millis(random.i64(DELAY_IN_MILLISECONDS).unsigned_abs());
            Some(Arrival { at: within_a_day(at)?, length: within_a_day(length)?, dispatch_delay })
        };
        seconds
            .into_iter()
            .map(arrival)
            .collect::<Option<_>>()
            .context("that would take over a day; give fewer --jobs, or more --speed")
    }

    /// A time is a number of seconds, or is written like 2026-01-31T09:00:00Z. The first row may be a heading.
    fn trace(&self, text: &str) -> anyhow::Result<Vec<(f64, f64)>> {
        let mut reader = csv::ReaderBuilder::new();
        reader.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
        let mut jobs = Vec::new();
        for (index, row) in reader.from_reader(text.as_bytes()).records().enumerate() {
            let row = row?;
            let date = || DateTime::parse_from_rfc3339(&row[0]).ok().map(|it| it.timestamp_millis() as f64 / 1000.0);
            let time = row[0].parse().ok().filter(|it: &f64| it.is_finite()).or_else(date);
            let length = match row.get(1).filter(|text| !text.is_empty()) {
                Some(text) => text.parse().ok().filter(|it| *it >= 0.0).map(|it: f64| it / self.speed),
                None => Some(self.job_seconds),
            };
            let line = row.position().map_or(0, |position| position.line());
            ensure!(
                time.and(length).is_some() || index == 0 || row.iter().all(str::is_empty),
                "line {line} must be like 1767225600,90"
            );
            jobs.extend(time.zip(length));
        }
        jobs.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (first, _) = *jobs.first().context("it has no job")?;
        Ok(jobs.into_iter().take(self.jobs as usize).map(|(at, length)| ((at - first) / self.speed, length)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_is_sorted_scaled_and_cut_however_it_was_saved() {
        let workload = Workload { kind: String::new(), jobs: 3, rate: 1.0, job_seconds: 7.0, speed: 2.0, seed: 1 };
        let text = "queued,seconds\r\n 20 , 4\r\n\r\n\"1970-01-01T00:00:10Z\",2,more\r\n,\r\n30\r\n40,1";
        assert_eq!(workload.trace(text).unwrap(), [(0.0, 1.0), (5.0, 2.0), (10.0, 7.0)]);
        for (text, complaint) in [("10,1\nsoon,1", "line 2"), ("10,1\n20,-1", "line 2"), ("queued,seconds", "no job")] {
            assert!(workload.trace(text).unwrap_err().to_string().contains(complaint), "{text}");
        }
    }
}
