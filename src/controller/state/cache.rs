//! The pools and their objects, as the watches last showed them. Every replica keeps this, so any can lead at once.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use paddock_api::{PoolKey, RunnerPool, RunnerPoolStatus};
use paddock_core::{nodes::Nodes, pod::RunnerPod, pool::deployment::PoolDeployment};
use paddock_runtime::{Bus, Index, trimmed, version_of};
use parking_lot::{RwLock, RwLockUpgradableReadGuard};

use super::{
    change::Change,
    fleet_cache::FleetCache,
    pool_state::{LeaderState, Pool, PoolState},
};

pub struct Cache {
    pub bus: Bus<Change>,
    pools: RwLock<HashMap<PoolKey, Pool>>,
    pub pods: Arc<Index<Pod, RunnerPod>>,
    pub deployments: Arc<Index<Deployment, PoolDeployment>>,
    pub(super) nodes: RwLock<Arc<Nodes>>,
    pub fleet: FleetCache,
}

impl Cache {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            bus: Bus::default(),
            pools: RwLock::default(),
            pods: Index::new(|pod: &Pod| Some((PoolKey::labelled_on(&pod.metadata)?, RunnerPod::of(pod)))),
            deployments: Index::new(|it: &Deployment| {
                Some((PoolKey::labelled_on(&it.metadata)?, PoolDeployment::of(it)))
            }),
            nodes: RwLock::default(),
            fleet: FleetCache::new(),
        })
    }

    pub fn pool(&self, key: &PoolKey) -> Option<Pool> {
        self.pools.read().get(key).cloned()
    }

    pub fn nodes(&self) -> Arc<Nodes> {
        self.nodes.read().clone()
    }

    pub fn pools(&self) -> Vec<Pool> {
        self.pools.read().values().cloned().collect()
    }

    pub fn objects(&self) -> Vec<Arc<RunnerPool>> {
        self.pools.read().values().map(|pool| pool.object.clone()).collect()
    }

    pub fn keys_where(&self, test: impl Fn(&RunnerPool) -> bool) -> Vec<PoolKey> {
        self.pools.read().iter().filter(|(_, pool)| test(pool)).map(|(key, _)| key.clone()).collect()
    }

    pub fn all_keys(&self) -> Vec<PoolKey> {
        self.keys_where(|_| true)
    }

    /// Returns the pool's Deployment of that name. It can have a second one, for its placeholders.
    pub fn deployment(&self, pool: &RunnerPool, name: &str) -> Option<Arc<PoolDeployment>> {
        let is_it = |it: &Arc<PoolDeployment>| it.metadata.name.as_deref() == Some(name) && pool.controls(&it.metadata);
        self.deployments.of(&pool.key()).into_iter().find(is_it)
    }

    /// Returns the pods that belong to the pool, leaving out those that only have its label.
    pub fn pods_of(&self, pool: &RunnerPool) -> Vec<Arc<RunnerPod>> {
        let mut pods = self.pods.of(&pool.key());
        pods.retain(|pod| pod.belongs_to(pool));
        pods
    }

    /// Stores a pool from a list, whose version may be lower than the cached one if etcd was restored.
    pub fn put_pool(&self, pool: RunnerPool) {
        self.put_pool_if(pool, |_, _| true);
    }

    /// Stores a pool from a watch event, unless the response to a write has brought that version or a later one.
    pub fn update_pool(&self, pool: RunnerPool) {
        self.put_pool_if(pool, |pool, cached| cached.is_none_or(|it| it.id() != pool.id() || is_newer(pool, it)));
    }

    /// Stores the response to a write, so that the next write is not refused as stale. It brings no deleted pool back.
    pub fn refresh_pool(&self, pool: RunnerPool) {
        self.put_pool_if(pool, |pool, cached| cached.is_some_and(|it| it.id() == pool.id() && is_newer(pool, it)));
    }

    /// Every reader gets the pool as it runs, which is merged with its class.
    fn put_pool_if(&self, pool: RunnerPool, replaces: fn(&RunnerPool, Option<&RunnerPool>) -> bool) {
        let (key, pools) = (pool.key(), self.pools.upgradable_read());
        let before = pools.get(&key);
        if !replaces(&pool, before.map(|it| &*it.object)) {
            return;
        }
        let mut pool = pool.resolved();
        trimmed::drop_unused_metadata(&mut pool.metadata);
        pool.metadata.managed_fields = None;
        // Equal templates are kept once.
        if let Some(template) = &pool.spec.template {
            let mut known = before.into_iter().chain(pools.values()).filter_map(|it| it.spec.template.as_ref());
            pool.spec.template = Some(known.find(|it| *it == template).unwrap_or(template).clone());
        }
        let only_status = before.is_some_and(|before| provider_inputs(before) == provider_inputs(&pool));
        // A new pool of the same name gets none of its predecessor's state.
        let state = before.filter(|it| it.id() == pool.id()).map(|it| it.state.clone());
        let state = state.unwrap_or_else(|| Arc::new(PoolState::new(key.clone(), &self.bus)));
        let pool = Pool { object: Arc::new(pool), state };
        let _replaced = RwLockUpgradableReadGuard::upgrade(pools).insert(key.clone(), pool);
        self.bus.publish(if only_status { Change::PoolStatus(key) } else { Change::PoolSpec(key) });
    }

    pub fn remove_pool(&self, pool: &RunnerPool) {
        let _removed = self.pools.write().remove(&pool.key());
        self.bus.publish(Change::PoolSpec(pool.key()));
    }

    pub fn reset_leader_state(&self) {
        for pool in self.pools() {
            *pool.leader_state() = LeaderState::new(pool.key(), self.bus.clone());
            pool.state.metrics.lock().drop_gauges();
        }
    }
}

