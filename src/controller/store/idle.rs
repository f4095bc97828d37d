//! Tells the store how long each pool's pods have been without a job, which no job's record shows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::NaiveDate;
use paddock_api::PoolKey;
use paddock_core::records::{IdleDay, Totals};
use paddock_runtime::Clock;
use tokio::time::sleep;

use super::client::StoreClient;
use crate::state::Cache;

const INTERVAL: Duration = Duration::from_secs(30);
/// While the store is away, the oldest days are dropped beyond this many days of all pools.
const MOST_DAYS: usize = 5000;
const BATCH: usize = 500;

pub struct IdleTime {
    pub cache: Arc<Cache>,
    pub store: StoreClient,
    pub clock: Clock,
}

#[derive(Default)]
struct Day {
    totals: Totals,
    is_sent: bool,
}

impl IdleTime {
    /// Runs for as long as this replica leads.
    pub async fn run(&self) {
        let term = format!("{:016x}", fastrand::u64(..));
        let (mut days, mut pools) = (BTreeMap::<(NaiveDate, PoolKey), Day>::new(), Vec::new());
        loop {
            sleep(INTERVAL).await;
            let today = self.clock.now().date_naive();
            // The pools of the last round are asked too, because some may have been deleted since.
            let before = std::mem::replace(&mut pools, self.cache.pools());
            for pool in before.iter().chain(&pools) {
                let idle = pool.state.metrics.lock().take_idle_time();
                if idle.idle_seconds > 0.0 {
                    let day = days.entry((today, pool.key())).or_default();
                    (day.totals, day.is_sent) = ([day.totals, idle].into_iter().sum(), false);
                }
            }
            let mut unsent: Vec<_> = days.iter_mut().filter(|(_, day)| !day.is_sent).collect();
            for batch in unsent.chunks_mut(BATCH) {
                let message = |((day, pool), Day { totals, .. }): &(&(NaiveDate, PoolKey), &mut Day)| IdleDay {
                    day: *day,
                    namespace: pool.namespace.clone(),
                    pool: pool.name.clone(),
                    term: term.clone(),
                    totals: *totals,
                };
                if self.store.set_idle(&Vec::from_iter(batch.iter().map(message))).await.is_err() {
                    break;
                }
                batch.iter_mut().for_each(|(_, day)| day.is_sent = true);
            }
            let mut excess = 0..days.len().saturating_sub(MOST_DAYS);
            days.retain(|(day, _), it| *day == today || !it.is_sent && excess.next().is_none());
        }
    }
}
