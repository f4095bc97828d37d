//! The RunnerTask resource, and its checks.

mod check;
mod spec;
mod status;

pub use self::{
    check::review,
    spec::{Concurrency, RunnerTask, RunnerTaskSpec, Source},
    status::{Phase, RunnerTaskStatus, StepStatus},
};
