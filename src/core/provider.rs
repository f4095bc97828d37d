//! What a provider reports to the rest of Paddock, in types that are the same for every provider.

use paddock_api::{Explanation, ScaleSetId, ScaleSetStatus, Time};

/// A runner as the provider lists it.
#[derive(Clone, Debug, Default)]
pub struct RemoteRunner {
    pub id: u64,
    pub name: String,
    pub online: bool,
    pub busy: bool,
    pub labels: Vec<String>,
    pub scale_set: Option<ScaleSetId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Gone,
    /// The provider keeps a runner that has a job, or is being given one.
    Busy,
}

/// What the last test of a pool's credential found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CredentialStatus {
    /// When the stored registration token expires. The token can outlive the credential that it came from.
    pub expires_at: Option<Time>,
    pub problem: Option<Explanation>,
    pub deprecation: Option<Deprecation>,
}

/// When the provider stops accepting the pool's version of the runner.
#[derive(Clone, Debug, PartialEq)]
pub struct Deprecation {
    pub version: String,
    pub at: Time,
}

/// The state of a provider's listener for a pool's jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListenerStatus {
    pub set: Option<ScaleSetStatus>,
    pub problem: Option<Explanation>,
    /// The pool now registers in another way, and its scale set is gone.
    pub is_deleted: bool,
    /// Somebody has paused the queue that the pool's jobs come from.
    pub is_paused: bool,
}

/// How far a reserved job has got, as its provider sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobState {
    Waiting,
    Running,
    Over,
}
