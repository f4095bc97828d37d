//! The report that an agent sends to the controller about its runner and its job.

use std::{fmt, hash::Hash};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{cache::CacheUse, text::one_line, usage::Usage};

/// The kubelet keeps no more than this of a termination message, and the last report is one.
pub const MAX_REPORT_BYTES: usize = 4096;

/// The agent's complete state. Each report replaces the previous one, so a lost report does no harm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_version: Option<String>,
    /// Why the first attempt to register failed, while the agent tries again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registration_error: Option<String>,
    #[serde(default)]
    pub listened: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// How long the runner had been listening when it got its job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_millis: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(default, rename = "wishes", skip_serializing_if = "Option::is_none")]
    pub requests: Option<JobRequests>,
    /// Only the last report has this, so it costs no write of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Only the last report has this too, and only if the job has used the cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<CacheUse>,
}

/// What the job has asked for. The pool's spec decides what it gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobRequests {
    /// How many requests the job has made. A higher count makes a report supersede an earlier one.
    pub count: u8,
    pub hold: Option<HoldRequest>,
    pub slack_channel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldRequest {
    /// `None` means the pool's `hold.duration`.
    pub seconds: Option<u32>,
}

impl JobRequests {
    /// Each reported request costs a write to the pod, so further requests wait for the final report.
    const MOST_REPORTED: u8 = 4;

    pub fn add(&mut self, news: Self) {
        self.count = self.count.saturating_add(1);
        self.hold = news.hold.or(self.hold);
        self.slack_channel = news.slack_channel.or(self.slack_channel.take());
    }
}

/// Whether `text` is a Slack channel's name, with or without its `#`, or a channel's id.
pub fn is_slack_channel(text: &str) -> bool {
    let name = text.strip_prefix('#').unwrap_or(text);
    (1..=80).contains(&name.chars().count())
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

/// A pod's states, in the only order that it can pass through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Starting,
    Idle,
    Busy,
    Finished,
    /// Only the controller sets this state. An agent never reports it.
    Held,
}

/// A job's name comes from the listener's output, and the rest from the job-started hook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Run {
    pub repository: String,
    pub workflow: String,
    pub id: u64,
    pub attempt: u32,
    pub actor: String,
    pub git_ref: String,
    /// A pull request's branch.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub head_ref: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub workspace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Ending {
    /// The runner's job is over. `cause` says what interrupted it.
    Job {
        result: JobResult,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        interruption: Option<Interruption>,
    },
    /// The pod was terminated before any job, and GitHub has no record of the runner.
    Retired,
    /// The runner stopped before any job, and GitHub may still have a record of it.
    Stopped,
    /// The runner failed before any job.
    Failed { fault: FailureKind, detail: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum JobResult {
    Success,
    Failure,
    Cancelled,
    Interrupted,
    Unknown,
}

/// The kinds of interruption that each have a specific remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Interruption {
    OutOfMemory,
    Evicted,
    DrainTimeout,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureKind {
    RunnerMissing,
    Docker,
    Workspace,
    Setup,
    Registration,
    Outdated,
    Removed,
    Crashed,
}

impl Report {
    pub fn state(&self) -> State {
        match self {
            Self { ending: Some(_), .. } => State::Finished,
            Self { job: Some(_), .. } => State::Busy,
            Self { listened: true, .. } => State::Idle,
            _ => State::Starting,
        }
    }

    /// Whether this report is newer than `earlier`. HTTP requests can arrive out of order.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let progress = |report: &Self| {
            let requests = report.requests.as_ref().map(|requests| requests.count.min(JobRequests::MOST_REPORTED));
            let has_run = report.job.as_ref().is_some_and(|job| job.run.is_some());
            (report.state(), has_run, requests, report.registration_error.is_some())
        };
        progress(self) > progress(earlier) && earlier.ending.is_none()
    }

    /// Truncates every text field to one short line, because a job controls most of them.
    pub fn bounded(mut self) -> Self {
        let mut names: Vec<&mut String> = self.runner_version.iter_mut().collect();
        if let Some(Job { name, run }) = &mut self.job {
            names.push(name);
            if let Some(run) = run {
                names.extend([
                    &mut run.repository,
                    &mut run.workflow,
                    &mut run.actor,
                    &mut run.git_ref,
                    &mut run.head_ref,
                ]);
                run.workspace = cut_for_json(&run.workspace, 500);
            }
        }
        names.into_iter().for_each(|name| *name = cut_for_json(name, 160));
        self.registration_error = self.registration_error.map(|text| cut_for_json(&text, 500));
        self.requests.as_mut().and_then(|requests| requests.slack_channel.take_if(|name| !is_slack_channel(name)));
        if let Some(Ending::Failed { detail: text, .. } | Ending::Job { cause: Some(text), .. }) = &mut self.ending {
            *text = cut_for_json(text, 500);
        }
        self
    }
}

/// Returns one line that has at most `limit` bytes even in JSON, where a quote or a backslash takes two.
fn cut_for_json(text: &str, limit: usize) -> String {
    let line = one_line(text, limit);
    one_line(&line, limit - line.matches(['"', '\\']).count().min(limit / 2))
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Finished => "finished",
            Self::Held => "held",
        }
    }
}

impl JobResult {
    pub const ALL: [Self; 5] = [Self::Success, Self::Failure, Self::Cancelled, Self::Interrupted, Self::Unknown];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Failure => "failure",
            Self::Cancelled => "cancelled",
            Self::Interrupted => "interrupted",
            Self::Unknown => "unknown",
        }
    }

    /// The words that follow the job's name in a sentence.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Success => "succeeded",
            Self::Failure => "failed",
            Self::Cancelled => "was cancelled",
            Self::Interrupted => "was interrupted",
            Self::Unknown => "ended with no known result",
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        match &self.run {
            Some(run) => write!(f, " of {} (run {})", run.repository, run.id),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Running pods store reports in this form, so every later release must be able to parse it.
    const STORED: &str = r#"{"runnerVersion":"2.336.0","listened":true,"job":{"name":"build","run":{"repository":"acme/app","workflow":"CI","id":7,"attempt":1,"actor":"octocat","gitRef":"refs/heads/main"}},"ending":{"kind":"job","result":"interrupted","cause":"OOMKilled"}}"#;

    #[test]
    fn the_stored_form_round_trips() {
        let report: Report = serde_json::from_str(STORED).unwrap();
        assert_eq!(serde_json::to_string(&report).unwrap(), STORED);
    }

    #[test]
    fn reports_only_move_forward() {
        let finished: Report = serde_json::from_str(STORED).unwrap();
        let detailed = Report { ending: None, ..finished.clone() };
        let busy = Report { job: Some(Job::default()), ..detailed.clone() };
        let idle = Report { job: None, ..busy.clone() };
        let retrying = Report { registration_error: Some("no route".into()), ..Report::default() };
        let life = [Report::default(), retrying, idle, busy, detailed, finished];
        for (i, later) in life.iter().enumerate() {
            for (j, earlier) in life.iter().enumerate() {
                assert_eq!(later.supersedes(earlier), i > j, "{i} after {j}");
            }
        }
    }

    #[test]
    fn a_jobs_text_is_cut_to_one_line() {
        let job = Job { name: format!("a\nb{}", "c".repeat(500)), run: None };
        let name = Report { job: Some(job), ..Report::default() }.bounded().job.unwrap().name;
        assert!(name.starts_with("a bc") && name.len() == 160, "{name}");
    }
}
