//! Feeds each pool's forecast with its pods' jobs and start-ups, and keeps it in a ConfigMap for the next leader.

use std::{collections::HashSet, sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch},
};
use paddock_api::{
    AutoWarmStatus, PoolKey,
    names::label,
    policy::{PolicyInForce, evaluate},
};
use paddock_core::{
    demand::floor,
    forecast::{Forecast, Goal, Learning, TICK, seconds},
};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Clock, Error, Live, write};
use serde_json::json;
use tokio::time::sleep;
use tracing::warn;

use crate::state::{Cache, Change, Pool, PoolController};

const KEY: &str = "forecast";
const BETWEEN_SWEEPS: Duration = Duration::from_hours(6);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// The pods of a large pool are gone through no more often than this.
const REST: Duration = Duration::from_millis(500);

pub struct AutoWarm {
    pub cache: Arc<Cache>,
    pub maps: Api<ConfigMap>,
    pub owner: Option<OwnerReference>,
    pub policy: Live<PolicyInForce>,
    pub ramp_window: Duration,
    pub clock: Clock,
}

/// The name does not depend on the UID, so a pool that is deleted and created again keeps what it has learnt.
fn name(pool: &PoolKey) -> String {
    format!("paddock-forecast-{}", fingerprint(&[&pool.namespace, &pool.name], 20))
}

impl PoolController for AutoWarm {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        let learns = |key| cache.pool(key).is_some_and(|pool| pool.spec.auto_warm.is_some());
        match change {
            Change::PoolSpec(pool) | Change::PoolStatus(pool) | Change::Pod(pool, _) if learns(pool) => {
                vec![pool.clone()]
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let known = pool.leader_state().learning.take();
        let Some(wanted) = pool.spec.auto_warm.filter(|_| !pool.is_deleting()) else {
            pool.leader_state().auto_warm = None;
            return None;
        };
        let mut learning = match known {
            Some(learning) => learning,
            None => match self.load(&pool.key()).await {
                Ok(forecast) => Box::new(Learning::new(forecast, self.clock.now())),
                Err(error) => {
                    warn!("what autoWarm has learnt cannot be read: {}", Error::from(error));
                    return Some(AFTER_FAILURE);
                }
            },
        };
        let (now, cap) = (self.clock.now(), evaluate(pool, &self.policy.load()).cap(pool));
        let goal = Goal::new(wanted.percent(), floor(&pool.spec, now).0, wanted.max.unwrap_or(cap).min(cap));
        let pods = [self.cache.pods_of(pool), pool.state.deleted_pods.lock().at(now)].concat();
        let look_again_at = learning.observe(&pods, self.ramp_window, now);
        let status = learning.forecast.status(&goal, seconds(now));
        if learning.is_worth_saving(status.count, now) {
            let outcome = self.save(&pool.key(), &learning.forecast).await;
            learning.note_save(status.count, outcome.is_ok(), now);
        }
        self.publish(pool, status);
        pool.leader_state().learning = Some(learning);
        sleep(REST).await;
        look_again_at.map(|at| self.clock.until(at)).into_iter().chain([Duration::from_secs_f64(TICK)]).min()
    }
}

impl AutoWarm {
    /// The expected rate changes all the time, and is not worth a write of its own.
    fn publish(&self, pool: &Pool, status: AutoWarmStatus) {
        let essence = |it: AutoWarmStatus| AutoWarmStatus { expected_jobs_per_hour: 0, start_seconds: None, ..it };
        let mut state = pool.leader_state();
        if state.auto_warm.map(essence) != Some(essence(status)) {
            state.auto_warm = Some(status);
            drop(state);
            self.cache.bus.publish(Change::Demand(pool.key()));
        }
    }

    async fn load(&self, pool: &PoolKey) -> kube::Result<Forecast> {
        let json = self.maps.get_opt(&name(pool)).await?.and_then(|map| map.data?.remove(KEY));
        let read =
            |json: String| serde_json::from_str(&json).inspect_err(|it| warn!("autoWarm starts afresh: {it}")).ok();
        Ok(json.and_then(read).unwrap_or_default())
    }

    async fn save(&self, pool: &PoolKey, forecast: &Forecast) -> kube::Result<()> {
        let metadata = ObjectMeta {
            name: Some(name(pool)),
            labels: Some([(label::FORECAST.into(), "true".into())].into()),
            owner_references: self.owner.clone().map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let data = Some([(KEY.into(), json!(forecast).to_string()), ("pool".into(), pool.to_string())].into());
        let map = Patch::Apply(ConfigMap { metadata, data, ..ConfigMap::default() });
        let written = self.maps.patch(&name(pool), &write::as_paddock().force(), &map).await;
        written.map(drop).inspect_err(|error| warn!("what autoWarm has learnt cannot be saved: {error}"))
    }

    /// Deletes the forecasts that no pool uses. It runs for as long as this replica leads.
    pub async fn collect_garbage(&self) {
        loop {
            let listed = self.maps.list_metadata(&ListParams::default().labels(label::FORECAST)).await;
            let used: HashSet<_> =
                self.cache.keys_where(|pool| pool.spec.auto_warm.is_some()).iter().map(name).collect();
            for map in listed.into_iter().flatten().filter(|map| !used.contains(&map.name_any())) {
                write::delete(&self.maps, &map.metadata).await.unwrap_or_default();
            }
            sleep(BETWEEN_SWEEPS).await;
        }
    }
}
