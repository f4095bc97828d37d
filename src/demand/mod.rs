//! How many runners a pool should keep warm.
//!
//! Three sources tell of jobs that wait: GitHub's [`webhook`] deliveries, a [`scale_set`]'s messages,
//! and for a pool at zero [`catch_up`]. Each gives one record for each job, which [`ledger`] counts.
//! [`size`] turns that count, the ramp, the schedules and the cap into a number.

pub mod catch_up;
mod delivery;
mod ledger;
pub mod records;
pub mod scale_set;
pub mod set_ownership;
mod size;
mod statistics;
pub mod webhook;

use std::time::Duration;

pub use self::size::{Size, size};
use crate::{
    api::{JobRecords, RegistrationKind, RunnerPool, RunnerPoolSpec},
    runtime::Context,
};

/// What is known of a pool's jobs from outside its pods.
#[derive(Clone, Debug, Default)]
pub struct Signals {
    /// `None` while a new leader has yet to hear from the pool's scale set.
    pub jobs: Option<JobRecords>,
    pub scale_set: Option<scale_set::Standing>,
    pub scale_set_has_jobs: bool,
    pub webhook_is_on: bool,
    /// The pool's credential may not list queued jobs.
    pub queue_is_hidden: bool,
    /// How soon after it starts listening a runner must get a job, for that to prove a backlog.
    pub ramp_window: Duration,
}

pub fn signals(pool: &RunnerPool, context: &Context) -> Signals {
    let (mut jobs, queue_is_hidden) = context.found_jobs.read(&pool.key());
    // A delivery knows more of its job than a look at the queue does.
    jobs.extend(pool.status.iter().flat_map(|status| status.jobs.clone()));
    let (scale_set, assigned) = context.scale_sets.read(&pool.key());
    let scale_set_has_jobs = assigned.iter().flatten().any(|(_, job)| job.taken_at.is_none());
    let has_heard = assigned.is_some() || pool.serving_registration() != RegistrationKind::ScaleSet;
    jobs.extend(assigned.into_iter().flatten());
    Signals {
        jobs: has_heard.then_some(jobs),
        scale_set,
        scale_set_has_jobs,
        webhook_is_on: !context.webhook_keys().is_empty(),
        queue_is_hidden,
        ramp_window: context.options.ramp_window,
    }
}

/// Drops these jobs' records, whichever source they came from.
pub async fn forget(pool: &RunnerPool, ids: &[String], context: &Context) -> kube::Result<()> {
    let key = pool.key();
    context.scale_sets.forget_jobs(&key, ids);
    context.found_jobs.dismiss(&key, ids, chrono::Utc::now());
    let is_stored = |id: &&String| pool.status.as_ref().is_some_and(|status| status.jobs.contains_key(*id));
    let stored: Vec<String> = ids.iter().filter(is_stored).cloned().collect();
    if stored.is_empty() {
        context.wake_pools.wake(key);
        return Ok(());
    }
    records::forget(&key, &stored, context).await
}

/// Why a job could wait long for a pool that is at zero, if it could.
pub fn slow_to_wake(spec: &RunnerPoolSpec, webhook_is_on: bool, queue_is_hidden: bool) -> Option<&'static str> {
    let reaches_zero = spec.replicas == 0 || spec.schedules.iter().any(|schedule| schedule.replicas == 0);
    match (webhook_is_on, queue_is_hidden) {
        _ if !reaches_zero || spec.registration == RegistrationKind::ScaleSet => None,
        (_, true) => Some(
            "the credential may not list queued jobs, so with no warm runner a job that no webhook announces waits up to an hour; grant the repository permission Actions (read), keep one runner warm, or use registration: ScaleSet",
        ),
        (false, false) => Some(
            "with no warm runner, this pool must ask GitHub for queued jobs, which takes 30 s or more; to start them at once, keep one runner warm, have an administrator turn on workflow_job webhooks, or use registration: ScaleSet",
        ),
        (true, false) => None,
    }
}
