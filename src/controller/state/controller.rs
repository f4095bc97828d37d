//! Runs a controller for every pool.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube::runtime::{Controller, controller::Action, reflector::ObjectRef};
use paddock_api::{PoolKey, RunnerPool};
use tracing::{Instrument, info_span};

use super::{cache::Cache, change::Change, pool_state::Pool};

pub trait PoolController: Send + Sync + 'static {
    /// Returns the pools that need another reconcile after `change`.
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey>;

    /// Returns how long to wait for the next reconcile if nothing changes, or `None` to wait for a change.
    fn reconcile(&self, pool: &Pool) -> impl Future<Output = Option<Duration>> + Send;
}

/// Reconciles every pool at the start, and again after each change that concerns it and each requeue.
/// Pools are reconciled concurrently, so none waits for another.
pub async fn run_for_pools<C: PoolController>(controller: Arc<C>, cache: Arc<Cache>) {
    let shared = Arc::new((controller, cache.clone()));
    let subscriber = shared.clone();
    let changed = cache.bus.subscribe(move |change| subscriber.0.concerned(change, &subscriber.1));
    let keys = stream::iter(cache.all_keys()).chain(changed.into_stream());
    let reconcile = |object: Arc<RunnerPool>, shared: Arc<(Arc<C>, Arc<Cache>)>| async move {
        let (controller, cache) = &*shared;
        let Some(pool) = cache.with_state(object) else { return Ok(Action::await_change()) };
        let next = controller.reconcile(&pool).instrument(info_span!("reconcile", pool = %pool.key())).await;
        Ok(next.map_or(Action::await_change(), Action::requeue))
    };
    Controller::for_stream(stream::pending(), cache.objects.clone())
        .reconcile_on(keys.map(|key| ObjectRef::new(&key.name).within(&key.namespace)))
        .run(reconcile, |_, never: &Infallible, _| match *never {}, shared)
        // The only possible error is a reconcile request for a pool that has since been deleted.
        .for_each(async |_| {})
        .await;
}
