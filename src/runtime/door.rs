//! Decides which connections a server takes, so that one caller cannot crowd out the rest.

use std::{
    collections::HashMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const MAX_CONNECTIONS: usize = 1024;
const MAX_PER_ADDRESS: usize = 64;
/// An address may send 100 pieces of junk, and after those 10 a second.
const JUNK_COSTS: Duration = Duration::from_millis(100);
const MOST_DEBT: Duration = Duration::from_secs(10);

/// In all, where one address may have them all. Each may hold a body of 1 MiB.
const MAX_SHARED: usize = 200;

#[derive(Clone)]
pub struct Door {
    guests: Arc<Mutex<HashMap<IpAddr, Guest>>>,
    most: usize,
    most_each: usize,
}

impl Default for Door {
    fn default() -> Self {
        Self { guests: Arc::default(), most: MAX_CONNECTIONS, most_each: MAX_PER_ADDRESS }
    }
}

struct Guest {
    connections: usize,
    /// When its junk is forgotten. That also bounds the table: an entry costs its address a connection.
    forgiven_at: Instant,
}

pub struct Seat(Door, IpAddr);

impl Door {
    pub fn shared() -> Self {
        Self { most: MAX_SHARED, most_each: MAX_SHARED, ..Self::default() }
    }

    pub fn admit(&self, address: IpAddr, now: Instant) -> Option<Seat> {
        let mut guests = self.guests.lock();
        let unwelcome = |guest: &Guest| guest.connections >= self.most_each || guest.forgiven_at >= now + MOST_DEBT;
        if guests.get(&address).is_some_and(unwelcome) {
            return None;
        }
        guests.retain(|_, guest| guest.connections > 0 || guest.forgiven_at > now);
        if guests.values().map(|guest| guest.connections).sum::<usize>() >= self.most {
            return None;
        }
        guests.entry(address).or_insert(Guest { connections: 0, forgiven_at: now }).connections += 1;
        Some(Seat(self.clone(), address))
    }
}

impl Seat {
    pub fn brought_junk(&self, now: Instant) {
        let Self(Door { guests, .. }, address) = self;
        guests.lock().entry(*address).and_modify(|guest| guest.forgiven_at = guest.forgiven_at.max(now) + JUNK_COSTS);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let Self(Door { guests, .. }, address) = self;
        guests.lock().entry(*address).and_modify(|guest| guest.connections -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(last: u8) -> IpAddr {
        IpAddr::from([127, 0, 0, last])
    }

    #[test]
    fn one_address_cannot_take_every_seat() {
        let (door, now) = (Door::default(), Instant::now());
        let all_for = |last| std::iter::from_fn(|| door.admit(address(last), now)).collect::<Vec<_>>();
        let mut held = all_for(1);
        assert_eq!(held.len(), MAX_PER_ADDRESS);
        held.extend((2..=255).flat_map(all_for));
        assert_eq!(held.len(), MAX_CONNECTIONS);
        held.clear();
        assert!(door.admit(address(1), now).is_some() && door.guests.lock().len() == 1);
    }

    #[test]
    fn an_address_that_sends_junk_is_slowed_and_no_other_is() {
        let (door, now) = (Door::default(), Instant::now());
        let junk_taken =
            |at| std::iter::from_fn(|| door.admit(address(1), at).map(|seat| seat.brought_junk(at))).count();
        assert_eq!(junk_taken(now), 100);
        assert!(door.admit(address(2), now).is_some());
        assert_eq!(junk_taken(now + Duration::from_secs(1)), 10);
    }
}
