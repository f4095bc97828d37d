//! Decides on which cluster each scenario runs, and when.
//!
//! Scenarios that can share a cluster all run on the first. The others mostly wait for restarts, so they
//! run at the same time on the clusters that `SPARE_TESTBEDS` names, and on the first once that is free.

use std::{
    sync::{Condvar, LazyLock, Mutex},
    time::{Duration, Instant},
};

/// Two cores can carry this many scenarios. With more, each takes longer and fewer finish in a minute.
const SIDE_BY_SIDE: usize = 6;
/// Every scenario has a thread from the start, and all have asked for a cluster by this time.
const START_OF_THREADS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    /// The scenario disturbs the controller or changes the policy.
    Alone,
    /// The scenario is alone, and makes so many pods that it counts as several.
    Heavy,
}

impl Sharing {
    fn places(self) -> usize {
        if self == Self::Heavy { SIDE_BY_SIDE - 1 } else { 1 }
    }
}

struct Cluster {
    testbed: String,
    running: Vec<Sharing>,
}

struct Clusters {
    all: Vec<Cluster>,
    waiting_to_share: usize,
}

static CLUSTERS: LazyLock<Mutex<Clusters>> = LazyLock::new(|| {
    let spares = std::env::var("SPARE_TESTBEDS").unwrap_or_default();
    let names =
        [testbed::TESTBED.with_borrow(String::clone)].into_iter().chain(spares.split_whitespace().map(Into::into));
    let all = names.map(|testbed| Cluster { testbed, running: Vec::new() }).collect();
    Mutex::new(Clusters { all, waiting_to_share: 0 })
});
static FREED: Condvar = Condvar::new();
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

impl Clusters {
    fn free_for(&self, sharing: Sharing) -> Option<usize> {
        let first = &self.all[0].running;
        let running: usize = self.all.iter().flat_map(|cluster| &cluster.running).map(|it| it.places()).sum();
        let has_heavy = self.all.iter().any(|cluster| cluster.running.contains(&Sharing::Heavy));
        match sharing {
            Sharing::Shared => (running < SIDE_BY_SIDE && first.iter().all(|it| *it == Sharing::Shared)).then_some(0),
            Sharing::Heavy | Sharing::Alone
                if (has_heavy || sharing == Sharing::Heavy) && running + sharing.places() > SIDE_BY_SIDE =>
            {
                None
            }
            Sharing::Alone | Sharing::Heavy => (0..self.all.len())
                .rfind(|index| self.all[*index].running.is_empty() && (*index > 0 || self.waiting_to_share == 0)),
        }
    }
}

/// A place on the cluster with this index.
pub struct Reservation(usize);

/// Waits for a place, and points the calling thread at its cluster.
pub fn reserve(sharing: Sharing) -> Reservation {
    if sharing != Sharing::Shared {
        std::thread::sleep(START_OF_THREADS.saturating_sub(START.elapsed()));
    }
    let shares = usize::from(sharing == Sharing::Shared);
    let mut clusters = CLUSTERS.lock().unwrap();
    clusters.waiting_to_share += shares;
    clusters = FREED.wait_while(clusters, |clusters| clusters.free_for(sharing).is_none()).unwrap();
    let index = clusters.free_for(sharing).unwrap();
    clusters.waiting_to_share -= shares;
    clusters.all[index].running.push(sharing);
    testbed::TESTBED.set(clusters.all[index].testbed.clone());
    Reservation(index)
}

impl Drop for Reservation {
    fn drop(&mut self) {
        CLUSTERS.lock().unwrap().all[self.0].running.pop();
        FREED.notify_all();
    }
}
