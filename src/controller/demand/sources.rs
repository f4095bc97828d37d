//! Merges what deliveries, polling and the provider know of a pool's jobs.

use std::{sync::Arc, time::Duration};

use aws_lc_rs::hmac;
use paddock_api::Time;
use paddock_core::demand::{Signals, polled::PolledJobs};
use paddock_runtime::{Error, Live};

use super::deliveries::Deliveries;
use crate::state::Pool;

pub struct DemandSources {
    pub deliveries: Arc<Deliveries>,
    pub webhook_keys: Live<Vec<hmac::Key>>,
    pub ramp_window: Duration,
}

impl DemandSources {
    pub fn signals(&self, pool: &Pool) -> Signals {
        let PolledJobs { mut jobs, queue_is_hidden, .. } = pool.leader_state().polled.clone();
        let delivered = self.deliveries.of(pool);
        // A delivery has more detail than polling, so it replaces the polled record of the same job.
        jobs.extend(delivered.iter().flat_map(|delivered| delivered.jobs.clone()));
        let provider = pool.provider_state();
        let assigned = provider.assigned_jobs();
        let has_assigned_jobs = assigned.iter().flatten().any(|(_, job)| job.taken_at.is_none());
        let has_heard = assigned.is_some() || !pool.serving_capabilities().assigns_jobs;
        jobs.extend(assigned.into_iter().flatten());
        let webhook_is_on = !self.webhook_keys.load().is_empty();
        let leader = pool.leader_state();
        Signals {
            jobs: has_heard.then_some(jobs),
            queue: leader.queue.clone(),
            listener: provider.listener().or(leader.queue_status.clone()),
            auto_warm: leader.auto_warm,
            has_assigned_jobs,
            webhook_is_on,
            has_deliveries: webhook_is_on && delivered.is_some(),
            queue_is_hidden,
            ramp_window: self.ramp_window,
        }
    }

    /// Drops these jobs, whichever source they came from. Changing the provider's state triggers the next reconcile.
    pub async fn forget(&self, pool: &Pool, ids: &[String], now: Time) -> Result<(), Error> {
        self.deliveries.forget(pool, ids).await?;
        pool.leader_state().polled.dismiss(ids, now);
        pool.provider_state().forget_jobs(ids);
        Ok(())
    }
}
