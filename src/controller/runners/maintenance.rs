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
        match change {
            Change::PoolSpec(pool) => vec![pool.clone()],
            Change::Secret { namespace, name } => {
                cache.keys_where(|pool| self.providers.reads_secret(pool, namespace, name))
            }
            Change::Policy => cache.all_keys(),
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let changed = self.subscribe(pool.object.clone());
        // The pool is read again, since a change from before the subscription would not end this reconcile.
        let pool = self.cache.pool(&pool.key())?;
        let admitted = self.providers.admit(&pool.object, Purpose::Serve).ok()?;
        let inputs = self.providers.listener_inputs(&pool);
        let is_current =
            || self.cache.pool(&pool.key()).is_some_and(|now| self.providers.listener_inputs(&now) == inputs);
        let stop = async { while !changed.next().await.contains(&Changed::Credential) && is_current() {} };
        Some(self.clock.until(admitted.listen(&pool.provider_state(), stop).await?))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Changed {
    Credential,
    PoolOrPolicy,
}

impl Listening {
    fn subscribe(&self, pool: Arc<RunnerPool>) -> Subscription<Changed> {
        let (providers, key) = (self.providers.clone(), pool.key());
        self.cache.bus.subscribe(move |change| match change {
            Change::Secret { namespace, name } if providers.reads_secret(&pool, namespace, name) => {
                vec![Changed::Credential]
            }
            Change::PoolSpec(changed) if *changed == key => vec![Changed::PoolOrPolicy],
            Change::Policy => vec![Changed::PoolOrPolicy],
            _ => Vec::new(),
        })
    }
}
