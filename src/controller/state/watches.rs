//! Starts the watches that keep the [`Cache`] and the [`Settings`] current.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
};

use futures::future::join_all;
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Node, Secret, ServiceAccount},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::watcher::{self, Event},
};
use paddock_api::{
    PoolKey, RunnerPool,
    names::{label, system},
    quota::RunnerQuota,
};
use paddock_core::{fleet::resource_quota::NamespaceQuota, nodes::NodeState, pod::RunnerPod, render::headroom};
use paddock_runtime::{
    Bus, Clock, DeletionSource, Events, Index, Update,
    trimmed::{self, Trim},
    watch::{self, BackgroundTasks, WatchScope},
    write::Namespaced,
};
use tokio::sync::oneshot;

use super::{cache::Cache, change::Change, settings::Settings};

/// Pages of Secrets can be larger, because only their metadata is watched and none is cached.
const PAGE_OF_NAMES: u32 = 50;

pub struct Watches<'a> {
    client: Client,
    /// The controller's namespace.
    own_namespace: WatchScope,
    tasks: &'a mut BackgroundTasks,
    unlisted: Vec<oneshot::Receiver<()>>,
}

impl<'a> Watches<'a> {
    pub fn new(client: Client, namespace: &str, tasks: &'a mut BackgroundTasks) -> Self {
        Self { client, own_namespace: WatchScope::Namespace(namespace.into()), tasks, unlisted: Vec::new() }
    }

    /// Returns when each watch so far has had its first list.
    pub async fn listed(&mut self) {
        join_all(self.unlisted.drain(..)).await;
    }

