//! Runs a controller for every pool.
//!
//! kube's `Controller` would do, but it starts all pools at once, and then keeps 2 KB for each pool in each of a dozen
//! controllers. That was about a third of a new leader's heap.

use std::{
    collections::{BTreeSet, HashMap},
    panic::resume_unwind,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use paddock_api::PoolKey;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::{JoinError, JoinSet},
    time::timeout,
};
use tokio_util::time::{DelayQueue, delay_queue};
use tracing::{Instrument, info_span};

use super::{cache::Cache, change::Change, pool_state::Pool};

/// Of the pools that one change concerns, this many are reconciled at a time.
const IN_BULK_AT_ONCE: usize = 32;
/// A reconcile that lasts longer no longer counts as one of those, so that slow pools cannot stop the others.
const LONGEST_TURN: Duration = Duration::from_millis(500);

pub trait PoolController: Send + Sync + 'static {
    /// Returns the pools that need another reconcile after `change`.
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey>;

    /// Returns how long to wait for the next reconcile if nothing changes, or `None` to wait for a change.
    fn reconcile(&self, pool: &Pool) -> impl Future<Output = Option<Duration>> + Send;
}

/// Reconciles every pool at the start, and again after each change that concerns it and each requeue. A pool has one
/// reconcile at a time, and a change of one pool waits for no other.
pub async fn run_for_pools<C: PoolController>(controller: Arc<C>, cache: Arc<Cache>) {
    let subscriber = (controller.clone(), cache.clone());
    let changed = cache.bus.subscribe(move |change| {
        let pools = subscriber.0.concerned(change, &subscriber.1);
        let is_bulk = pools.len() > IN_BULK_AT_ONCE;
        pools.into_iter().map(|pool| (pool, is_bulk)).collect()
    });
    let (mut queue, turns) = (Queue::new(controller, cache), Arc::new(Semaphore::new(IN_BULK_AT_ONCE)));
    loop {
        tokio::select! {
            pools = changed.next() => for (pool, is_bulk) in pools {
                if is_bulk {
                    queue.in_bulk.insert(pool);
                } else {
                    queue.start(pool, None);
                }
            },
            Ok(turn) = turns.clone().acquire_owned(), if !queue.in_bulk.is_empty() => {
                if let Some(pool) = queue.in_bulk.pop_first() {
                    queue.start(pool, Some(turn));
                }
            }
            Some(due) = queue.timers.next() => {
                queue.states.remove(due.get_ref());
                queue.start(due.into_inner(), None);
            }
            Some(ended) = queue.running.join_next() => match ended.map_err(JoinError::try_into_panic) {
                Ok((pool, next)) => queue.finish(pool, next),
                Err(Ok(panic)) => resume_unwind(panic),
                // Only the runtime's shutdown cancels a reconcile.
                Err(Err(_)) => return,
            },
        }
    }
}

struct Queue<C> {
    controller: Arc<C>,
    cache: Arc<Cache>,
    /// A pool that only waits for a change has no state.
    states: HashMap<PoolKey, State>,
    in_bulk: BTreeSet<PoolKey>,
    timers: DelayQueue<PoolKey>,
    running: JoinSet<(PoolKey, Option<Duration>)>,
}

enum State {
    Running { has_changed: bool },
    Requeued(delay_queue::Key),
}

impl<C: PoolController> Queue<C> {
    fn new(controller: Arc<C>, cache: Arc<Cache>) -> Self {
        let in_bulk = cache.all_keys().into_iter().collect();
        Self { controller, cache, states: HashMap::new(), in_bulk, timers: DelayQueue::new(), running: JoinSet::new() }
    }

