//! What each pool wants of its quotas, and what it has been given.
//!
//! A pool creates a pod only with a permit. Permits are handed out under the lock that an allocation holds, and count
//! as pods until the new pods are in the cache. So no two pools can take the same room.

use std::{collections::HashMap, sync::Arc};

use paddock_api::{Amounts, RunnerPool, Time};
use paddock_core::fleet::{claim::Want, report::Share};
use parking_lot::Mutex;

use crate::state::{Cache, Change};

pub struct Shares {
    pub(super) cache: Arc<Cache>,
    /// An entry for each pool that a quota covers, by UID.
    pub(super) pools: Mutex<HashMap<String, Entry>>,
}

#[derive(Default)]
pub(super) struct Entry {
    pub want: Option<Want>,
    /// The size of the pod that a waiting job needs to have made for it.
    pub job_pod: Amounts,
    pub share: Option<Share>,
    /// How many pods the pool may create, and their size.
    pub permits: u32,
    pub pod: Amounts,
    pub creating: u32,
    /// This outlasts the job's pod.
    pub last_job_at: Option<Time>,
}

pub struct Permit<'a> {
    shares: &'a Shares,
    pool: &'a str,
    pub pods: u32,
}

impl Shares {
    pub fn new(cache: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self { cache, pools: Mutex::default() })
    }

    /// A namespace's only pool has nobody to share a ResourceQuota with.
    fn covers(&self, pool: &RunnerPool) -> bool {
        let (namespace, fleet) = (pool.key().namespace, &self.cache.fleet);
        let is_alone = || self.cache.keys_where(|other| other.metadata.namespace == pool.metadata.namespace).len() < 2;
        fleet.has_runner_quota(&namespace) || !fleet.resource_quotas_of(&namespace).is_empty() && !is_alone()
    }

    /// Until its first allocation, a pool keeps the pods that it has and gets no permit.
    pub fn of(&self, pool: &RunnerPool) -> Option<Share> {
        let first = || {
            let status = pool.stored_status().share.clone().unwrap_or_default();
            Share { cap: u32::MAX, capacity: status.pods, status, never_fits: false }
        };
        self.covers(pool)
            .then(|| self.pools.lock().entry(pool.id().into()).or_default().share.clone().unwrap_or_else(first))
    }

    pub fn ask(&self, pool: &RunnerPool, want: &Want) {
        let is_news = self.pools.lock().get_mut(pool.id()).is_some_and(|entry| {
            if want.for_jobs == 0 {
                entry.job_pod = Amounts::default();
            }
            entry.want.replace(want.clone()).as_ref() != Some(want)
        });
        if is_news {
            self.cache.bus.publish(Change::Claims);
        }
    }

    /// Permits up to `wanted` pods. `size` is that of a pod which is not of the pool's template.
    pub fn permit<'a>(&'a self, pool: &'a RunnerPool, wanted: u32, size: Option<Amounts>) -> Permit<'a> {
        let (is_covered, mut pools) = (wanted > 0 && self.covers(pool), self.pools.lock());
        let entry = is_covered.then(|| pools.entry(pool.id().into()).or_default());
        let Some(entry) = entry else { return Permit { shares: self, pool: "", pods: wanted } };
        let too_large = size.filter(|size| !entry.pod.covers(size));
        let pods = if too_large.is_some() { 0 } else { wanted.min(entry.permits) };
        too_large.into_iter().for_each(|size| entry.job_pod.raise_to(&size));
        (entry.permits, entry.creating) = (entry.permits - pods, entry.creating + pods);
        Permit { shares: self, pool: pool.id(), pods }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let entry =
            self.shares.pools.lock().get_mut(self.pool).map(|it| it.creating = it.creating.saturating_sub(self.pods));
        if entry.is_some() && self.pods > 0 {
            self.shares.cache.bus.publish(Change::Claims);
        }
    }
}
