//! A rate limit for each key, by the generic cell rate algorithm.
//!
//! Whether a call costs anything is known only afterwards, so calls that ran in parallel can exceed the limit together.
//! Each is still charged, and the key waits longer. The `governor` crate would drop those charges.

use std::{collections::HashMap, hash::Hash, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

pub struct RateLimiter<K> {
    burst: u32,
    period: Duration,
    /// When each key will have its whole burst again. A key is removed after that, which bounds the map.
    full_at: Mutex<HashMap<K, Instant>>,
}

impl<K: Clone + Eq + Hash> RateLimiter<K> {
    /// Allows each key `burst` charges at once, and then one in each `period`.
    pub fn new(burst: u32, period: Duration) -> Self {
        Self { burst, period, full_at: Mutex::default() }
    }

    pub fn allows(&self, key: &K) -> bool {
        let latest = Instant::now() + self.period * self.burst;
        self.full_at.lock().get(key).is_none_or(|full_at| *full_at + self.period <= latest)
    }

    pub fn charge(&self, key: &K) {
        let (now, mut full_at) = (Instant::now(), self.full_at.lock());
        full_at.retain(|_, at| *at > now);
        *full_at.entry(key.clone()).or_insert(now) += self.period;
    }
}
