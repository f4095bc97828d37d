//! The decisions about a pool: [`plan`] turns a [`Snapshot`] into writes, and [`status`] computes its status.

pub mod budget;
mod deleted_pods;
pub mod deployment;
pub mod notices;
pub mod plan;
mod retries;
mod snapshot;
pub mod status;
pub mod sweep;
mod throttle;

pub use self::{
    deleted_pods::DeletedPods,
    retries::Retries,
    snapshot::{Child, Snapshot},
    throttle::Throttle,
};
