//! What `why` and `doctor` print: one line for each thing found.

use super::{
    Verdict,
    output::{BAD, DOUBTFUL, GOOD},
    say,
};
use crate::text::one_line;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Fine(String),
    Note(String),
    Fault(String),
}

pub fn report(findings: &[Finding]) -> Verdict {
    for finding in findings {
        let (word, style, text) = match finding {
            Finding::Fine(text) => ("ok", GOOD, text),
            Finding::Note(text) => ("note", DOUBTFUL, text),
            Finding::Fault(text) => ("fault", BAD, text),
        };
        say!("{style}{word:5}{style:#}  {}", one_line(text, 2000));
    }
    Verdict::of(!findings.iter().any(|finding| matches!(finding, Finding::Fault(_))))
}
