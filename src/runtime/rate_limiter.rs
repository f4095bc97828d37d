//! A rate limit for each key. Checking and charging are separate, because a cost may be known only afterwards.

use std::{
    collections::HashMap,
    hash::Hash,
    num::NonZeroU32,
    time::{Duration, Instant},
};

use governor::{Quota, middleware::StateInformationMiddleware, state::keyed::HashMapStateStore};
use parking_lot::Mutex;

pub struct RateLimiter<K: Clone + Eq + Hash> {
    limiter: governor::RateLimiter<K, HashMapStateStore<K>, TokioClock, StateInformationMiddleware>,
    period: Duration,
    blocked_until: Mutex<HashMap<K, Instant>>,
}

struct TokioClock;

impl governor::clock::Clock for TokioClock {
    type Instant = Instant;

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }
}

impl<K: Clone + Eq + Hash> RateLimiter<K> {
    /// Allows each key `burst` charges at once, and then one in each `period`.
    pub fn new(burst: u32, period: Duration) -> Self {
        let quota =
            Quota::with_period(period).zip(NonZeroU32::new(burst)).map(|(quota, burst)| quota.allow_burst(burst));
        let limiter = governor::RateLimiter::hashmap_with_clock(quota.expect("neither limit is zero"), TokioClock);
        Self { limiter: limiter.with_middleware(), period, blocked_until: Mutex::default() }
    }

    pub fn allows(&self, key: &K) -> bool {
        self.blocked_until.lock().get(key).is_none_or(|until| *until <= tokio::time::Instant::now().into_std())
    }

    pub fn charge(&self, key: &K) {
        self.limiter.retain_recent();
        if !self.limiter.check_key(key).is_ok_and(|state| state.remaining_burst_capacity() > 0) {
            let now = tokio::time::Instant::now().into_std();
            let mut blocked_until = self.blocked_until.lock();
            blocked_until.retain(|_, until| *until > now);
            blocked_until.insert(key.clone(), now + self.period);
        }
    }
}
