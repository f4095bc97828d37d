//! What an agent and the gateway say to each other.
//!
//! Old agents meet new controllers, and a [`Report`] is stored on its pod, so within `/v1` a type
//! may gain optional fields, and a variant that only new pools can send, and nothing else.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::one_line;

pub const HELLO: &str = "/v1/hello";
pub const REGISTER: &str = "/v1/register";
pub const REPORT: &str = "/v1/report";
pub const RETIRE: &str = "/v1/retire";

/// The audience of the service account token that an agent shows in its [`Hello`].
pub const AUDIENCE: &str = "paddock";

/// Every request body: who is calling, and what about.
#[derive(Serialize, Deserialize)]
pub struct Call<T> {
    pub caller: Caller,
    pub body: T,
}

/// A pod, and the secret that its agent made when it started.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub pod_uid: String,
    pub secret: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub service_account_token: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    /// How long the runner must listen before that is reported. One that GitHub finds too old
    /// prints that it listens, and then dies.
    pub probation_seconds: u8,
    #[serde(default)]
    pub network: Network,
}

/// How to reach GitHub. It comes this way, and not in the pod's spec, because a proxy's address can
/// hold a password.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Option<String>,
    /// Certificates to trust beside the image's own, as PEM.
    pub authorities: String,
}

/// What a task's clone logs in with. It comes in a Secret that only that container mounts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum GitCredential {
    /// For `origin` alone, even if a run that began before an edit has another address.
    Password {
        origin: String,
        username: String,
        password: String,
    },
    Ssh {
        key: String,
        known_hosts: String,
    },
    /// The repository may be public. If it is not, `why` explains the failure.
    None {
        why: String,
    },
}

/// What a runner that is made just in time cannot tell GitHub itself. Old agents send `null`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Applicant {
    pub architecture: Architecture,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Architecture {
    #[default]
    X64,
    Arm64,
    Arm,
}

impl Architecture {
    /// By Kubernetes' name for it, or Rust's.
    pub fn named(name: &str) -> Self {
        match name {
            "arm64" | "aarch64" => Self::Arm64,
            "arm" => Self::Arm,
            _ => Self::X64,
        }
    }

    /// As the runner itself would label it.
    pub fn label(self) -> &'static str {
        match self {
            Self::X64 => "X64",
            Self::Arm64 => "ARM64",
            Self::Arm => "ARM",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Registration {
    Token(Configure),
    /// The runner's files, as GitHub encodes them.
    Jit {
        jit_config: String,
    },
}

/// The arguments of `Runner.Listener configure`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Configure {
    pub url: String,
    pub token: String,
    pub name: String,
    pub labels: Vec<String>,
    pub default_labels: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_group: Option<String>,
}

/// The answer to an idle agent that was told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum Verdict {
    /// GitHub has deleted the runner, so no job can reach it.
    Retired,
    /// A job is on its way.
    Busy,
    /// We are rate limited.
    Wait { seconds: u64 },
}

/// All that an agent knows. Each report replaces the last, so a lost one costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_version: Option<String>,
    #[serde(default)]
    pub listened: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// How long the runner had been listening when it got its job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_millis: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wishes: Option<Wishes>,
}

/// What the job has asked for. The pool's spec decides what it gets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wishes {
    /// How often it has asked, which makes a report news.
    pub count: u8,
    pub hold: Option<HoldWish>,
    pub slack_channel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HoldWish {
    /// `None` is the pool's `hold.duration`.
    pub seconds: Option<u32>,
}

impl Wishes {
    /// Each costs a write to the pod. Later ones travel with the last report.
    const MOST_REPORTED: u8 = 4;

    pub fn add(&mut self, news: Self) {
        self.count = self.count.saturating_add(1);
        self.hold = news.hold.or(self.hold);
        self.slack_channel = news.slack_channel.or(self.slack_channel.take());
    }
}

/// A channel's name, with or without its `#`, or its id.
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
    /// The controller's word, and never an agent's.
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
    },
    /// Told to stop before any job, and GitHub holds no record of the runner.
    Retired,
    /// Stopped before any job, and GitHub may still hold a record.
    Stopped,
    /// The runner broke before any job.
    Failed { fault: Fault, detail: String },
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fault {
    RunnerMissing,
    Docker,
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

    /// Whether this report is news after `earlier`. Requests can overtake each other.
    pub fn supersedes(&self, earlier: &Self) -> bool {
        let progress = |report: &Self| {
            let wishes = report.wishes.as_ref().map(|wishes| wishes.count.min(Wishes::MOST_REPORTED));
            (report.state(), report.job.as_ref().is_some_and(|job| job.run.is_some()), wishes)
        };
        progress(self) > progress(earlier) && earlier.ending.is_none()
    }

    /// Cuts every text to one short line: a job chooses most of them.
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
                run.workspace = one_line(&run.workspace, 500);
            }
        }
        names.into_iter().for_each(|name| *name = one_line(name, 160));
        self.wishes.as_mut().and_then(|wishes| wishes.slack_channel.take_if(|name| !is_slack_channel(name)));
        if let Some(Ending::Failed { detail: text, .. } | Ending::Job { cause: Some(text), .. }) = &mut self.ending {
            *text = one_line(text, 500);
        }
        self
    }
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

    /// Follows the job's name in a sentence.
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

    /// Running pods hold this text, so it must stay readable for ever.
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
        let life = [Report::default(), idle, busy, detailed, finished];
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
