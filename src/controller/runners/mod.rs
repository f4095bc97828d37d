//! The controllers that call a provider. They run apart from the pool reconciler, so a slow provider delays no pod.

mod maintenance;
mod retirement;
mod sweep;

pub use self::{
    maintenance::{Listening, Maintenance},
    retirement::Retirement,
    sweep::Sweep,
};
