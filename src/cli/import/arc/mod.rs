//! Imports the resources of Actions Runner Controller, and the values of its chart.

pub(super) mod autoscaler;
mod command;
mod container_mode;
pub(super) mod legacy;
mod legacy_docker;
mod network;
mod pod;
pub(super) mod scale_set;
pub mod set_aside;

pub(super) use container_mode::HOOK_TEMPLATE_VARIABLE;
pub use scale_set::CHART_SECRET_SUFFIX;
