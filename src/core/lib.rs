//! Every decision that Paddock makes, as pure functions: what was seen and the time go in, and what
//! to do comes out. This crate has no async runtime, no client and no clock.

pub mod backoff;
pub mod cache;
pub mod containers;
pub mod deferred_deletion;
pub mod demand;
pub mod dispatch;
pub mod eviction;
pub mod exposure;
#[cfg(test)]
#[path = "../../tests/fixtures.rs"]
mod fixtures;
pub mod fleet;
pub mod forecast;
pub mod history;
pub mod hold;
pub mod job;
pub mod nodes;
pub mod notice;
pub mod pod;
pub mod pool;
pub mod provider;
pub mod records;
pub mod render;
pub mod secret;
pub mod simulation;
pub mod task;
