//! From watch events to caches and wake-ups. Every replica does this, so a new leader starts warm.

use std::{collections::HashSet, fmt::Debug, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::{DeserializeGuard, PartialObjectMeta},
    runtime::{
        WatchStreamExt,
        reflector::store::Writer,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::oneshot, task::JoinSet};
use tracing::{error, warn};

use super::{
    Context,
    index::{Index, Indexed},
    pauses,
    reach::Reach,
    settings,
};
use crate::{
    api::{
        CredentialSource, PoolKey, RunnerPool,
        names::{self, annotation, label, system},
    },
    pool::RunnerPod,
};

type Duties = JoinSet<anyhow::Result<()>>;

/// Starts the watches, and returns when each has had its first list.
pub async fn start(context: &Arc<Context>, mut pools: Writer<RunnerPool>, client: &Client, duties: &mut Duties) {
    // Several watches may feed the store, so none may relist it. It starts out complete and empty.
    pools.apply_watcher_event(&Event::InitDone);
    let (pools, context) = (Arc::new(Mutex::new(pools)), || context.clone());
    let all = watcher::Config::default;
    let (ours, named) = (|| all().labels(label::POOL), |name| all().fields(&format!("metadata.name={name}")));

    let home = Reach::Namespace(context().options.namespace.clone());
    let mut listed = vec![
        follow(
            duties,
            home.api(client),
            named(system::POLICY_CONFIG_MAP),
            settings::on_change(context(), settings::policy),
        ),
        follow(duties, home.api(client), named(system::PAUSES_CONFIG_MAP), pauses::on_change(context())),
        follow(
            duties,
            home.api(client),
            named(system::GITHUB_WEBHOOK_SECRET),
            settings::on_change(context(), settings::delivery_secrets),
        ),
        follow(
            duties,
            home.api(client),
            named(system::SLACK_SECRET),
            settings::on_change(context(), settings::slack_tokens),
        ),
    ];
    let mut reaches = Reach::of(&context().options.namespaces);
    for reach in &reaches {
        let pods = on_pod(context(), reach.clone());
        let deployments = on_child(context(), reach.clone(), |context| &context.deployments, |_, _, _, _| {});
        let budgets = on_child(context(), reach.clone(), |context| &context.budgets, |_, _, _, _| {});
        listed.extend([
            follow(duties, reach.api(client), all(), on_pool(context(), reach.clone(), pools.clone())),
            follow(duties, reach.api(client), ours(), pods),
            follow(duties, reach.api(client), ours(), deployments),
            follow(duties, reach.api(client), ours(), budgets),
        ]);
    }
    // Shared credentials are at home.
    reaches.extend(Some(home).filter(|_| !reaches.contains(&Reach::Cluster)));
    // Names only, and none is kept: the contents of Secrets are read when they are needed.
    listed.extend(reaches.iter().map(|reach| follow(duties, reach.api(client), all(), on_secret(context()))));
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

fn on_pool(
    context: Arc<Context>,
    reach: Reach,
    store: Arc<Mutex<Writer<RunnerPool>>>,
) -> impl FnMut(Event<DeserializeGuard<RunnerPool>>) {
    let mut relisted = HashSet::new();
    move |event| match readable(event) {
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
    // What the token updater goes by. The rest of the status changes with every job.
    let token_inputs = |pool: &RunnerPool| {
        let version = pool.status.as_ref().and_then(|status| status.runner_version.clone());
        (pool.uid(), pool.metadata.generation, pool.has_finalizer(), pool.pinned_github(), version)
    };
    let (key, before) = (pool.key(), context.pool(&pool.key()));
    let concerns_tokens = before.as_deref().map(token_inputs) != Some(token_inputs(&pool));
    if before.is_some_and(|before| before.id() != pool.id()) {
        forget(context, &key);
    }
    context.metrics.admit(&key);
    store.apply_watcher_event(&Event::Apply(pool));
    if concerns_tokens {
        context.task_inputs_changed.send_replace(());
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
    context.task_inputs_changed.send_replace(());
    context.tokens.forget(pool);
    context.scale_sets.forget(pool);
    context.departures.forget(pool);
    context.metrics.forget(pool);
    for wakeups in [&context.wake_pools, &context.wake_tokens, &context.wake_pull_secrets, &context.wake_sweep] {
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

fn on_pod(context: Arc<Context>, reach: Reach) -> impl FnMut(Event<Pod>) {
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

fn on_secret(context: Arc<Context>) -> impl FnMut(Event<PartialObjectMeta<Secret>>) {
    move |event| match event {
        Event::Apply(secret) | Event::Delete(secret) => {
            let name = secret.name_any();
            if name.starts_with(names::TOKEN_SECRET_PREFIX) {
                context.token_secret_changed.notify_waiters();
            }
            let credential_of = |pool: &RunnerPool| match pool.spec.credential() {
                CredentialSource::Own(own) => own == name && pool.metadata.namespace == secret.metadata.namespace,
                CredentialSource::Shared(shared) => {
                    shared == name && secret.metadata.namespace.as_ref() == Some(&context.options.namespace)
                }
            };
            let token_of = |pool: &RunnerPool| {
                name.strip_prefix(names::TOKEN_SECRET_PREFIX) == pool.metadata.name.as_deref()
                    && pool.metadata.namespace == secret.metadata.namespace
            };
            let concerned = context.pools.state_filter(|pool| credential_of(pool) || token_of(pool));
            concerned.iter().for_each(|pool| context.wake_tokens.wake(pool.key()));

            let key = |pool| PoolKey::new(&secret.namespace().unwrap_or_default(), pool);
            if context.options.agent_pull_secret.as_ref() == Some(&name) {
                context.wake_pull_secrets.wake_all(&context);
            } else if let Some(pool) =
                name.strip_prefix(names::PULL_SECRET_PREFIX).and_then(|pool| context.pool(&key(pool)))
            {
                context.wake_pull_secrets.wake(pool.key());
            }
        }
        Event::InitDone => {
            [&context.wake_tokens, &context.wake_pull_secrets].iter().for_each(|all| all.wake_all(&context))
        }
        Event::Init | Event::InitApply(_) => {}
    }
}
