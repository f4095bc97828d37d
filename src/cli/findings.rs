//! What `why` and `doctor` print: one line for each thing found.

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

pub fn report(findings: &[Finding]) -> Outcome {
    for finding in findings {
        let (word, style, text) = match finding {
            Finding::Fine(text) => ("ok", GOOD, text),
            Finding::Note(text) => ("note", DOUBTFUL, text),
            Finding::Fault(text) => ("fault", BAD, text),
        };
        say!("{style}{word:5}{style:#}  {}", one_line(text, 2000));
    }
    Outcome::of(!findings.iter().any(|finding| matches!(finding, Finding::Fault(_))))
}
