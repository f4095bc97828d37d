//! Keeps the indexes of pools' pods, Deployments and budgets.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt, runtime::watcher::Event};

use crate::{
    api::{PoolKey, RunnerPool, names::annotation},
    pool::RunnerPod,
    runtime::{Context, Indexed, Reach, index::Index},
};

/// Whether the watch delivered an object's last state, or a relist merely found it missing.
#[derive(Clone, Copy, PartialEq)]
enum Farewell {
    Seen,
    Missed,
}

fn on_child<T: Indexed>(
    context: Arc<Context>,
    reach: Reach,
    index: fn(&Context) -> &Index<T>,
    on_gone: fn(&Context, &RunnerPool, &T, Farewell),
) -> impl FnMut(Event<T::Source>) {
    let mut relisted = HashSet::new();
    move |event| {
        let index = index(&context);
        let wake = |pool: PoolKey| context.pool(&pool).inspect(|_| context.wake_pools.wake(pool));
        let gone = |pool: PoolKey, item: &T, farewell| {
            context.pool(&pool).inspect(|pool| on_gone(&context, pool, item, farewell));
            wake(pool);
        };
        match event {
            Event::Apply(object) => index.observe(&object).into_iter().for_each(|pool| drop(wake(pool))),
            Event::Delete(object) => {
                if let Some((pool, _)) = object.uid().and_then(|uid| index.remove(&uid)) {
                    gone(pool, &T::digest(&object), Farewell::Seen);
                }
            }
            Event::Init => {
                relisted.clear();
                index.clear_versions(&reach);
            }
            Event::InitApply(object) => {
                relisted.extend(object.uid());
                index.observe(&object);
            }
            Event::InitDone => {
                for (pool, item) in index.keep_only(&std::mem::take(&mut relisted), &reach) {
                    gone(pool, &item, Farewell::Missed);
                }
                context.wake_pools.wake_all(&context);
            }
        }
    }
}

/// For the one Deployment or budget that has its pool's name. Anybody can give others the pool's label.
pub fn on_namesake<T: Indexed>(
    context: Arc<Context>,
    reach: Reach,
    index: fn(&Context) -> &Index<T>,
) -> impl FnMut(Event<T::Source>) {
    let mut index = on_child(context.clone(), reach, index, |_, _, _, _| {});
    move |event| {
        let is_wanted = |object: &T::Source| {
            PoolKey::labelled_on(object.meta())
                .is_some_and(|key| key.name == object.name_any() && context.pool(&key).is_some())
        };
        match event {
            Event::Apply(object) if !is_wanted(&object) => index(Event::Delete(object)),
            Event::InitApply(object) if !is_wanted(&object) => {}
            event => index(event),
        }
    }
}

pub fn on_pod(context: Arc<Context>, reach: Reach) -> impl FnMut(Event<Pod>) {
    let mut index = on_child(context.clone(), reach, |context| &context.pods, on_pod_gone);
    move |event| {
        let may_be_finished = match &event {
            Event::Apply(pod) => {
                pod.metadata.deletion_timestamp.is_some() || pod.annotations().contains_key(annotation::HELD_UNTIL)
            }
            Event::Delete(_) | Event::InitDone => true,
            Event::Init | Event::InitApply(_) => false,
        };
        index(event);
        if may_be_finished {
            context.finished_pod_changed.notify_waiters();
        }
    }
}

fn on_pod_gone(context: &Context, pool: &RunnerPool, pod: &RunnerPod, farewell: Farewell) {
    if pod.belongs_to(pool) {
        if pod.may_leave_a_runner(pool) {
            context.wake_sweep.wake(pool.key());
        }
        context.departures.add(pool, pod.departed(farewell == Farewell::Seen));
    }
}