    pub fn own_object<K: Namespaced + Send + 'static>(
        &mut self,
        name: &str,
        load: impl FnMut(Option<K>) + Send + 'static,
    ) {
        let named = watch::all().fields(&format!("metadata.name={name}"));
        self.unlisted.push(watch::spawn(
            self.tasks,
            self.own_namespace.api(&self.client),
            named,
            watch::one_object(load),
        ));
    }

    /// Indexes the controller's own ConfigMaps that have `label`.
    pub fn own_config_maps<T: Send + Sync + 'static>(
        &mut self,
        label: &str,
        index: Arc<Index<ConfigMap, T>>,
        notify: impl FnMut(Update<T>) + Send + 'static,
    ) {
        let handler = index.handler(WatchScope::Cluster, notify);
        self.unlisted.push(watch::spawn(
            self.tasks,
            self.own_namespace.api(&self.client),
            watch::all().labels(label),
            handler,
        ));
    }

    fn trimmed<K>(&mut self, scope: &WatchScope, config: watcher::Config, handle: impl FnMut(Event<K>) + Send + 'static)
    where
        K: Trim<Scope = NamespaceResourceScope> + Clone + Debug + Send + 'static,
    {
        self.unlisted.push(watch::spawn(
            self.tasks,
            scope.api(&self.client),
            config,
            trimmed::skipping_unreadable(handle),
        ));
    }

    pub fn settings(&mut self, settings: &Arc<Settings>, events: Events) {
        let [policy, webhook, slack, proxy, trust] = std::array::from_fn(|_| settings.clone());
        self.own_object(system::POLICY_CONFIG_MAP, move |live| policy.load_policy(live, &events));
        self.own_object(system::GITHUB_WEBHOOK_SECRET, move |live| webhook.load_webhook_keys(live));
        self.own_object(system::SLACK_SECRET, move |live| slack.load_slack_tokens(live));
        self.own_object(system::PROXY_SECRET, move |live| proxy.load_proxy(live));
        self.own_object(system::TRUST_CONFIG_MAP, move |live| trust.load_trust(live));
    }

    pub fn nodes(&mut self, cache: &Arc<Cache>, clock: &Clock) {
        let handler = on_node(cache.clone(), clock.clone());
        self.unlisted.push(watch::spawn(self.tasks, Api::all(self.client.clone()), watch::all(), handler));
    }

    pub fn classes_and_quotas(&mut self, cache: &Cache) {
        let (fleet, [for_classes, for_quotas, for_namespaces]) = (&cache.fleet, [(); 3].map(|()| cache.bus.clone()));
        self.of_cluster(&fleet.classes, move |_| for_classes.publish(Change::Classes));
        self.of_cluster(
            &fleet.quotas,
            on_change_of(|quota: &RunnerQuota| quota.metadata.generation, move || for_quotas.publish(Change::Quotas)),
        );
        let (classes, quotas) = (fleet.classes.clone(), fleet.quotas.clone());
        let on_labels = move || {
            let concerned = [(classes.count(), Change::Classes), (quotas.count(), Change::Quotas)];
            concerned
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .for_each(|(_, change)| for_namespaces.publish(change));
        };
        self.of_cluster(&fleet.namespaces, on_change_of(Clone::clone, on_labels));
    }

    fn of_cluster<K, T>(&mut self, index: &Arc<Index<K, T>>, notify: impl FnMut(Update<T>) + Send + 'static)
    where
        K: Trim + Clone + Debug + Send + 'static,
        T: Send + Sync + 'static,
    {
        let handler = trimmed::skipping_unreadable(index.clone().handler(WatchScope::Cluster, notify));
        self.unlisted.push(watch::spawn(self.tasks, Api::all(self.client.clone()), watch::all(), handler));
    }

    pub fn service_accounts(&mut self, settings: &Arc<Settings>, scopes: &BTreeSet<WatchScope>) {
        for scope in scopes {
            self.trimmed(scope, watch::all(), on_service_account(settings.clone(), scope.clone()));
        }
    }

    pub async fn pools(&mut self, cache: &Arc<Cache>, mut scopes: BTreeSet<WatchScope>, clock: &Clock) {
        // Pools are listed first, because a Deployment is cached only if its pool is.
        for scope in &scopes {
            self.trimmed(scope, watch::all(), on_pool(cache.clone(), scope.clone()));
        }
        self.listed().await;
        let ours = || watch::all().labels(label::POOL);
        let names = || watch::all().page_size(PAGE_OF_NAMES);
        for scope in &scopes {
            self.trimmed(
                scope,
                ours(),
                cache.pods.clone().handler(scope.clone(), on_pod(cache.clone(), clock.clone())),
            );
            self.trimmed(scope, ours(), on_child(cache.clone(), cache.deployments.clone(), scope.clone()));
            let (fleet, bus) = (&cache.fleet, cache.bus.clone());
            let on_quota = on_quota(cache.clone(), clock.clone());
            self.trimmed(scope, watch::all(), fleet.resource_quotas.clone().handler(scope.clone(), on_quota));
            let on_task_pod = fleet.task_pods.clone().handler(scope.clone(), move |_| bus.publish(Change::Claims));
            self.trimmed(scope, watch::all().labels(label::TASK_UID), on_task_pod);
        }
        // Shared credentials are in the controller's namespace.
        scopes.extend(Some(self.own_namespace.clone()).filter(|_| !scopes.contains(&WatchScope::Cluster)));
        for scope in &scopes {
            self.trimmed(scope, names(), on_secret(cache.bus.clone()));
        }
    }
}

/// Calls `notify` only if one part of an object has changed, because a relist repeats every object.
fn on_change_of<T, P: PartialEq>(part: fn(&T) -> P, notify: impl Fn()) -> impl FnMut(Update<T>) {
    let mut known = HashMap::new();
    move |Update { pool: name, item, deleted }| {
        let (before, now) = (known.remove(&name), deleted.is_none().then(|| part(&item)));
        if before != now {
            notify();
        }
        known.extend(now.map(|now| (name, now)));
    }
}

fn on_pool(cache: Arc<Cache>, scope: WatchScope) -> impl FnMut(Event<RunnerPool>) {
    let mut relisted = HashSet::new();
    move |event| match event {
        Event::Apply(pool) => cache.update_pool(pool),
        Event::Delete(pool) => cache.remove_pool(&pool),
        Event::Init => relisted.clear(),
        Event::InitApply(pool) => {
            relisted.insert(pool.key());
            cache.put_pool(pool);
        }
        Event::InitDone => {
            let is_gone = |pool: &&Arc<RunnerPool>| scope.covers(&pool.key()) && !relisted.contains(&pool.key());
            cache.objects().iter().filter(is_gone).for_each(|pool| cache.remove_pool(pool));
        }
    }
}

fn on_pod(cache: Arc<Cache>, clock: Clock) -> impl FnMut(Update<RunnerPod>) {
    move |Update { pool: key, item: pod, deleted }| {
        let Some(source) = deleted else { return cache.bus.publish(Change::Pod(key, pod)) };
        if let Some(pool) = cache.pool(&key).filter(|pool| pod.belongs_to(pool)) {
            pool.state.deleted_pods.lock().add(&pool, pod.after_deletion(source == DeletionSource::Watch), clock.now());
        }
        cache.bus.publish(Change::PodDeleted(key, pod));
    }
}

/// Keeps only the objects that have the names which Paddock gives, because anybody can give others the pool's label.
fn on_child<K: Resource, T>(cache: Arc<Cache>, index: Arc<Index<K, T>>, scope: WatchScope) -> impl FnMut(Event<K>) {
    let bus = cache.bus.clone();
    let mut handle = index.handler(scope, move |update| bus.publish(Change::Child(update.pool)));
    move |event| {
        let is_wanted = |object: &K| {
            PoolKey::labelled_on(object.meta()).is_some_and(|key| {
                [key.name.clone(), headroom::name(&key.name)].contains(&object.name_any()) && cache.pool(&key).is_some()
            })
        };
        match event {
            Event::Apply(object) if !is_wanted(&object) => handle(Event::Delete(object)),
            Event::InitApply(object) if !is_wanted(&object) => {}
            event => handle(event),
        }
    }
}

/// Retries a pool's refused pods early when a ResourceQuota changes, because it may have room for them.
fn on_quota(cache: Arc<Cache>, clock: Clock) -> impl FnMut(Update<Option<NamespaceQuota>>) {
    move |Update { pool: PoolKey { namespace, .. }, .. }| {
        cache.bus.publish(Change::Claims);
        for key in cache.keys_where(|pool| pool.metadata.namespace.as_ref() == Some(&namespace)) {
            if let Some(pool) = cache.pool(&key) {
                let mut state = pool.leader_state();
                state.quota_changed_at = clock.now();
                state.retries.reset_new_pod_backoff(clock.now());
            }
            cache.bus.publish(Change::Quota(key));
        }
    }
}

fn on_node(cache: Arc<Cache>, clock: Clock) -> impl FnMut(Event<Node>) {
    let mut relisted = HashSet::new();
    move |event| {
        let mut guard = cache.nodes.write();
        let nodes = Arc::make_mut(&mut guard);
        match event {
            Event::Apply(node) if !nodes.set(&node.name_any(), NodeState::of(&node), clock.now()) => return,
            Event::Apply(_) => {}
            Event::Delete(node) => nodes.retain(|name| Some(name) != node.metadata.name.as_deref()),
            Event::Init => return relisted.clear(),
            Event::InitApply(node) => {
                nodes.set(&node.name_any(), NodeState::of(&node), clock.now());
                relisted.insert(node.name_any());
                return;
            }
            Event::InitDone => nodes.retain(|name| relisted.contains(name)),
        }
        drop(guard);
        cache.bus.publish(Change::Nodes);
    }
}

fn on_service_account(settings: Arc<Settings>, scope: WatchScope) -> impl FnMut(Event<ServiceAccount>) {
    /// Anybody who may edit a service account could otherwise fill the controller's memory.
    const MOST_SECRETS: usize = 16;
    let key = |account: &ServiceAccount| (account.namespace().unwrap_or_default(), account.name_any());
    let entry = move |account: &ServiceAccount| {
        let names = account.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone());
        let names: Vec<_> = names.filter(|name| name.len() <= 253).take(MOST_SECRETS).collect();
        (!names.is_empty()).then(|| (key(account), names))
    };
    let mut relisted = Vec::new();
    move |event| match event {
        Event::Apply(account) => settings.change_pull_secrets(|all| {
            all.remove(&key(&account));
            all.extend(entry(&account));
        }),
        Event::Delete(account) => settings.change_pull_secrets(|all| drop(all.remove(&key(&account)))),
        Event::Init => relisted.clear(),
        Event::InitApply(account) => relisted.extend(entry(&account)),
        Event::InitDone => settings.change_pull_secrets(|all| {
            all.retain(|(namespace, name), _| !scope.covers(&PoolKey::new(namespace, name)));
            all.extend(relisted.iter().cloned());
        }),
    }
}

fn on_secret(bus: Bus<Change>) -> impl FnMut(Event<PartialObjectMeta<Secret>>) {
    move |event| match event {
        Event::Apply(secret) | Event::Delete(secret) => {
            bus.publish(Change::Secret { namespace: secret.namespace().unwrap_or_default(), name: secret.name_any() })
        }
        Event::InitDone => bus.publish(Change::AllSecrets),
        Event::Init | Event::InitApply(_) => {}
    }
}
