//! Limits that many tenants draw on, and that none can use up.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A tenant may have this many times what is still free. One alone gets four fifths of a limit, and however many
/// are greedy, they leave some for a newcomer.
const TIMES_WHAT_IS_FREE: usize = 4;

/// Whether a tenant that has `own` of a limit may take one more, when `free` is left.
pub fn is_within_share(own: usize, free: usize) -> bool {
    own < free.saturating_mul(TIMES_WHAT_IS_FREE)
}

/// Places that are refused to a tenant who has its share already.
pub struct Shares<K> {
    limit: usize,
    taken: Mutex<HashMap<K, usize>>,
}

/// One place, until it is dropped.
pub struct Place<K: Eq + Hash>(Arc<Shares<K>>, K);

impl<K: Clone + Eq + Hash> Shares<K> {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, taken: Mutex::default() })
    }

    pub fn try_take(self: &Arc<Self>, tenant: &K) -> Option<Place<K>> {
        let mut taken = self.taken.lock();
        let free = self.limit.saturating_sub(taken.values().sum());
        is_within_share(taken.get(tenant).copied().unwrap_or(0), free).then(|| {
            *taken.entry(tenant.clone()).or_default() += 1;
            Place(self.clone(), tenant.clone())
        })
    }
}

impl<K: Eq + Hash> Drop for Place<K> {
    fn drop(&mut self) {
        let mut taken = self.0.taken.lock();
        taken.get_mut(&self.1).into_iter().for_each(|count| *count -= 1);
        taken.retain(|_, count| *count > 0);
    }
}

/// A semaphore at which no tenant can hold, or queue for, more than three quarters of the permits.
pub struct FairSemaphore {
    all: Arc<Semaphore>,
    for_each: usize,
    tenants: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl FairSemaphore {
    pub fn new(permits: usize) -> Self {
        Self { all: Arc::new(Semaphore::new(permits)), for_each: (permits * 3).div_ceil(4), tenants: Mutex::default() }
    }

    pub async fn acquire(&self, tenant: &str) -> [Option<OwnedSemaphorePermit>; 2] {
        let own = {
            let mut tenants = self.tenants.lock();
            tenants.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
            tenants.entry(tenant.into()).or_insert_with(|| Arc::new(Semaphore::new(self.for_each))).clone()
        };
        // Neither semaphore is ever closed.
        [own.acquire_owned().await.ok(), self.all.clone().acquire_owned().await.ok()]
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn greedy_tenants_leave_places_for_the_next() {
        let shares = Shares::new(1000);
        let held = [0, 1, 2, 3].map(|tenant| std::iter::from_fn(|| shares.try_take(&tenant)).collect::<Vec<_>>());
        assert_eq!(held.each_ref().map(Vec::len), [800, 160, 32, 7]);
        drop(held);
        assert!(shares.taken.lock().is_empty());
    }

    #[tokio::test]
    async fn one_tenants_queue_does_not_delay_another() {
        let semaphore = FairSemaphore::new(16);
        let held: Vec<_> = std::iter::from_fn(|| semaphore.acquire("greedy").now_or_never()).collect();
        assert!(held.len() == 12 && semaphore.acquire("other").now_or_never().is_some());
    }
}
