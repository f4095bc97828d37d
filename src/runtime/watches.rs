//! From watch events to caches and wake-ups. Every replica does this, so a new leader starts warm.

use std::{collections::HashSet, fmt::Debug, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::{DeserializeGuard, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        reflector::store::Writer,
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use tokio::{sync::oneshot, task::JoinSet};
use tracing::{error, info, warn};

use super::{
    Context,
    index::{Index, Indexed},
};
use crate::{
    api::{
        PoolKey, RunnerPool,
        names::{self, label, system},
    },
    pool::RunnerPod,
};

type Duties = JoinSet<anyhow::Result<()>>;

/// Starts the watches, and returns when each has had its first list.
pub async fn start(context: &Arc<Context>, pools: Writer<RunnerPool>, client: &Client, duties: &mut Duties) {
    let all = watcher::Config::default;
    let ours = || all().labels(label::POOL);
    let policies = Api::namespaced(client.clone(), &context.options.namespace);
    let listed = [
        follow(
            duties,
            policies,
            all().fields(&format!("metadata.name={}", system::POLICY_CONFIG_MAP)),
            on_policy(context.clone()),
        ),
        follow(duties, Api::all(client.clone()), all(), on_pool(context.clone(), pools)),
        follow(
            duties,
            Api::all(client.clone()),
            ours(),
            on_child(context.clone(), |context| &context.pods, on_pod_gone),
        ),
        follow(
            duties,
            Api::all(client.clone()),
            ours(),
            on_child(context.clone(), |context| &context.deployments, |_, _, _, _| {}),
        ),
        follow(
            duties,
            Api::all(client.clone()),
            ours(),
            on_child(context.clone(), |context| &context.budgets, |_, _, _, _| {}),
        ),
        // Names only, and none is kept: the contents of Secrets are read when they are needed.
        follow(duties, Api::all(client.clone()), all(), on_secret(context.clone())),
    ];
    futures::future::join_all(listed).await;
}

fn follow<K>(
    duties: &mut Duties,
    api: Api<K>,
    config: watcher::Config,
    mut handle: impl FnMut(Event<K>) + Send + 'static,
) -> oneshot::Receiver<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (tell, listed) = oneshot::channel();
    duties.spawn(async move {
        let (mut events, mut tell) = (watcher(api, config).default_backoff().boxed(), Some(tell));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    let complete = matches!(event, Event::InitDone);
                    handle(event);
                    tell.take_if(|_| complete).map(|tell| tell.send(()));
                }
                Err(error) => warn!(kind = %K::kind(&()), "the watch failed and will resume: {error}"),
            }
        }
        Ok(())
    });
    listed
}

fn on_policy(context: Arc<Context>) -> impl FnMut(Event<ConfigMap>) {
    let text_of = |map: ConfigMap| map.data?.remove(system::POLICY_KEY);
    let mut text = None;
    move |event| {
        match event {
            Event::Init => return text = None,
            Event::InitApply(map) => return text = text_of(map),
            Event::Apply(map) => text = text_of(map),
            Event::Delete(_) => text = None,
            Event::InitDone => {}
        }
        let in_force = context.policy().after(text.as_deref());
        match (&in_force.error, &in_force.policy) {
            (None, _) => info!("the policy is loaded"),
            (Some(cause), Some(_)) => error!("{cause}; the last good policy stays in force"),
            (Some(cause), None) => error!("{cause}; new pools are refused"),
        }
        *context.policy.write() = Arc::new(in_force);
        context.wake_pools.wake_all(&context);
        context.wake_tokens.wake_all(&context);
    }
}

