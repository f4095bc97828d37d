//! The controllers that call a provider. They run apart from the pool reconciler, so a slow provider delays no pod.

mod lost_jobs;
mod maintenance;
mod retirement;
mod sweep;

pub use self::{
    lost_jobs::LostJobs,
    maintenance::{Listening, Maintenance},
    retirement::Retirement,
    sweep::Sweep,
};
