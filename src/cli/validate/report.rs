//! What `validate` prints: lines for people, JSON for scripts, or annotations for GitHub Actions.

use std::path::Path;

use clap::ValueEnum;
use paddock_protocol::text::one_line;
use serde::Serialize;

use crate::cli::{
    documents,
    findings::Finding,
    outcome::{Outcome, say},
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
    /// Annotations on the lines of a pull request, when run in GitHub Actions
    Github,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Note,
    Fault,
}

/// Scripts read these fields, so fields may be added but never renamed or removed.
#[derive(Clone, Serialize)]
pub struct Entry {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub object: Option<String>,
    pub field: Option<String>,
    pub message: String,
}

impl Entry {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, file: None, line: None, object: None, field: None, message: message.into() }
    }

    pub fn of(self, path: &Path) -> Self {
        Self { file: Some(documents::name_of(path)), ..self }
    }

    fn after(&self, place: Option<String>) -> String {
        let parts = [place, self.object.clone(), self.field.clone(), Some(self.message.clone())];
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
    }

    fn as_text(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let text = self.after(self.file.as_ref().map(|file| format!("{file}{line}")));
        match self.severity {
            Severity::Ok => Finding::Fine(text),
            Severity::Note => Finding::Note(text),
            Severity::Fault => Finding::Fault(text),
        }
        .to_string()
    }

    /// The escapes are those of the runner's workflow commands, so no text from a file can start a command.
    fn as_annotation(&self) -> Option<String> {
        let command = match self.severity {
            Severity::Ok => return None,
            Severity::Note => "warning",
            Severity::Fault => "error",
        };
        let data = |text: &str| one_line(text, 2000).replace('%', "%25");
        let file = |file: &String| data(file.trim_start_matches("./")).replace(':', "%3A").replace(',', "%2C");
        let place = self.file.iter().map(|it| format!("file={},", file(it)));
        let place: String = place.chain(self.line.map(|line| format!("line={line},"))).collect();
        Some(format!("::{command} {place}title=paddock validate::{}", data(&self.after(None))))
    }
}

impl Format {
    pub fn render(self, entries: &[Entry]) -> String {
        match self {
            Self::Text => entries.iter().map(Entry::as_text).collect::<Vec<_>>().join("\n"),
            Self::Json => format!("{:#}", serde_json::json!(entries)),
            Self::Github => entries.iter().filter_map(Entry::as_annotation).collect::<Vec<_>>().join("\n"),
        }
    }

    pub fn print(self, entries: &[Entry]) -> Outcome {
        say!("{}", self.render(entries));
        Outcome::of(entries.iter().all(|entry| entry.severity != Severity::Fault))
    }
}
