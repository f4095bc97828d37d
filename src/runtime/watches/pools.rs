//! Keeps the store of pools, and drops all that is remembered of one that has gone.

use std::{collections::HashSet, sync::Arc};

use kube::{
    ResourceExt,
    core::DeserializeGuard,
    runtime::{reflector::store::Writer, watcher::Event},
};
use parking_lot::Mutex;
use tracing::error;

use crate::{
    api::{PoolKey, RunnerPool},
    runtime::{Context, Reach},
};

pub fn on_pool(
    context: Arc<Context>,
    reach: Reach,
    store: Arc<Mutex<Writer<RunnerPool>>>,
) -> impl FnMut(Event<DeserializeGuard<RunnerPool>>) {
    let mut relisted = HashSet::new();
    move |event| match super::map(event, readable) {
        Some(Event::Apply(pool)) => keep(pool, &mut store.lock(), &context),
        Some(Event::Delete(pool)) => discard(pool, &mut store.lock(), &context),
        Some(Event::Init) => relisted.clear(),
        Some(Event::InitApply(pool)) => {
            relisted.insert(pool.key());
            keep(pool, &mut store.lock(), &context);
        }
        Some(Event::InitDone) => {
            for gone in context.pools.state_filter(|pool| reach.covers(&pool.key()) && !relisted.contains(&pool.key()))
            {
                discard(RunnerPool::clone(&gone), &mut store.lock(), &context);
            }
        }
        None => {}
    }
}

fn keep(pool: RunnerPool, store: &mut Writer<RunnerPool>, context: &Context) {
    // What all but the reconciler go by. The rest of the status changes with every job.
    let inputs = |pool: &RunnerPool| {
        let version = pool.status.as_ref().and_then(|status| status.runner_version.clone());
        (pool.uid(), pool.metadata.generation, pool.has_finalizer(), pool.pinned_github(), version)
    };
    let (key, before) = (pool.key(), context.pool(&pool.key()));
    let concerns_others = before.as_deref().map(inputs) != Some(inputs(&pool));
    if before.is_some_and(|before| before.id() != pool.id()) {
        forget(context, &key);
    }
    context.metrics.admit(&key);
    context.paces.admit(&key);
    store.apply_watcher_event(&Event::Apply(pool));
    if concerns_others {
        context.wake_tasks(Some(key.clone()));
        context.wake_tokens.wake(key.clone());
        context.wake_pull_secrets.wake(key.clone());
        context.wake_scale_sets.wake(key.clone());
    }
    context.wake_pools.wake(key);
}

fn discard(pool: RunnerPool, store: &mut Writer<RunnerPool>, context: &Context) {
    let key = pool.key();
    store.apply_watcher_event(&Event::Delete(pool));
    forget(context, &key);
}

/// One pool that cannot be read must not end the watch for all.
fn readable(guard: DeserializeGuard<RunnerPool>) -> Option<RunnerPool> {
    let (namespace, name) = (guard.namespace(), guard.name_any());
    let mut pool = guard
        .0
        .inspect_err(|cause| error!(namespace, name, "this pool cannot be read, and is skipped: {cause}"))
        .ok()?;
    pool.metadata.managed_fields = None;
    pool.metadata.annotations = None;
    Some(pool)
}

fn forget(context: &Context, pool: &PoolKey) {
    context.wake_tasks(Some(pool.clone()));
    context.tokens.forget(pool);
    context.scale_sets.forget(pool);
    context.departures.forget(pool);
    context.paces.forget(pool);
    context.metrics.forget(pool);
    for wakeups in [&context.wake_pools, &context.wake_tokens, &context.wake_pull_secrets, &context.wake_sweep] {
        wakeups.forget(pool);
    }
}
