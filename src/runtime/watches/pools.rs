//! Keeps the store of pools, and drops all that is remembered of one that has gone.

use std::{collections::HashSet, sync::Arc};

use kube::{
    ResourceExt,
    runtime::{reflector::store::Writer, watcher::Event},
};
use parking_lot::Mutex;

use crate::{
    api::{PoolKey, RunnerPool},
    runtime::{Context, Reach, lean},
};

pub fn on_pool(
    context: Arc<Context>,
    reach: Reach,
    store: Arc<Mutex<Writer<RunnerPool>>>,
) -> impl FnMut(Event<RunnerPool>) {
    let mut relisted = HashSet::new();
    move |event| match event {
        Event::Apply(pool) => keep(pool, &mut store.lock(), &context),
        Event::Delete(pool) => discard(pool, &mut store.lock(), &context),
        Event::Init => relisted.clear(),
        Event::InitApply(pool) => {
            relisted.insert(pool.key());
            keep(pool, &mut store.lock(), &context);
        }
        Event::InitDone => {
            for gone in context.pools.state_filter(|pool| reach.covers(&pool.key()) && !relisted.contains(&pool.key()))
            {
                discard(RunnerPool::clone(&gone), &mut store.lock(), &context);
            }
        }
    }
}

fn keep(mut pool: RunnerPool, store: &mut Writer<RunnerPool>, context: &Context) {
    lean::drop_unused_metadata(&mut pool.metadata);
    // What all but the reconciler go by. The rest of the status changes with every job.
    let inputs = |pool: &RunnerPool| {
        let status = pool
            .status
            .as_ref()
            .map(|it| (it.runner_version.clone(), it.registrations.clone(), it.scale_set_labels.clone()));
        (pool.uid(), pool.metadata.generation, pool.has_finalizer(), pool.pinned_github(), pool.scale_set_id(), status)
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

fn forget(context: &Context, pool: &PoolKey) {
    context.wake_tasks(Some(pool.clone()));
    context.tokens.forget(pool);
    context.scale_sets.forget(pool);
    context.found_jobs.forget(pool);
    context.departures.forget(pool);
    context.paces.forget(pool);
    context.metrics.forget(pool);
    for wakeups in [
        &context.wake_pools,
        &context.wake_retirements,
        &context.wake_tokens,
        &context.wake_pull_secrets,
        &context.wake_sweep,
    ] {
        wakeups.forget(pool);
    }
}
