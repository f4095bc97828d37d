//! How many runners a pool should keep warm.
//!
//! Three sources report waiting jobs: webhook deliveries, a provider that assigns jobs, and, for a
//! pool at zero, polling. Each gives one entry for each job. [`size()`] turns their count, the ramp,
//! the schedules and the cap into a number.

mod delivery;
mod jobs;
pub mod polled;
mod signals;
mod size;
mod waiting;

pub use self::{
    delivery::Delivery,
    jobs::{JobProgress, KnownJobs, QueueSearch, QueuedJob, RunRef},
    signals::{Signals, missing_demand_source},
    size::{Reasons, Size, floor, size},
};
