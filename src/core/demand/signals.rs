//! What is known of a pool's jobs from outside its pods.

use std::{sync::Arc, time::Duration};

use paddock_api::{AutoWarmStatus, RunnerPoolSpec};

use super::jobs::KnownJobs;
use crate::{dispatch::Queue, provider::ListenerStatus};

#[derive(Clone, Debug, Default)]
pub struct Signals {
    /// The known jobs, or `None` until a new leader has heard from a provider that assigns jobs.
    pub jobs: Option<KnownJobs>,
    /// The waiting jobs of a pool whose jobs Paddock dispatches, once the leader has listed them.
    pub queue: Option<Arc<Queue>>,
    pub listener: Option<ListenerStatus>,
    /// What the forecast calls for, once the leader has read it.
    pub auto_warm: Option<AutoWarmStatus>,
    pub has_assigned_jobs: bool,
    /// The installation accepts webhook deliveries, though perhaps only another organization sends any.
    pub webhook_is_on: bool,
    /// The webhook is on, and a delivery for this very pool has arrived.
    pub has_deliveries: bool,
    /// The pool's credential may not list queued jobs.
    pub queue_is_hidden: bool,
    /// A runner that gets a job this soon after it starts listening proves a backlog.
    pub ramp_window: Duration,
}

/// Explains why jobs could wait a long time when the pool has no warm runner, if that can happen.
pub fn missing_demand_source(spec: &RunnerPoolSpec, has_webhook: bool, queue_is_hidden: bool) -> Option<&'static str> {
    let reaches_zero = spec.replicas == 0 || spec.schedules.iter().any(|schedule| schedule.replicas == 0);
    match (has_webhook, queue_is_hidden) {
        _ if !reaches_zero || spec.capabilities().assigns_jobs => None,
        (_, true) => Some(
            "the credential may not list queued jobs, so with no warm runner a job that no webhook announces waits up to an hour; grant the repository permission Actions (read), keep one runner warm, or use registration: ScaleSet",
        ),
        (false, false) => Some(
            "with no warm runner, this pool must ask GitHub for queued jobs, which takes 30 s or more; to start them at once, keep one runner warm, have an administrator turn on workflow_job webhooks, or use registration: ScaleSet",
        ),
        (true, false) => None,
    }
}
