//! What the simulators report.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::AccountId;

/// Runners and jobs in numbers, which costs little however many there are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Census {
    pub idle_runners: usize,
    pub unfinished: usize,
    pub passed: usize,
    pub lost: usize,
    /// The calls so far to the REST API and the scale set service. Runners' own calls are left out.
    pub operator_calls: u64,
}

/// What only a job of Buildkite's has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildkiteJob {
    pub state: String,
    pub exit_status: Option<i32>,
    /// Retry rules match this and the exit status.
    pub signal_reason: Option<String>,
    /// What the stack has said about the job, and why it failed the job if it did.
    pub notifications: Vec<String>,
    /// The agents that tried to acquire the job after another had.
    pub refused_agents: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlackMessage {
    /// Its name, without the `#`.
    pub channel: String,
    pub ts: String,
    pub at: DateTime<Utc>,
    pub text: String,
    pub blocks: serde_json::Value,
    /// The one user who sees it, if it is ephemeral.
    pub only_for: Option<String>,
    pub edits: u32,
    /// What Slack would read as a mention or a link in it.
    pub markup: Vec<String>,
}

/// A request to `/hooks/NAME`, which stands for a company's own receiver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    pub signature: String,
    pub body: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScaleSet {
    pub id: u64,
    pub name: String,
    pub group: String,
    pub labels: Vec<String>,
    /// As its listener last gave it.
    pub capacity: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub scale_sets: Vec<ScaleSet>,
    pub runners: Vec<Runner>,
    pub jobs: Vec<Job>,
    pub requests: Vec<Request>,
    /// The keys of the stacks that are registered at Buildkite.
    pub stacks: Vec<String>,
    pub slack: Vec<SlackMessage>,
    /// When each call that a fault of Slack's refused came, by channel.
    pub slack_refusals: BTreeMap<String, Vec<DateTime<Utc>>>,
    pub notifications: Vec<Notification>,
    /// How often the archive of each public action has been downloaded.
    pub archive_downloads: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runner {
    pub id: u64,
    pub name: String,
    pub status: Presence,
    pub online_since: Option<DateTime<Utc>>,
    pub busy: bool,
    pub labels: Vec<String>,
    /// `acme`, `acme/app` or `enterprises/acme-corp`.
    pub scope: String,
    pub group: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Online,
    Offline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub run_id: u64,
    pub run_attempt: u32,
    pub name: String,
    pub status: Status,
    pub conclusion: Option<Conclusion>,
    pub runner: Option<String>,
    pub log: String,
    pub labels: Vec<String>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub completed_at: Option<DateTime<Utc>>,
    /// When the first step began, after the job-started hook. The runner says so when the job ends.
    #[serde(default)]
    pub first_step_at: Option<DateTime<Utc>>,
    /// When the job's runner was registered, and when it began to listen.
    #[serde(default)]
    pub runner_times: Option<[DateTime<Utc>; 2]>,
    /// How long the simulator took to hand the job to a runner that was listening.
    #[serde(default)]
    pub dispatch_seconds: f64,
    /// The calls of the job's actions that have reached GitHub, such as `CacheService/CreateCacheEntry`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results_calls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buildkite: Option<BuildkiteJob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    InProgress,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    Cancelled,
}

/// A call made with an App's or a personal credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub at: DateTime<Utc>,
    pub method: String,
    pub origin: String,
    pub path: String,
    pub status: u16,
    pub account: Option<AccountId>,
}

/// A request of the scale set protocol, without its ids, its values and its token.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestShape {
    /// The method and the path, such as `PATCH runtime/runnerscalesets/{id}`.
    pub route: String,
    /// Such as `header accept: application/json`, `query name` and `body labels[].type`.
    pub parts: BTreeSet<String>,
}
