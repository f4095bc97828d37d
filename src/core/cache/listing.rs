//! What `paddock cache` asks of the store, and what it is told. An entry is listed in the namespace that saved it.

use paddock_api::Time;
use serde::{Deserialize, Serialize};

use super::limits::Limits;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct EntryFilter {
    pub pool: Option<String>,
    pub repository: Option<String>,
    pub git_ref: Option<String>,
    pub key: Option<String>,
    pub key_prefix: Option<String>,
    pub before: Option<EntryCursor>,
}

/// The last entry of the page before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryCursor {
    pub used_at: Time,
    pub id: String,
}

/// Scripts read these fields, so they may be added to but never renamed or removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub repository: String,
    pub git_ref: String,
    pub key: String,
    pub version: String,
    pub bytes: u64,
    pub hits: u64,
    pub created_at: Time,
    pub used_at: Time,
}

/// One namespace's use of one repository's cache. Scripts read these fields too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub namespace: String,
    pub repository: String,
    /// These two include the uploads that are under way.
    pub entries: u64,
    pub bytes: u64,
    pub hits: u64,
    pub misses: u64,
    /// How many entries have been deleted to make room.
    pub evictions: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    /// The largest comes first.
    pub items: Vec<Totals>,
    /// What all namespaces together have stored.
    pub used_bytes: u64,
    pub limits: Limits,
}
