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
    let mut head = Vec::new();
    open_log(runner_directory, "Worker_")?.take(LONGEST_MESSAGE).read_to_end(&mut head).ok()?;
    parse(&String::from_utf8_lossy(&head))
}

fn parse(log: &str) -> Option<Run> {
    let (_, json) = log.split_once("] Job message:")?;
    let message: Message = serde_json::Deserializer::from_str(json).into_iter().next()?.ok()?;
    let entries = message.context_data.github.entries;
    // The runner names its variables after this context's keys.
    Some(hook::details(|variable| {
        let key = variable.strip_prefix("GITHUB_")?;
        Some(entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))?.value.as_str()?.to_owned())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_run_from_the_message_and_stops_at_its_end() {
        let log = r#"[2026-01-20 16:15:40Z INFO Worker] Job message:
 {
  "contextData": {"github": {"t": 2, "d": [
    {"k": "repository", "v": "acme/app"}, {"k": "run_id", "v": "7"}, {"k": "event", "v": {"t": 2}}
  ]}}
}
[2026-01-20 16:15:40Z INFO JobRunner] Job ID 1f"#;
        assert_eq!(parse(log), Some(Run { repository: "acme/app".into(), id: 7, ..Run::default() }));
        assert_eq!(parse(&log[..120]), None);
    }
}
