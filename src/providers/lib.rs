//! The CI services that runners register with, behind three traits.
//!
//! [`Providers::admit`] is the one way to a pool's credential. It returns the pool's [`Provider`]s,
//! one for each way in which its runners register, and the [`Account`] that they share. Where Paddock chooses
//! the pod for each job, it also returns the pool's [`JobQueue`].

mod admitted;
mod assigned_jobs;
mod buildkite;
mod credential;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod gate;
mod github;
#[cfg(test)]
#[path = "../../tests/in_process.rs"]
mod in_process;
mod options;
mod provider;
mod queue;
mod state;
#[cfg(test)]
mod tests;

pub use paddock_github::{PauseKey, Quotas};

pub use self::{
    admitted::Admitted,
    gate::{Config, Providers, Purpose},
    options::ProviderOptions,
    provider::{Account, Ownership, Provider, RerunOutcome, RunnerIdentity},
    queue::{JobQueue, Listing, Needs, Work},
    state::ProviderState,
};
