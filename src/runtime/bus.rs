//! Tells each controller of the changes that concern it.
//!
//! A subscriber maps each change to its own keys, which are queued in a set. So no change is lost, a
//! slow subscriber delays no other, and a queue is never longer than the number of keys.

use std::{
    any::Any,
    collections::BTreeSet,
    sync::{Arc, Weak},
};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::Notify;

type Receiver<C> = dyn Fn(&C) + Send + Sync;

pub struct Bus<C>(Arc<Mutex<Vec<Weak<Receiver<C>>>>>);

impl<C> Default for Bus<C> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<C> Clone for Bus<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: 'static> Bus<C> {
    /// Subscribers' functions run inside this call, so the caller must hold no lock that they take.
    pub fn publish(&self, change: C) {
        self.0.lock().retain(|receiver| receiver.upgrade().inspect(|receive| receive(&change)).is_some());
    }

    pub fn subscribe<K: Ord + Send + 'static>(
        &self,
        keys: impl Fn(&C) -> Vec<K> + Send + Sync + 'static,
    ) -> Subscription<K> {
        let queue = Arc::new(Queue { keys: Mutex::default(), added: Notify::new() });
        let shared = queue.clone();
        let receiver = Arc::new(move |change: &C| shared.add(keys(change)));
        self.0.lock().push(Arc::downgrade(&receiver) as Weak<Receiver<C>>);
        Subscription { queue, _receiver: receiver }
    }

    /// Subscribes a caller that only needs to know that a change passing `test` has happened.
    pub fn subscribe_if(&self, test: impl Fn(&C) -> bool + Send + Sync + 'static) -> Subscription<()> {
        self.subscribe(move |change| Vec::from_iter(test(change).then_some(())))
    }
}

/// A subscriber's queue of keys. Dropping it unsubscribes.
pub struct Subscription<K> {
    queue: Arc<Queue<K>>,
    _receiver: Arc<dyn Any + Send + Sync>,
}

struct Queue<K> {
    keys: Mutex<BTreeSet<K>>,
    added: Notify,
}

impl<K: Ord> Queue<K> {
    fn add(&self, keys: Vec<K>) {
        if !keys.is_empty() {
            self.keys.lock().extend(keys);
            self.added.notify_one();
        }
    }
}

impl<K: Ord> Subscription<K> {
    /// Waits until there are any keys, and takes them all. Cancelling the wait loses no key.
    pub async fn next(&self) -> BTreeSet<K> {
        loop {
            let keys = std::mem::take(&mut *self.queue.keys.lock());
            if !keys.is_empty() {
                return keys;
            }
            self.queue.added.notified().await;
        }
    }

    pub fn into_stream(self) -> impl Stream<Item = K> {
        stream::unfold(self, |this| async { Some((stream::iter(this.next().await), this)) }).flatten()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn each_subscriber_gets_its_own_keys_once_and_none_after_it_is_dropped() {
        let bus = Bus::<u32>::default();
        let (halves, odd) = (bus.subscribe(|number| vec![number / 2]), bus.subscribe_if(|number| number % 2 == 1));
        [4, 4, 8].into_iter().for_each(|number| bus.publish(number));
        assert_eq!(halves.next().now_or_never(), Some([2, 4].into()));
        assert_eq!((halves.next().now_or_never(), odd.next().now_or_never()), (None, None));
        drop(halves);
        bus.publish(1);
        assert!(odd.next().now_or_never().is_some() && bus.0.lock().len() == 1);
    }
}