fn on_pool(context: Arc<Context>, mut store: Writer<RunnerPool>) -> impl FnMut(Event<DeserializeGuard<RunnerPool>>) {
    // What the token updater goes by. The rest of the status changes with every job.
    let token_inputs =
        |pool: &RunnerPool| (pool.uid(), pool.metadata.generation, pool.has_finalizer(), pool.pinned_github());
    move |event| {
        let Some(event) = readable(event) else { return };
        match &event {
            Event::Apply(pool) => {
                let before = context.pool(&pool.key());
                store.apply_watcher_event(&event);
                if before.is_none_or(|before| token_inputs(&before) != token_inputs(pool)) {
                    context.wake_tokens.wake(pool.key());
                }
                context.wake_pools.wake(pool.key());
            }
            Event::Delete(pool) => {
                store.apply_watcher_event(&event);
                forget(&context, &pool.key());
            }
            Event::Init | Event::InitApply(_) => store.apply_watcher_event(&event),
            Event::InitDone => {
                let before = context.pools.state();
                store.apply_watcher_event(&event);
                let gone =
                    before.iter().filter(|pool| context.pool(&pool.key()).is_none_or(|now| now.id() != pool.id()));
                gone.for_each(|pool| forget(&context, &pool.key()));
                context.wake_pools.wake_all(&context);
                context.wake_tokens.wake_all(&context);
            }
        }
    }
}

/// One pool that cannot be read must not end the watch for all.
fn readable(event: Event<DeserializeGuard<RunnerPool>>) -> Option<Event<RunnerPool>> {
    let read = |guard: DeserializeGuard<RunnerPool>| {
        let (namespace, name) = (guard.namespace(), guard.name_any());
        let mut pool = guard
            .0
            .inspect_err(|cause| error!(namespace, name, "this pool cannot be read, and is skipped: {cause}"))
            .ok()?;
        pool.metadata.managed_fields = None;
        pool.metadata.annotations = None;
        Some(pool)
    };
    Some(match event {
        Event::Apply(pool) => Event::Apply(read(pool)?),
        Event::Delete(pool) => Event::Delete(read(pool)?),
        Event::InitApply(pool) => Event::InitApply(read(pool)?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

fn forget(context: &Context, pool: &PoolKey) {
    context.tokens.forget(pool);
    context.departures.forget(pool);
    context.metrics.forget(pool);
    for wakeups in [&context.wake_pools, &context.wake_tokens, &context.wake_sweep] {
        wakeups.forget(pool);
    }
}

/// Whether the watch delivered an object's last state, or a relist merely found it missing.
#[derive(Clone, Copy, PartialEq)]
enum Farewell {
    Seen,
    Missed,
}

fn on_child<T: Indexed>(
    context: Arc<Context>,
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
                index.clear_versions();
            }
            Event::InitApply(object) => {
                relisted.extend(object.uid());
                index.observe(&object);
            }
            Event::InitDone => {
                for (pool, item) in index.keep_only(&std::mem::take(&mut relisted)) {
                    gone(pool, &item, Farewell::Missed);
                }
                context.wake_pools.wake_all(&context);
            }
        }
    }
}

fn on_pod_gone(context: &Context, pool: &RunnerPool, pod: &RunnerPod, farewell: Farewell) {
    if pod.belongs_to(pool) {
        if pod.may_leave_a_runner() {
            context.wake_sweep.wake(pool.key());
        }
        context.departures.add(pool.key(), pod.departed(farewell == Farewell::Seen));
    }
}

fn on_secret(context: Arc<Context>) -> impl FnMut(Event<PartialObjectMeta<Secret>>) {
    move |event| match event {
        Event::Apply(secret) | Event::Delete(secret) => {
            let name = secret.name_any();
            if name.starts_with(names::TOKEN_SECRET_PREFIX) {
                context.token_secret_changed.notify_waiters();
            }
            let concerned = context.pools.state_filter(|pool| {
                let its_token = name.strip_prefix(names::TOKEN_SECRET_PREFIX) == pool.metadata.name.as_deref();
                pool.metadata.namespace == secret.metadata.namespace
                    && (its_token || pool.spec.credential_secret_name() == name)
            });
            concerned.iter().for_each(|pool| context.wake_tokens.wake(pool.key()));
        }
        Event::InitDone => context.wake_tokens.wake_all(&context),
        Event::Init | Event::InitApply(_) => {}
    }
}
