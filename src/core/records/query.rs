//! The messages between the CLI, the controller and the store.

use chrono::NaiveDate;
use paddock_api::{Prices, Time};
use paddock_protocol::JobResult;
use serde::{Deserialize, Serialize};

use super::totals::Totals;
use crate::{
    cache::{Entry, EntryFilter, Stats},
    job::FinishedJob,
    simulation::Arrival,
};

/// The aggregated API to which the CLI posts its queries.
pub const API_GROUP: &str = "records.paddock.dev";
pub const API_VERSION: &str = "v1alpha1";
pub const MOST_ARRIVALS: usize = 100_000;
pub const LONGEST_PAGE: u32 = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub job: FinishedJob,
    /// The end of the pod's logs, with secrets masked.
    pub log: Option<String>,
}

/// The time that a pool's pods have spent without a job on one day, under one leader.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleDay {
    pub day: NaiveDate,
    pub namespace: String,
    pub pool: String,
    /// Each message has this term's whole sum so far, so one that is sent twice counts once.
    pub term: String,
    pub totals: Totals,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Query {
    /// `None` asks about every namespace.
    pub namespace: Option<String>,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Question {
    /// Asks for one page of jobs, beginning with the newest.
    Jobs(JobFilter),
    /// Asks for the log of the job with this id.
    Log(String),
    /// Asks for the times of a pool's newest jobs, of which the store gives at most [`MOST_ARRIVALS`].
    Arrivals {
        pool: String,
        since: Time,
    },
    /// Days are in UTC, and `until` is the first that is left out.
    Totals {
        by: Grouping,
        since: NaiveDate,
        until: Option<NaiveDate>,
        pool: Option<String>,
    },
    /// Asks for one page of the cache's entries, beginning with the one that was used last.
    CacheEntries(EntryFilter),
    /// Deletes one page of the cache's entries, and asks which they were.
    CacheRemoval(EntryFilter),
    CacheStats,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct JobFilter {
    pub pool: Option<String>,
    pub pod: Option<String>,
    pub repository: Option<String>,
    pub workflow: Option<String>,
    pub actor: Option<String>,
    pub run: Option<u64>,
    pub result: Option<JobResult>,
    pub since: Option<Time>,
    /// Selects the jobs that ran out of memory or were throttled.
    pub only_starved: bool,
    pub before: Option<Cursor>,
    /// The store gives at most [`LONGEST_PAGE`] jobs.
    pub limit: Option<u32>,
}

/// The last job of the page before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cursor {
    pub finished_at: Time,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Grouping {
    Namespace,
    Pool,
    Repository,
    Workflow,
    PoolAndWorkflow,
}

/// One line of totals. It has the names that its grouping asks for, but idle time has no repository or workflow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub namespace: Option<String>,
    pub pool: Option<String>,
    pub repository: Option<String>,
    pub workflow: Option<String>,
    pub totals: Totals,
}

/// It has the part that the question asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub jobs: Vec<FinishedJob>,
    pub log: Option<String>,
    /// The earliest comes first.
    pub arrivals: Vec<Arrival>,
    pub groups: Vec<Group>,
    /// The sum of the smallest groups, if there are too many to list.
    pub others: Option<Totals>,
    pub entries: Vec<Entry>,
    pub cache: Option<Stats>,
    /// The controller adds these from the policy.
    pub prices: Option<Prices>,
}
