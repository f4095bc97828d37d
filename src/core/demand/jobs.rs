//! What is known of jobs before they end.

use std::collections::BTreeMap;

use paddock_api::{Scope, Time};
use serde::{Deserialize, Serialize};

/// The progress of each known job, by job id.
pub type KnownJobs = BTreeMap<String, JobProgress>;

/// When the controller learned of each stage of a job, by its own clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobProgress {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued_at: Option<Time>,
    /// When the job was seen to have started or ended, after which it is not waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
}

impl JobProgress {
    /// Adds the facts that are not known yet.
    pub fn add(&mut self, news: Self) {
        self.queued_at = self.queued_at.or(news.queued_at);
        self.taken_at = self.taken_at.or(news.taken_at);
        self.runner = self.runner.take().or(news.runner);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRef {
    pub repository: Scope,
    pub id: u64,
}

#[derive(Clone, Debug)]
pub struct QueuedJob {
    pub id: u64,
    pub name: String,
    pub run: RunRef,
    pub labels: Vec<String>,
}

/// The progress of a search for queued jobs, since one poll covers only part of a large organization.
#[derive(Clone, Default)]
pub struct QueueSearch {
    /// The page of repositories that the last poll read in addition to the first page.
    pub page: usize,
    /// How many calls of the last poll counted against the rate limit.
    pub counted_calls: u32,
}
