//! The decisions about a task: [`plan`] turns a [`snapshot`] into writes, and [`status`] computes its status.

pub mod credential;
pub mod finished_run;
pub mod plan;
pub mod render;
pub mod run;
pub mod snapshot;
pub mod status;