    fn start(&mut self, key: PoolKey, turn: Option<OwnedSemaphorePermit>) {
        self.in_bulk.remove(&key);
        if let Some(State::Running { has_changed }) = self.states.get_mut(&key) {
            *has_changed = true;
            return;
        }
        if let Some(State::Requeued(timer)) = self.states.remove(&key) {
            self.timers.remove(&timer);
        }
        let Some(pool) = self.cache.pool(&key) else { return };
        self.states.insert(key.clone(), State::Running { has_changed: false });
        let (controller, span) = (self.controller.clone(), info_span!("reconcile", pool = %key));
        self.running.spawn(async move {
            let mut reconcile = pin!(controller.reconcile(&pool).instrument(span));
            let within_its_turn = timeout(LONGEST_TURN, &mut reconcile).await;
            drop(turn);
            match within_its_turn {
                Ok(next) => (key, next),
                Err(_) => (key, reconcile.await),
            }
        });
    }

    fn finish(&mut self, key: PoolKey, next: Option<Duration>) {
        match (self.states.remove(&key), next) {
            (Some(State::Running { has_changed: true }), _) => self.start(key, None),
            (_, Some(delay)) => {
                // The queue's timers have a limit of two years.
                let timer = self.timers.insert(key.clone(), delay.min(Duration::from_hours(24)));
                self.states.insert(key, State::Requeued(timer));
            }
            (_, None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::time::{Instant, sleep};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    /// Notes the millisecond at which each reconcile begins.
    struct Recorder {
        zero: Instant,
        takes: Duration,
        requeue: Option<Duration>,
        starts: Mutex<Vec<(String, u128)>>,
    }

    impl PoolController for Recorder {
        fn concerned(&self, change: &Change, _: &Cache) -> Vec<PoolKey> {
            if let Change::Demand(pool) = change { vec![pool.clone()] } else { Vec::new() }
        }

        async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
            self.starts.lock().push((pool.key().name, self.zero.elapsed().as_millis()));
            sleep(self.takes).await;
            self.requeue
        }
    }

    /// Runs that many pools for 2 s, and changes the last at each of these milliseconds. Returns when that one's
    /// reconciles began, and how many began at once.
    async fn run(pools: usize, takes: u64, requeue: Option<u64>, changes: &[u64]) -> (Vec<u128>, usize) {
        let (cache, name) = (Cache::new(), |number| format!("p{number:03}"));
        for number in 1..=pools {
            let mut pool = pool_from_yaml("organization: acme");
            (pool.metadata.name, pool.metadata.uid) = (Some(name(number)), Some(name(number)));
            cache.put_pool(pool);
        }
        let (zero, takes, requeue) = (Instant::now(), Duration::from_millis(takes), requeue.map(Duration::from_millis));
        let recorder = Arc::new(Recorder { zero, takes, requeue, starts: Mutex::default() });
        let change = async {
            for at in changes {
                tokio::time::sleep_until(zero + Duration::from_millis(*at)).await;
                cache.bus.publish(Change::Demand(PoolKey::new("ci", &name(pools))));
            }
        };
        let _ = tokio::join!(timeout(Duration::from_secs(2), run_for_pools(recorder.clone(), cache.clone())), change);
        let starts = recorder.starts.lock();
        let of_last = starts.iter().filter(|(pool, _)| *pool == name(pools)).map(|(_, at)| *at).collect();
        (of_last, starts.iter().filter(|(_, at)| *at == 0).count())
    }

    #[tokio::test(start_paused = true)]
    async fn a_pool_has_one_reconcile_at_a_time_and_misses_no_change() {
        assert_eq!(run(1, 100, None, &[10, 20, 700]).await.0, [0, 100, 700]);
        assert_eq!(
            run(1, 100, Some(800), &[300]).await.0,
            [0, 300, 1200],
            "a reconcile replaces the last one's requeue"
        );
    }

    #[tokio::test(start_paused = true)]
    async fn many_pools_take_turns_but_neither_slow_ones_nor_the_turns_hold_up_a_change() {
        assert_eq!(run(100, 100, None, &[]).await, (vec![300], IN_BULK_AT_ONCE));
        assert_eq!(run(100, 60_000, None, &[]).await.0, [1500]);
        assert_eq!(run(100, 100, None, &[10]).await.0, [10]);
    }
}
