//! The lines that end a job's log.

use std::time::Duration;

use paddock_protocol::{text::one_line, usage::mebibytes};

use super::meter::{Reading, Total};

pub fn text(total: &Total, length: Duration) -> String {
    let line = |(name, reading): (&String, &Reading)| {
        format!("  container {}: {}\n", one_line(name, 63), figures(reading, length))
    };
    let lines: String = total.containers.iter().map(line).collect();
    format!("Paddock measured what this job used in {:.1} s:\n{lines}", length.as_secs_f64())
}

fn figures(Reading { usage, limits, .. }: &Reading, length: Duration) -> String {
    let bytes = |what, used, limit: Option<u64>| {
        format!("{what} {}{}", mebibytes(used), limit.map(|it| format!(" of {}", mebibytes(it))).unwrap_or_default())
    };
    let cores = usage.cpu_seconds() / length.as_secs_f64().max(0.001);
    let of_cores = limits.cores.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let parts = [
        Some(bytes("peak memory", usage.peak_memory_bytes, limits.memory)),
        Some(format!("CPU {:.1} s (on average {cores:.2}{of_cores} cores)", usage.cpu_seconds())),
        (usage.throttled_millis >= 100).then(|| format!("throttled for {:.1} s", usage.throttled_seconds())),
        (usage.peak_disk_bytes > 0).then(|| bytes("peak disk", usage.peak_disk_bytes, limits.disk)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use paddock_protocol::usage::Usage;

    use super::*;
    use crate::usage::meter::Limits;

    #[test]
    fn each_container_has_a_line_with_the_limits_that_it_has() {
        let usage = Usage { cpu_millis: 5100, throttled_millis: 0, peak_memory_bytes: 200 << 20, peak_disk_bytes: 0 };
        let limited = Reading {
            usage: Usage { throttled_millis: 1300, peak_disk_bytes: 1, ..usage },
            limits: Limits { memory: Some(1 << 30), cores: Some(0.5), disk: Some(5 << 30) },
            memory: 0,
        };
        let mut total = Total::default();
        total.add([("runner".into(), limited), ("dind\n::error::".into(), Reading { usage, ..Reading::default() })]);
        insta::assert_snapshot!(text(&total, Duration::from_secs(12)), @"
        Paddock measured what this job used in 12.0 s:
          container dind ::error::: peak memory 200Mi, CPU 5.1 s (on average 0.42 cores)
          container runner: peak memory 200Mi of 1024Mi, CPU 5.1 s (on average 0.42 of 0.5 cores), throttled for 1.3 s, peak disk 1Mi of 5120Mi
        ");
    }
}
