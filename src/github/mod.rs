//! GitHub, in our own types.
//!
//! [`Clients::access`] turns a pool into an [`Access`]: its scope, as seen with its credential.
//! Pools that hold copies of one credential share its tokens and its rate budget.

mod access;
mod auth;
mod budget;
mod clients;
mod contents;
mod credential;
mod cut_off;
mod error;
mod jit;
mod jobs;
mod queue;
mod quota;
mod recall;
mod request;
mod scale_set;
mod service;
mod session;
#[cfg(test)]
mod tests;
mod transport;

pub use access::{Access, Deletion, Mark, RegistrationToken, Runner};
pub use budget::Priority;
pub use clients::Clients;
pub use error::Refusal;
pub use jit::NewRunner;
pub use jobs::{Conclusion, Rerun, WorkflowJob};
pub use queue::{QueueSearch, QueuedJob, RunRef};
pub use quota::{PauseKey, Quotas};
pub use scale_set::{FoundScaleSet, ScaleSetSpec};
pub use session::{JobNews, Message, Session};
pub use transport::USER_AGENT;
