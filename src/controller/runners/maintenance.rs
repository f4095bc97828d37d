//! The controllers that maintain each pool's credential, and listen for the jobs that a provider assigns.

use std::{sync::Arc, time::Duration};

use paddock_api::{PoolKey, RunnerPool};
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{Clock, Subscription};

use crate::state::{Cache, Change, Pool, PoolController};

/// Tests each pool's credential, and keeps its registration token fresh.
pub struct Maintenance {
    pub providers: Providers,
    pub clock: Clock,
}

impl PoolController for Maintenance {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolSpec(pool) => vec![pool.clone()],
            Change::Secret { namespace, name } => {
                cache.keys_where(|pool| self.providers.reads_secret(pool, namespace, name))
            }
            Change::AllSecrets | Change::Policy | Change::Network | Change::SharedRateLimits => cache.all_keys(),
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let admitted = self.providers.admit(&pool.object, Purpose::Serve).ok()?;
        Some(self.clock.until(admitted.maintain(&pool.provider_state()).await))
    }
}

/// Listens for each pool's jobs. One reconcile lasts until the pool, its credential or the policy changes, or the provider fails.
pub struct Listening {
    pub providers: Providers,
    pub cache: Arc<Cache>,
    pub clock: Clock,
}

impl PoolController for Listening {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        concerned_by_listener_inputs(change, cache, &self.providers)
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let (pool, stop) = listener_inputs_changed(pool, &self.cache, &self.providers)?;
        let admitted = self.providers.admit(&pool.object, Purpose::Serve).ok()?;
        Some(self.clock.until(admitted.listen(&pool.provider_state(), stop).await?))
    }
}

pub fn concerned_by_listener_inputs(change: &Change, cache: &Cache, providers: &Providers) -> Vec<PoolKey> {
    match change {
        Change::PoolSpec(pool) => vec![pool.clone()],
        Change::Secret { namespace, name } => cache.keys_where(|pool| providers.reads_secret(pool, namespace, name)),
        Change::Policy => cache.all_keys(),
        _ => Vec::new(),
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Changed {
    Credential,
    PoolOrPolicy,
}

/// Returns the pool as it is now, and a future that resolves when anything that listening for its jobs depends on changes.
pub fn listener_inputs_changed<'a>(
    pool: &Pool,
    cache: &'a Cache,
    providers: &'a Providers,
) -> Option<(Pool, impl Future<Output = ()> + Send + use<'a>)> {
    let changed = subscribe(pool.object.clone(), cache, providers.clone());
    // The pool is read again, since a change from before the subscription would go unnoticed.
    let pool = cache.pool(&pool.key())?;
    let (key, inputs) = (pool.key(), providers.listener_inputs(&pool));
    let is_current = move || cache.pool(&key).is_some_and(|now| providers.listener_inputs(&now) == inputs);
    Some((pool, async move { while !changed.next().await.contains(&Changed::Credential) && is_current() {} }))
}

fn subscribe(pool: Arc<RunnerPool>, cache: &Cache, providers: Providers) -> Subscription<Changed> {
    let key = pool.key();
    cache.bus.subscribe(move |change| match change {
        Change::Secret { namespace, name } if providers.reads_secret(&pool, namespace, name) => {
            vec![Changed::Credential]
        }
        Change::PoolSpec(changed) if *changed == key => vec![Changed::PoolOrPolicy],
        Change::Policy => vec![Changed::PoolOrPolicy],
        _ => Vec::new(),
    })
}
