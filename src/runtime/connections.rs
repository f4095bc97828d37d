//! Limits the connections that a server accepts, so that one caller cannot use them all.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::rate_limiter::RateLimiter;

const MAX_CONNECTIONS: usize = 1024;
const MAX_PER_ADDRESS: usize = 64;
/// Behind a proxy all callers share one address, so only the total is limited. Each may hold a body of 1 MiB.
const MAX_BEHIND_A_PROXY: usize = 200;

pub struct ConnectionLimiter {
    open: Mutex<HashMap<IpAddr, usize>>,
    bad_requests: RateLimiter<IpAddr>,
    is_behind_a_proxy: bool,
}

/// A permit counts as one open connection until it is dropped.
pub struct Permit(Arc<ConnectionLimiter>, IpAddr);

impl ConnectionLimiter {
    pub fn new(is_behind_a_proxy: bool) -> Arc<Self> {
        let bad_requests = RateLimiter::new(100, Duration::from_millis(100));
        Arc::new(Self { open: Mutex::default(), bad_requests, is_behind_a_proxy })
    }

    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Permit> {
        let mut open = self.open.lock();
        let all: usize = open.values().sum();
        let has_room = match self.is_behind_a_proxy {
            true => all < MAX_BEHIND_A_PROXY,
            false => all < MAX_CONNECTIONS && open.get(&address).is_none_or(|own| *own < MAX_PER_ADDRESS),
        };
        if !has_room || !self.bad_requests.allows(&address) {
            return None;
        }
        *open.entry(address).or_default() += 1;
        Some(Permit(self.clone(), address))
    }
}

impl Permit {
    /// Behind a proxy this does nothing, because one caller's bad requests would block every caller.
    pub fn note_bad_request(&self) {
        let Self(limiter, address) = self;
        if !limiter.is_behind_a_proxy {
            limiter.bad_requests.charge(address);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Self(limiter, address) = self;
        let mut open = limiter.open.lock();
        if let Some(others @ 1..) = open.remove(address).map(|count| count - 1) {
            open.insert(*address, others);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        IpAddr::from([127, 0, 0, last])
    }

    #[test]
    fn one_address_cannot_take_every_connection() {
        let limiter = ConnectionLimiter::new(false);
        let all_for = |last| std::iter::from_fn(|| limiter.admit(address(last))).collect::<Vec<_>>();
        let mut held = all_for(1);
        assert_eq!(held.len(), MAX_PER_ADDRESS);
        held.extend((2..=255).flat_map(all_for));
        assert_eq!(held.len(), MAX_CONNECTIONS);
        held.clear();
        assert!(limiter.open.lock().is_empty() && limiter.admit(address(1)).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_that_sends_bad_requests_is_slowed_and_no_other_is() {
        let limiter = ConnectionLimiter::new(false);
        let taken = || std::iter::from_fn(|| limiter.admit(address(1)).map(|it| it.note_bad_request())).count();
        assert_eq!(taken(), 100);
        assert!(limiter.admit(address(2)).is_some());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(taken(), 10);
    }

    #[tokio::test(start_paused = true)]
    async fn bad_requests_on_parallel_connections_are_all_charged() {
        let limiter = ConnectionLimiter::new(false);
        let mut taken = 0;
        for _ in 0..600 {
            let parallel: Vec<_> = std::iter::from_fn(|| limiter.admit(address(1))).collect();
            parallel.iter().for_each(Permit::note_bad_request);
            taken += parallel.len();
            tokio::time::advance(Duration::from_millis(100)).await;
        }
        assert!((700..=700 + MAX_PER_ADDRESS).contains(&taken), "{taken} in a minute");
    }
}
