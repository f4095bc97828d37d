//! What the commands that check something print: one line for each thing found.

use std::fmt;

use anstyle::Style;
use clap::ValueEnum;
use paddock_protocol::text::one_line;
use serde::Serialize;

use super::{
    outcome::{Outcome, say},
    output::{BAD, DOUBTFUL, GOOD},
    spreadsheet,
};

/// Scripts read the serialised form, so it may only gain fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "severity", content = "message", rename_all = "lowercase")]
pub enum Finding {
    #[serde(rename = "ok")]
    Fine(String),
    Note(String),
    /// The command could not find out what it was asked.
    Unknown(String),
    Fault(String),
}

impl Finding {
    fn parts(&self) -> (&'static str, Style, &str) {
        match self {
            Self::Fine(text) => ("ok", GOOD, text),
            Self::Note(text) => ("note", DOUBTFUL, text),
            Self::Unknown(text) => ("unknown", DOUBTFUL, text),
            Self::Fault(text) => ("fault", BAD, text),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, style, text) = self.parts();
        write!(f, "{style}{word:5}{style:#}  {}", one_line(text, 2000))
    }
}

#[derive(Default, Serialize)]
struct Row<'a> {
    severity: &'static str,
    message: &'a str,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
}

impl Format {
    pub fn report(self, findings: &[Finding]) -> anyhow::Result<Outcome> {
        let rows = findings.iter().map(Finding::parts).map(|(severity, _, message)| Row { severity, message });
        match self {
            Self::Text => return Ok(report(findings)),
            Self::Json => say!("{:#}", serde_json::json!(findings)),
            Self::Csv => spreadsheet::print(&Vec::from_iter(rows))?,
        }
        Ok(outcome(findings))
    }
}

pub fn report(findings: &[Finding]) -> Outcome {
    findings.iter().for_each(|finding| say!("{finding}"));
    outcome(findings)
}

fn outcome(findings: &[Finding]) -> Outcome {
    match () {
        () if findings.iter().any(|finding| matches!(finding, Finding::Fault(_))) => Outcome::Bad,
        () if findings.iter().any(|finding| matches!(finding, Finding::Unknown(_))) => Outcome::UNABLE,
        () => Outcome::Good,
    }
}