fn is_newer(pool: &RunnerPool, cached: &RunnerPool) -> bool {
    version_of(pool).is_none_or(|version| Some(version) > version_of(cached))
}

fn provider_inputs(pool: &RunnerPool) -> impl PartialEq {
    let RunnerPoolStatus { runner_version, registrations, scale_set_labels, .. } = pool.stored_status();
    let status = (runner_version, registrations, scale_set_labels, pool.pinned_server(), pool.scale_set_id());
    (pool.id(), pool.metadata.generation, pool.class_in_use(), pool.has_finalizer(), status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn neither_a_late_event_nor_a_late_response_takes_a_pool_back() {
        let (cache, pool) = (Cache::new(), pool_from_yaml("organization: acme"));
        let version_after = |store: fn(&Cache, RunnerPool), version: &str| {
            let mut pool = pool.clone();
            pool.metadata.resource_version = Some(version.into());
            store(&cache, pool.clone());
            cache.pool(&pool.key()).and_then(|it| it.metadata.resource_version.clone()).unwrap_or_default()
        };
        assert_eq!(version_after(Cache::refresh_pool, "1"), "", "a response adds no pool");
        assert_eq!(version_after(Cache::update_pool, "8"), "8");
        assert_eq!(version_after(Cache::refresh_pool, "10"), "10");
        assert_eq!(version_after(Cache::update_pool, "9"), "10");
        assert_eq!(version_after(Cache::refresh_pool, "9"), "10");
        assert_eq!(version_after(Cache::put_pool, "2"), "2", "a list is believed");
    }

    #[test]
    fn only_equal_templates_are_shared() {
        let cache = Cache::new();
        let [a, other, b, none] = [("a", "x"), ("other", "y"), ("b", "x"), ("a", "")].map(|(name, node)| {
            let template = if node.is_empty() { "null".into() } else { format!("{{spec: {{nodeName: {node}}}}}") };
            let mut pool = pool_from_yaml(&format!("{{organization: acme, template: {template}}}"));
            (pool.metadata.name, pool.metadata.uid) = (Some(name.into()), Some(name.into()));
            cache.put_pool(pool.clone());
            let stored = cache.pool(&pool.key()).unwrap().object;
            assert_eq!(stored.spec.template, pool.spec.template);
            stored.spec.template.as_ref().and_then(|it| it.get()).map(std::ptr::from_ref)
        });
        assert!(a == b && a != other && none.is_none());
    }

    #[test]
    fn a_pools_state_goes_with_it_and_a_successor_gets_none_of_it() {
        let (cache, mut pool) = (Cache::new(), pool_from_yaml("organization: acme"));
        cache.put_pool(pool.clone());
        let state = Arc::downgrade(&cache.pool(&pool.key()).unwrap().state);
        cache.put_pool(pool.clone());
        assert!(state.upgrade().is_some());
        pool.metadata.uid = Some("later".into());
        cache.put_pool(pool.clone());
        assert!(state.upgrade().is_none() && cache.pools().len() == 1);
        let state = Arc::downgrade(&cache.pool(&pool.key()).unwrap().state);
        cache.remove_pool(&pool);
        assert!(state.upgrade().is_none() && cache.pools().is_empty());
    }
}
