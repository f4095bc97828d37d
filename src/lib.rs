//! Paddock keeps GitHub Actions runners warm on Kubernetes.
//!
//! `docs/architecture.md` shows how the modules fit together.

pub mod admission;
pub mod agent;
pub mod api;
pub mod cli;
pub mod demand;
pub mod gateway;
pub mod github;
pub mod hold;
pub mod layout;
pub mod notify;
pub mod pool;
pub mod protocol;
pub mod pull_secret;
pub mod runtime;
pub mod secret;
pub mod sweep;
pub mod task;
pub mod text;
pub mod token;

/// Property tests draw the same cases on every run, so a failure is never a fluke.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
