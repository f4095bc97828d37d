//! Every decision that Paddock makes, as pure functions: what was seen and the time go in, and what
//! to do comes out. This crate has no async runtime, no client and no clock.

pub mod backoff;
pub mod demand;
pub mod eviction;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
pub mod history;
pub mod hold;
pub mod job;
pub mod nodes;
pub mod notice;
pub mod pod;
pub mod pool;
pub mod provider;
pub mod render;
pub mod secret;
pub mod task;
