//! How many runners a pool should keep warm.
//!
//! Two sources tell of jobs that wait: GitHub's [`webhook`] deliveries and a [`scale_set`]'s messages.
//! Both become one record for each job, which [`ledger`] counts. [`size`] turns that count, the ramp,
//! the schedules and the cap into a number.

mod delivery;
mod ledger;
pub mod records;
pub mod scale_set;
mod size;
mod statistics;
pub mod webhook;

use std::time::Duration;

pub use self::size::{Size, size};
use crate::api::{JobRecords, RegistrationKind, RunnerPoolSpec};

/// What is known of a pool's jobs from outside its pods.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    /// `None` while a new leader has yet to hear from the pool's scale set.
    pub jobs: Option<JobRecords>,
    pub scale_set: Option<scale_set::Standing>,
    pub webhook_is_on: bool,
    /// How soon after it starts listening a runner must get a job, for that to prove a backlog.
    pub ramp_window: Duration,
}

/// Why a job could be left waiting for ever, if it could.
pub fn deafness(spec: &RunnerPoolSpec, webhook_is_on: bool) -> Option<&'static str> {
    let reaches_zero = spec.replicas == 0 || spec.schedules.iter().any(|schedule| schedule.replicas == 0);
    (reaches_zero && !webhook_is_on && spec.registration != RegistrationKind::ScaleSet).then_some(
        "with no warm runner, nothing tells this pool that a job waits; keep one warm, have an administrator turn on workflow_job webhooks, or use registration: ScaleSet",
    )
}
