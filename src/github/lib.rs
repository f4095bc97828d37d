//! A client for GitHub's REST API and its Actions service.
//!
//! [`Clients::access`] turns a credential into an [`Access`], which is one scope as that credential
//! sees it. Pools that hold copies of one credential share its tokens and its rate limits.

mod access;
mod auth;
mod clients;
mod contents;
mod credential;
mod deprecation;
mod error;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
#[cfg(test)]
#[path = "../../tests/in_process.rs"]
mod in_process;
mod jit;
mod jobs;
mod limits;
mod queue;
mod quota;
mod request;
mod rest;
mod runners;
mod scale_set;
mod service;
mod session;
#[cfg(test)]
mod tests;
mod transport;

pub use self::{
    access::Access,
    auth::RegistrationToken,
    clients::Clients,
    jobs::{Conclusion, Rerun, WorkflowJob},
    quota::{PauseKey, Quotas},
    request::Priority,
    scale_set::{FoundScaleSet, ScaleSetSpec},
    session::{JobEvent, Message, Session},
};
