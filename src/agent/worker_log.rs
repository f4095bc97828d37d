//! Reads a job's details from the start of the worker's log, which has the job message that GitHub sent.

use std::{io::Read, path::Path};

use paddock_protocol::Run;
use serde::Deserialize;
use serde_json::Value;

use crate::{diagnostics::open_log, hook};

/// The message holds the whole event that started the run.
const LONGEST_MESSAGE: u64 = 8 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    context_data: Contexts,
    job_service_containers: Option<Mapping>,
}

/// A mapping of the workflow, whose expressions are not evaluated yet. It has no pairs if it is itself an expression.
#[derive(Deserialize)]
struct Mapping {
    #[serde(default)]
    map: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    /// A plain string, or a token that has the string in `lit`.
    #[serde(alias = "Key")]
    key: Value,
}

#[derive(Deserialize)]
struct Contexts {
    github: Dictionary,
}

#[derive(Deserialize)]
struct Dictionary {
    #[serde(rename = "d")]
    entries: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "k")]
    key: String,
    #[serde(rename = "v", default)]
    value: Value,
}

pub fn run(runner_directory: &Path) -> Option<Run> {
    read(runner_directory).map(run_in)
}

/// The names of the job's services, in the workflow's order.
pub fn service_names(runner_directory: &Path) -> Vec<String> {
    read(runner_directory).map(names_in).unwrap_or_default()
}

fn read(runner_directory: &Path) -> Option<Message> {
    let mut head = Vec::new();
    open_log(runner_directory, "Worker_")?.take(LONGEST_MESSAGE).read_to_end(&mut head).ok()?;
    parse(&String::from_utf8_lossy(&head))
}

fn parse(log: &str) -> Option<Message> {
    let (_, json) = log.split_once("] Job message:")?;
    serde_json::Deserializer::from_str(json).into_iter().next()?.ok()
}

fn names_in(message: Message) -> Vec<String> {
    let pairs = message.job_service_containers.into_iter().flat_map(|services| services.map);
    pairs.filter_map(|Pair { key }| Some(key.as_str().or(key["lit"].as_str())?.to_owned())).collect()
}

fn run_in(message: Message) -> Run {
    let entries = message.context_data.github.entries;
    // The runner names its variables after this context's keys.
    hook::details(|variable| {
        let key = variable.strip_prefix("GITHUB_")?;
        Some(entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))?.value.as_str()?.to_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_runner_output() {
        use std::time::{Duration, Instant};

        use paddock_protocol::{Ending, FailureKind, MAX_REPORT_BYTES, Report};

        use crate::{
            listener_state::{Input, ListenerState},
            output,
        };

        fuzz::each_input("runner_output", |bytes| {
            let (text, mut state) = (String::from_utf8_lossy(bytes), ListenerState::new(Duration::ZERO, Duration::MAX));
            let lines = text.lines().filter_map(output::parse).map(Input::Line);
            for input in lines.chain(parse(&text).map(run_in).map(Input::Hook)) {
                let before = state.report.clone();
                assert_eq!(state.on(input, Instant::now()), None, "no output stops a listener");
                assert!(!before.supersedes(&state.report), "no output takes a report back");
            }
            parse(&text).map(names_in);
            let ending = Some(Ending::Failed { fault: FailureKind::Crashed, detail: text.into() });
            let last = Report { ending, ..state.report }.bounded();
            assert!(serde_json::to_vec(&last).unwrap().len() <= MAX_REPORT_BYTES);
            last.job.is_some_and(|job| !job.name.is_empty() && job.run.is_some())
        });
    }

    #[test]
    fn reads_the_run_from_the_message_and_stops_at_its_end() {
        let log = r#"[2026-01-20 16:15:40Z INFO Worker] Job message:
 {
  "contextData": {"github": {"t": 2, "d": [
    {"k": "repository", "v": "acme/app"}, {"k": "run_id", "v": "7"}, {"k": "event", "v": {"t": 2}}
  ]}},
  "jobServiceContainers": {"type": 2, "map": [
    {"Key": {"type": 0, "file": 1, "lit": "db"}, "Value": {}}, {"key": "cache"}, {"key": {"type": 3, "expr": "a"}}
  ]}
}
[2026-01-20 16:15:40Z INFO JobRunner] Job ID 1f"#;
        assert_eq!(parse(log).map(run_in), Some(Run { repository: "acme/app".into(), id: 7, ..Run::default() }));
        assert_eq!(names_in(parse(log).unwrap()), ["db", "cache"]);
        assert!(parse(&log[..120]).is_none());
    }
}
