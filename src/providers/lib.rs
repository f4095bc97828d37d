//! The CI services that runners register with, behind two traits.
//!
//! [`Providers::admit`] is the one way to a pool's credential. It returns the pool's [`Provider`]s,
//! one for each way in which its runners register, and the [`Account`] that they share.

mod admitted;
mod assigned_jobs;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
mod gate;
mod github;
#[cfg(test)]
#[path = "../../tests/in_process.rs"]
mod in_process;
mod provider;
mod state;
#[cfg(test)]
mod tests;

pub use paddock_github::{PauseKey, Quotas};

pub use self::{
    admitted::Admitted,
    gate::{Config, Providers, Purpose},
    provider::{Account, Ownership, Provider, RerunOutcome, RunnerIdentity},
    state::ProviderState,
};
