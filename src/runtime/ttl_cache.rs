//! A bounded cache whose entries expire by the injected clock.

use std::hash::Hash;

use paddock_api::Time;
use quick_cache::sync::Cache;

use crate::clock::Clock;

const MAX_ENTRIES: usize = 1024;

pub struct TtlCache<K, V> {
    entries: Cache<K, (V, Time)>,
    clock: Clock,
}

impl<K: Clone + Eq + Hash, V: Clone> TtlCache<K, V> {
    pub fn new(clock: &Clock) -> Self {
        let options = quick_cache::OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(1)
            .weight_capacity(MAX_ENTRIES as u64)
            .build();
        let options = options.expect("both capacities are set");
        Self {
            entries: Cache::with_options(options, quick_cache::UnitWeighter, Default::default(), Default::default()),
            clock: clock.clone(),
        }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.entries.get(key).filter(|(_, until)| *until > self.clock.now()).map(|(value, _)| value)
    }

    pub fn insert(&self, key: K, value: V, until: Time) {
        self.drop_expired();
        self.entries.insert(key, (value, until));
    }

    /// Concurrent callers for one key share one `fetch`, and do not block callers for other keys.
    pub async fn get_or_fetch<E>(&self, key: &K, fetch: impl Future<Output = Result<(V, Time), E>>) -> Result<V, E> {
        self.drop_expired();
        self.entries.get_or_insert_async(key, fetch).await.map(|(value, _)| value)
    }

    pub fn remove_if(&self, key: &K, test: impl FnOnce(&V) -> bool) {
        self.entries.remove_if(key, |(value, _)| test(value));
    }

    fn drop_expired(&self) {
        let now = self.clock.now();
        self.entries.retain(|_, (_, until)| *until > now);
    }
}
