//! Turns samples of containers' counters into what a job has used. It does no I/O.

use std::{collections::BTreeMap, time::Duration};

use paddock_protocol::usage::Usage;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub cpu: Duration,
    pub throttled: Duration,
    /// The bytes that the kernel cannot take back without killing a process.
    pub memory: u64,
    /// The rest of what the kernel counts against the memory limit.
    pub cache: u64,
    /// The highest sum of `memory` and `cache` since the container started.
    pub kernel_peak: u64,
}

impl Sample {
    /// Adds the CPU time and the memory of another cgroup.
    pub fn with(self, other: Self) -> Self {
        let (cpu, throttled) = (self.cpu + other.cpu, self.throttled + other.throttled);
        Self { cpu, throttled, memory: self.memory.saturating_add(other.memory), ..self }
    }
}

/// Measures one container, from its first sample on.
pub struct Meter {
    first: Sample,
    last: Sample,
    peak: u64,
}

impl Meter {
    pub fn new(first: Sample) -> Self {
        Self { first, last: first, peak: first.memory }
    }

    pub fn add(&mut self, sample: Sample) {
        // If the kernel's own peak has risen, it shows a spike that began and ended between two samples.
        let has_risen = sample.kernel_peak > self.last.kernel_peak;
        let spike = if has_risen { sample.kernel_peak.saturating_sub(sample.cache.max(self.last.cache)) } else { 0 };
        (self.peak, self.last) = (self.peak.max(spike).max(sample.memory), sample);
    }

    pub fn reading(&self, peak_disk_bytes: u64, limits: Limits) -> Reading {
        let millis =
            |read: fn(&Sample) -> Duration| read(&self.last).saturating_sub(read(&self.first)).as_millis() as u64;
        let usage = Usage {
            cpu_millis: millis(|it| it.cpu),
            throttled_millis: millis(|it| it.throttled),
            peak_memory_bytes: self.peak,
            peak_disk_bytes,
        };
        Reading { usage, memory: self.last.memory, limits }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub usage: Usage,
    /// The container's memory now.
    pub memory: u64,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cores: Option<f64>,
    pub disk: Option<u64>,
}

/// Measures all of a pod's containers together.
#[derive(Default)]
pub struct Total {
    /// The latest reading of each container, by its name.
    pub containers: BTreeMap<String, Reading>,
    peak: u64,
}

impl Total {
    pub fn add(&mut self, readings: impl IntoIterator<Item = (String, Reading)>) {
        self.containers.extend(readings);
        // The containers' peaks are not added up, because they need not have come at the same time.
        let peaks = self.containers.values().map(|it| it.usage.peak_memory_bytes);
        self.peak = peaks.chain([self.peak, self.sum(|it| it.memory)]).max().unwrap_or(0);
    }

    pub fn usage(&self) -> Usage {
        Usage {
            cpu_millis: self.sum(|it| it.usage.cpu_millis),
            throttled_millis: self.sum(|it| it.usage.throttled_millis),
            peak_memory_bytes: self.peak,
            peak_disk_bytes: self.sum(|it| it.usage.peak_disk_bytes),
        }
    }

    fn sum(&self, read: fn(&Reading) -> u64) -> u64 {
        self.containers.values().map(read).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_has_short_spikes_and_neither_cached_files_nor_what_came_before_the_job() {
        // Each sample is the memory, the cache and the kernel's peak.
        for (case, samples, expected) in [
            ("a plateau", [(10, 5, 15), (200, 5, 205), (10, 5, 205)], 200),
            ("a spike between samples", [(10, 5, 15), (10, 5, 305), (10, 5, 305)], 300),
            ("a large download", [(10, 5, 15), (10, 900, 910), (10, 5, 910)], 10),
            ("a greedy setup command", [(10, 5, 999), (50, 5, 999), (10, 5, 999)], 50),
            ("a kernel with no peak", [(10, 5, 0), (50, 5, 0), (10, 5, 0)], 50),
        ] {
            let sample = |(memory, cache, kernel_peak)| Sample { memory, cache, kernel_peak, ..Sample::default() };
            let mut meter = Meter::new(sample(samples[0]));
            samples.into_iter().for_each(|it| meter.add(sample(it)));
            assert_eq!(meter.reading(0, Limits::default()).usage.peak_memory_bytes, expected, "{case}");
        }
    }

    #[test]
    fn containers_add_up_only_while_they_have_their_memory_at_once() {
        let reading = |name: &str, memory, peak_memory_bytes| {
            let usage = Usage { cpu_millis: 1000, peak_memory_bytes, ..Usage::default() };
            (name.to_owned(), Reading { usage, memory, ..Reading::default() })
        };
        let mut total = Total::default();
        total.add([reading("runner", 10, 10), reading("first", 100, 100)]);
        total.add([reading("first", 0, 100), reading("second", 90, 90)]);
        assert_eq!((total.usage().peak_memory_bytes, total.usage().cpu_millis), (110, 3000));
        total.add([reading("second", 0, 500)]);
        assert_eq!(total.usage().peak_memory_bytes, 500);
    }
}
