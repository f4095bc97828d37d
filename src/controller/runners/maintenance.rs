//! The controllers that maintain each pool's credential, and listen for the jobs that a provider assigns.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use paddock_api::PoolKey;
use paddock_providers::{Providers, Purpose};
use paddock_runtime::Clock;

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

/// Listens for each pool's jobs. One reconcile lasts until the pool or the policy changes, or the provider fails.
pub struct Listening {
    pub providers: Providers,
    pub cache: Arc<Cache>,
    pub clock: Clock,
}

impl PoolController for Listening {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        match change {
            Change::PoolSpec(pool) => vec![pool.clone()],
            Change::Policy => cache.all_keys(),
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let key = pool.key();
        let changed = self.cache.bus.subscribe_if(move |change| match change {
            Change::PoolSpec(pool) => *pool == key,
            other => matches!(other, Change::Policy),
        });
        // The pool is read again, since a change from before the subscription would not end this reconcile.
        let pool = self.cache.pool(&pool.key())?;
        let admitted = self.providers.admit(&pool.object, Purpose::Serve).ok()?;
        let retry_at = admitted.listen(&pool.provider_state(), changed.next().map(drop)).await?;
        Some(self.clock.until(retry_at))
    }
}
