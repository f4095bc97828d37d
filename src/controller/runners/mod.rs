//! The controllers that call a provider. They run apart from the pool reconciler, so a slow provider delays no pod.

mod lost_jobs;
mod maintenance;
mod retirement;
mod sweep;

pub use self::{
    lost_jobs::LostJobs,
    maintenance::{Listening, Maintenance, concerned_by_listener_inputs, listener_inputs_changed},
    retirement::Retirement,
    sweep::Sweep,
};
