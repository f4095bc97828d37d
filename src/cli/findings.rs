//! What the commands that check something print: one line for each thing found.

use std::fmt;

use paddock_protocol::text::one_line;

use super::{
    outcome::{Outcome, say},
    output::{BAD, DOUBTFUL, GOOD},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Fine(String),
    Note(String),
    Fault(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (word, style, text) = match self {
            Self::Fine(text) => ("ok", GOOD, text),
            Self::Note(text) => ("note", DOUBTFUL, text),
            Self::Fault(text) => ("fault", BAD, text),
        };
        write!(f, "{style}{word:5}{style:#}  {}", one_line(text, 2000))
    }
}

pub fn report(findings: &[Finding]) -> Outcome {
    findings.iter().for_each(|finding| say!("{finding}"));
    Outcome::of(!findings.iter().any(|finding| matches!(finding, Finding::Fault(_))))
}
