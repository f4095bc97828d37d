//! The cache's calls. An agent gets a grant from the gateway, and shows it to the store with each call.

use std::{fmt, ops::AddAssign, str::FromStr};

use serde::{Deserialize, Serialize};

/// The gateway's routes.
pub const GRANT: &str = "/v1/cache/grant";
pub const ACTION: &str = "/v1/cache/action";
/// The store's routes.
pub const LOOK_UP: &str = "/v1/cache/look-up";
pub const BEGIN: &str = "/v1/cache/begin";
pub const FINISH: &str = "/v1/cache/finish";
/// Azure's client takes the first two segments for an account and a container. An entry's id follows.
pub const BLOBS: &str = "/paddock/cache/";

/// These two limits are those of GitHub's client, which counts a key's characters and not its bytes.
pub const MOST_KEYS: usize = 11;
pub const LONGEST_KEY: usize = 512;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantRequest {
    /// The job's `ACTIONS_RUNTIME_TOKEN`.
    pub job_token: String,
}

/// The error is a refusal that asking again would not change.
pub type Granted<T> = Result<T, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    /// Where the store serves the cache.
    pub origin: String,
    pub grant: String,
    /// How long the grant is good for.
    pub seconds: u32,
}

/// An action's archive that the store has.
#[derive(Serialize, Deserialize)]
pub struct Archive {
    pub commit: String,
    pub access: Access,
    /// The blob's signed path.
    pub path: String,
}

#[derive(Serialize, Deserialize)]
pub struct Lookup {
    /// Each is tried as a whole key and then as a prefix, in this order.
    pub keys: Vec<String>,
    pub version: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Hit {
    pub key: String,
    /// The blob's signed path.
    pub path: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EntryName {
    pub key: String,
    /// The client's hash of the cached paths and of the compression.
    pub version: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Begun {
    Upload {
        id: String,
        path: String,
    },
    /// The entry exists, or another job is saving it.
    Taken,
    ReadOnly,
}

#[derive(Serialize, Deserialize)]
pub struct Finish {
    pub id: String,
    pub bytes: u64,
}

/// What a job has done with the cache, as its own pod has counted it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CacheUse {
    pub hits: u64,
    pub misses: u64,
    /// The lookups and saves that the store did not serve, because it failed or the job was refused.
    pub failures: u64,
    pub restored_bytes: u64,
    pub saved_bytes: u64,
}

impl AddAssign for CacheUse {
    /// The sums saturate, because a job can forge any number.
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            hits: self.hits.saturating_add(other.hits),
            misses: self.misses.saturating_add(other.misses),
            failures: self.failures.saturating_add(other.failures),
            restored_bytes: self.restored_bytes.saturating_add(other.restored_bytes),
            saved_bytes: self.saved_bytes.saturating_add(other.saved_bytes),
        };
    }
}

/// An action as a workflow's `uses` names it. A directory in the repository is dropped, since the archive has them all.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Action {
    pub owner: String,
    pub repository: String,
    pub git_ref: String,
}

impl FromStr for Action {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The names go into URLs and paths unescaped.
        let is_name = |name: &&str| {
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
            is_plain && (1..=100).contains(&name.len()) && !matches!(*name, "." | "..")
        };
        let parsed = text.trim().split_once('@').and_then(|(path, git_ref)| {
            let mut names = path.split('/');
            let (owner, repository) = (names.next().filter(is_name)?, names.next().filter(is_name)?);
            let is_ref = git_ref.len() <= 200 && git_ref.split('/').all(|part| is_name(&part));
            is_ref.then(|| Self { owner: owner.into(), repository: repository.into(), git_ref: git_ref.into() })
        });
        parsed.ok_or(
            "is not a repository's action with a version; write it as a workflow does, such as actions/checkout@v4",
        )
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}@{}", self.owner, self.repository, self.git_ref)
    }
}

impl TryFrom<String> for Action {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Action> for String {
    fn from(action: Action) -> Self {
        action.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_is_read_as_workflows_write_it_and_cannot_leave_its_path() {
        let read = |text: &str| text.parse::<Action>().ok().map(String::from);
        assert_eq!(read(" github/codeql-action/init@releases/v3 ").unwrap(), "github/codeql-action@releases/v3");
        for text in ["actions/checkout", "checkout@v4", "./local@v1", "a/..@v1", "a/b@../c", "a/b?c@v1", "docker://a@b"]
        {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
