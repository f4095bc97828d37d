//! Limits the connections that a server accepts, so that one caller cannot use them all.

use std::{
    collections::{HashMap, VecDeque},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    rate_limiter::RateLimiter,
    shares::{Place, Shares},
};

const MAX_CONNECTIONS: usize = 1024;
/// Each of these may hold a body of 1 MiB.
const MAX_BEHIND_A_PROXY: usize = 200;
/// How long, and how many of, an address's callers are remembered.
const REMEMBERED_FOR: Duration = Duration::from_hours(1);
const REMEMBERED_CALLERS: usize = 16;
const REMEMBERED_ADDRESSES: usize = 4096;

/// A response with this extension went to the authenticated caller with this id.
#[derive(Clone)]
pub struct Caller(pub String);

pub struct ConnectionLimiter {
    open: Arc<Shares<IpAddr>>,
    bad_requests: RateLimiter<IpAddr>,
    addresses: Mutex<HashMap<IpAddr, Callers>>,
    is_behind_a_proxy: bool,
}

struct Callers {
    /// The latest is last.
    ids: VecDeque<String>,
    /// Whether two callers have had the address at one time, as they do behind NAT or a mesh's proxy.
    is_shared: bool,
    seen_at: Instant,
}

/// A permit counts as one open connection until it is dropped.
pub struct Permit {
    limiter: Arc<ConnectionLimiter>,
    address: IpAddr,
    _place: Place<IpAddr>,
}

impl ConnectionLimiter {
    pub fn new(is_behind_a_proxy: bool) -> Arc<Self> {
        Arc::new(Self {
            open: Shares::new(if is_behind_a_proxy { MAX_BEHIND_A_PROXY } else { MAX_CONNECTIONS }),
            bad_requests: RateLimiter::new(100, Duration::from_millis(100)),
            addresses: Mutex::default(),
            is_behind_a_proxy,
        })
    }

    pub fn admit(self: &Arc<Self>, address: IpAddr) -> Option<Permit> {
        let place =
            self.open.try_take(&address).filter(|_| self.is_shared(address) || self.bad_requests.allows(&address))?;
        Some(Permit { limiter: self.clone(), address, _place: place })
    }

    /// Such an address is not slowed for bad requests, because one caller's would block all the others.
    fn is_shared(&self, address: IpAddr) -> bool {
        self.is_behind_a_proxy
            || self
                .addresses
                .lock()
                .get(&address)
                .is_some_and(|it| it.is_shared && it.seen_at.elapsed() < REMEMBERED_FOR)
    }
}

impl Permit {
    pub fn note_bad_request(&self) {
        if !self.limiter.is_shared(self.address) {
            self.limiter.bad_requests.charge(&self.address);
        }
    }

    /// A pod's address passes to another when the pod ends, so only a caller that comes back shows a shared one.
    pub fn note_caller(&self, Caller(id): Caller) {
        let mut addresses = self.limiter.addresses.lock();
        if addresses.len() >= REMEMBERED_ADDRESSES {
            addresses.retain(|_, callers| callers.is_shared && callers.seen_at.elapsed() < REMEMBERED_FOR);
        }
        let new = || Callers { ids: VecDeque::new(), is_shared: false, seen_at: Instant::now() };
        let callers = addresses.entry(self.address).or_insert_with(new);
        if callers.ids.back() != Some(&id) {
            callers.is_shared |= callers.ids.contains(&id);
            callers.ids.drain(..callers.ids.len().saturating_sub(REMEMBERED_CALLERS));
            callers.ids.push_back(id);
        }
        callers.seen_at = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        IpAddr::from([127, 0, 0, last])
    }

    #[tokio::test(start_paused = true)]
    async fn an_address_that_two_living_callers_share_is_not_slowed() {
        for (callers, expected) in [("aab", 100), ("aba", 500)] {
            let limiter = ConnectionLimiter::new(false);
            callers.chars().for_each(|id| limiter.admit(address(1)).unwrap().note_caller(Caller(id.into())));
            let taken = std::iter::from_fn(|| limiter.admit(address(1)).map(|it| it.note_bad_request()));
            assert_eq!(taken.take(500).count(), expected, "{callers}");
        }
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
            let parallel: Vec<_> = std::iter::from_fn(|| limiter.admit(address(1))).take(64).collect();
            parallel.iter().for_each(Permit::note_bad_request);
            taken += parallel.len();
            tokio::time::advance(Duration::from_millis(100)).await;
        }
        assert!((700..=764).contains(&taken), "{taken} in a minute");
    }
}
