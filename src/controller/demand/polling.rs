//! Polls for the queued jobs of pools that have no warm runner, in case there is no webhook or a delivery was lost.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::future::join_all;
use paddock_api::RunnerPool;
use paddock_core::demand::polled;
use paddock_providers::{Admitted, Providers, Purpose};
use paddock_runtime::Clock;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::state::{Cache, Change, Pool};

const INTERVAL: Duration = Duration::from_secs(30);
const POLL_TIMEOUT: Duration = Duration::from_mins(1);
/// Polls are spaced so that they cost an account at most 360 calls an hour. A 304 response costs nothing.
const CALL_COSTS: TimeDelta = TimeDelta::seconds(10);
const MAX_BUDGET_AHEAD: TimeDelta = TimeDelta::minutes(10);

pub struct Polling {
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub clock: Clock,
}

impl Polling {
    /// Runs for as long as this replica leads.
    pub async fn run(&self) {
        loop {
            let mut pools = self.cache.pools();
            pools.retain(|pool| polled::is_at_zero(pool));
            let groups = self.providers.admit_by_account(pools, |pool: &Pool| &pool.object, Purpose::FindJobs).await;
            join_all(groups.iter().map(|group| timeout(POLL_TIMEOUT, self.poll(group)))).await;
            sleep(INTERVAL).await;
        }
    }

    async fn poll(&self, group: &[(Pool, Admitted)]) -> Option<()> {
        let (first, admitted) = group.iter().min_by_key(|(pool, _)| pool.key())?;
        let began = self.clock.now();
        let used_until =
            Some(first.leader_state().poll_budget_used_until).filter(|at| *at <= began + MAX_BUDGET_AHEAD)?;
        let mut search = first.leader_state().queue_search.clone();
        let watched = group.iter().flat_map(|(pool, _)| pool.leader_state().polled.runs.clone()).collect();
        let outcome = admitted.account.queued_jobs(&mut search, watched).await;
        first.leader_state().poll_budget_used_until =
            used_until.max(began) + CALL_COSTS * search.counted_calls.cast_signed();
        first.leader_state().queue_search = search;

        let jobs = outcome
            .inspect_err(|error| warn!(pool = %first.key(), "queued jobs cannot be looked for: {error}"))
            .ok()?;
        let has_dismissed = |pool: &RunnerPool, id: &str| {
            self.cache.pool(&pool.key()).is_some_and(|pool| pool.leader_state().polled.has_dismissed(id, began))
        };
        let github = first.pinned_github()?;
        let mut shares = jobs.map(|jobs| polled::assign_to_pools(jobs, &github, &self.cache.objects(), has_dismissed));
        for (pool, _) in group {
            let share = shares.as_mut().map(|shares| shares.remove(&pool.key()).unwrap_or_default());
            pool.leader_state().polled.replace(share, began);
            self.cache.bus.publish(Change::Demand(pool.key()));
        }
        Some(())
    }
}
