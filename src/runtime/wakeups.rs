//! The pools, or tasks, that need a look. A set, so it is bounded and costs nothing on a replica that does not lead.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures::{FutureExt, Stream, StreamExt, stream};
use kube::{
    Resource,
    runtime::{Controller, controller::Action, reflector::ObjectRef},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Context;
use crate::api::{PoolKey, RunnerPool};

#[derive(Clone, Default)]
pub struct Wakeups(Arc<Shared>);

#[derive(Default)]
struct Shared {
    pending: Mutex<BTreeSet<PoolKey>>,
    added: Notify,
}

impl Wakeups {
    pub fn wake(&self, pool: PoolKey) {
        self.0.pending.lock().insert(pool);
        self.0.added.notify_one();
    }

    pub fn wake_all(&self, context: &Context) {
        context.pools.state().iter().for_each(|pool| self.wake(pool.key()));
    }

    pub(super) fn forget(&self, pool: &PoolKey) {
        self.0.pending.lock().remove(pool);
    }

    /// Waits until there are any, and takes them all. Safe to cancel.
    pub async fn take(&self) -> BTreeSet<PoolKey> {
        loop {
            let pending = std::mem::take(&mut *self.0.pending.lock());
            if !pending.is_empty() {
                return pending;
            }
            self.0.added.notified().await;
        }
    }

    pub fn stream<K: Resource<DynamicType = ()>>(&self) -> impl Stream<Item = ObjectRef<K>> + use<K> {
        let woken =
            stream::unfold(self.clone(), |wakeups| async { Some((stream::iter(wakeups.take().await), wakeups)) });
        woken.flatten().map(|key| ObjectRef::new(&key.name).within(&key.namespace))
    }

    /// Runs `reconcile` for every pool now, and for each again whenever it is woken or asks to be.
    /// Pools run side by side, so none waits for another's pass to end.
    pub async fn drive<F>(&self, context: &Arc<Context>, reconcile: fn(Arc<RunnerPool>, Arc<Context>) -> F)
    where
        F: Future<Output = Action> + Send + 'static,
    {
        self.wake_all(context);
        Controller::for_stream(stream::pending(), context.pools.clone())
            .reconcile_on(self.stream())
            .run(
                move |pool, context| reconcile(pool, context).map(Ok),
                |_, never: &Infallible, _| match *never {},
                context.clone(),
            )
            // The only error left is a wake-up for a pool that has gone since.
            .for_each(async |_| {})
            .await;
    }
}
