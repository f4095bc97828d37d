//! The decisions about a pool: [`plan`] turns a [`Snapshot`] into writes, and [`status`] computes its status.

mod class_progress;
mod deleted_pods;
pub mod deployment;
mod drift;
pub mod notices;
pub mod plan;
mod retries;
mod snapshot;
pub mod status;
pub mod sweep;
mod throttle;
mod warmth;

pub use self::{
    deleted_pods::DeletedPods,
    drift::Drift,
    retries::Retries,
    snapshot::{Child, FleetInputs, Snapshot},
    throttle::Throttle,
};
