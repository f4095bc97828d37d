//! Tells the store how long each pool's pods have been without a job, which no job's record shows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use backon::Retryable;
use chrono::NaiveDate;
use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{
    Api,
    api::{DeleteParams, Patch},
};
use paddock_api::{PoolKey, names::system::IDLE_CONFIG_MAP};
use paddock_core::{
    backoff::Backoff,
    records::{IdleDay, Totals},
};
use paddock_runtime::{Clock, write};
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use super::client::StoreClient;
use crate::state::Cache;

const INTERVAL: Duration = Duration::from_secs(30);
/// While the store is away, what it has not taken is saved for the next leader once in so many intervals.
const SAVED_EVERY: u32 = 20;
/// So many days of all pools fit into a ConfigMap. Beyond that, the oldest are dropped.
const MOST_UNSENT: usize = 2000;
const BATCH: usize = 500;
const KEY: &str = "days";

pub struct IdleTime {
    pub cache: Arc<Cache>,
    pub store: StoreClient,
    pub maps: Api<ConfigMap>,
    pub owner: Option<OwnerReference>,
    pub clock: Clock,
}

type Unsent = BTreeMap<(NaiveDate, PoolKey, String), IdleDay>;

fn keyed(day: IdleDay) -> ((NaiveDate, PoolKey, String), IdleDay) {
    ((day.day, PoolKey::new(&day.namespace, &day.pool), day.term.clone()), day)
}

impl IdleTime {
    /// Runs for as long as this replica leads.
    pub async fn run(&self) {
        let (term, mut unsent) = (format!("{:016x}", fastrand::u64(..)), self.load().await);
        let (mut sums, mut pools) = (BTreeMap::<(NaiveDate, PoolKey), Totals>::new(), Vec::new());
        let (mut is_saved, mut failures) = (!unsent.is_empty(), 0);
        loop {
            sleep(INTERVAL).await;
            let day = self.clock.now().date_naive();
            sums.retain(|(of, _), _| *of >= day);
            // The pools of the last round are asked too, because some may have been deleted since.
            let before = std::mem::replace(&mut pools, self.cache.pools());
            for pool in before.iter().chain(&pools) {
                let (idle, PoolKey { namespace, name }) = (pool.state.metrics.lock().take_idle_time(), pool.key());
                if idle.idle_seconds > 0.0 {
                    let totals = sums.entry((day, pool.key())).or_default();
                    *totals += idle;
                    unsent.extend([keyed(IdleDay { day, namespace, pool: name, term: term.clone(), totals: *totals })]);
                }
            }
            self.send(&mut unsent).await;
            failures = if unsent.is_empty() { 0 } else { failures + 1 };
            if failures % SAVED_EVERY == 1 || failures == 0 && is_saved {
                match self.save(&unsent).await {
                    Ok(()) => is_saved = !unsent.is_empty(),
                    Err(error) => warn!("ConfigMap {IDLE_CONFIG_MAP} cannot be written: {error}"),
                }
            }
        }
    }

    async fn send(&self, unsent: &mut Unsent) {
        for batch in Vec::from_iter(unsent.values().cloned()).chunks(BATCH) {
            if self.store.set_idle(batch).await.is_err() {
                break;
            }
            batch.iter().for_each(|_| drop(unsent.pop_first()));
        }
        (MOST_UNSENT..unsent.len()).for_each(|_| drop(unsent.pop_first()));
    }

    async fn load(&self) -> Unsent {
        let map = (|| self.maps.get_opt(IDLE_CONFIG_MAP)).retry(Backoff::seconds(1, 30).builder()).await;
        let days = map.ok().flatten().and_then(|map| serde_json::from_str::<Vec<_>>(map.data?.get(KEY)?).ok());
        days.into_iter().flatten().map(keyed).collect()
    }

    async fn save(&self, unsent: &Unsent) -> kube::Result<()> {
        if unsent.is_empty() {
            return write::delete_with(&self.maps, IDLE_CONFIG_MAP, DeleteParams::default()).await.map(drop);
        }
        let owner_references = self.owner.clone().map(|owner| vec![owner]);
        let metadata = ObjectMeta { name: Some(IDLE_CONFIG_MAP.into()), owner_references, ..ObjectMeta::default() };
        let data = Some([(KEY.into(), json!(Vec::from_iter(unsent.values())).to_string())].into());
        let map = Patch::Apply(ConfigMap { metadata, data, ..ConfigMap::default() });
        self.maps.patch(IDLE_CONFIG_MAP, &write::as_paddock().force(), &map).await.map(drop)
    }
}
