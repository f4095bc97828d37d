//! Parses the lines of the listener's output that show its state.
//!
//! Patterns are anchored at the start: the official image repeats each line inside trace output,
//! and that also quotes the job's scripts.

use paddock_protocol::JobResult;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    Version(String),
    Listening,
    JobStarted(String),
    JobCompleted(JobResult),
}

pub fn parse(line: &str) -> Option<Line> {
    if let Some(version) = line.strip_prefix("Current runner version: '") {
        return Some(Line::Version(version.strip_suffix('\'')?.to_owned()));
    }
    let (_, rest) = chrono::NaiveDateTime::parse_and_remainder(line, "%Y-%m-%d %H:%M:%SZ: ").ok()?;
    if rest == "Listening for Jobs" {
        Some(Line::Listening)
    } else if let Some(name) = rest.strip_prefix("Running job:") {
        Some(Line::JobStarted(name.trim().to_owned()))
    } else {
        // The line is split from the right, because the job's name may contain the same words.
        let (_, result) = rest.strip_prefix("Job ")?.rsplit_once(" completed with result: ")?;
        job_result(result).map(Line::JobCompleted)
    }
}

/// Reads the runner's own word for a result.
pub fn job_result(word: &str) -> Option<JobResult> {
    match word {
        "Succeeded" | "SucceededWithIssues" => Some(JobResult::Success),
        "Failed" => Some(JobResult::Failure),
        "Canceled" | "Skipped" => Some(JobResult::Cancelled),
        "Abandoned" => Some(JobResult::Interrupted),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_the_listeners_lines_and_no_echo_of_them() {
        for (text, expected) in [
            ("Current runner version: '2.336.0'", Some(Line::Version("2.336.0".into()))),
            ("2026-01-20 16:15:40Z: Listening for Jobs", Some(Line::Listening)),
            ("2026-01-20 16:15:40Z: Running job: build (linux)", Some(Line::JobStarted("build (linux)".into()))),
            ("2026-01-20 16:15:40Z: Running job:", Some(Line::JobStarted(String::new()))),
            (
                "2026-01-20 16:15:40Z: Job x completed with result: Succeeded completed with result: Failed",
                Some(Line::JobCompleted(JobResult::Failure)),
            ),
            ("[RUNNER 2026-01-20 16:15:40Z INFO Terminal] WRITE LINE: 2026-01-20 16:15:40Z: Listening for Jobs", None),
            ("2026-01-20 16:15:40Z: Runner reconnected.", None),
            ("Listening for Jobs", None),
        ] {
            assert_eq!(parse(text), expected, "{text}");
        }
    }

    proptest! {
        #[test]
        fn no_job_name_changes_the_result(name in any::<String>()) {
            let line = format!("2026-01-20 16:15:40Z: Job {name} completed with result: Failed");
            prop_assert_eq!(parse(&line), Some(Line::JobCompleted(JobResult::Failure)));
        }
    }
}
