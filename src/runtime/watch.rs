//! Runs watches, and passes their events to handlers.

use std::{collections::BTreeSet, fmt::Debug};

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Resource,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use paddock_api::PoolKey;
use serde::de::DeserializeOwned;
use tokio::{sync::oneshot, task::JoinSet};
use tracing::warn;

use crate::trimmed::PAGE;

/// What one watch sees: the whole cluster or, under `--namespaces`, one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchScope {
    Cluster,
    Namespace(String),
}

impl WatchScope {
    pub fn of(namespaces: &[String]) -> BTreeSet<Self> {
        namespaces.iter().cloned().map(Self::Namespace).chain(namespaces.is_empty().then_some(Self::Cluster)).collect()
    }

    pub fn covers(&self, pool: &PoolKey) -> bool {
        match self {
            Self::Cluster => true,
            Self::Namespace(name) => *name == pool.namespace,
        }
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, client: &Client) -> Api<K> {
        match self {
            Self::Cluster => Api::all(client.clone()),
            Self::Namespace(name) => Api::namespaced(client.clone(), name),
        }
    }
}

/// Tasks that should run for ever. The process exits if one of them ends.
pub type BackgroundTasks = JoinSet<anyhow::Result<()>>;

pub fn all() -> watcher::Config {
    watcher::Config::default().page_size(PAGE)
}

/// Starts a watch. The receiver resolves when the first list has been handled.
pub fn spawn<K>(
    tasks: &mut BackgroundTasks,
    api: Api<K>,
    config: watcher::Config,
    mut handle: impl FnMut(Event<K>) + Send + 'static,
) -> oneshot::Receiver<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (tell, listed) = oneshot::channel();
    tasks.spawn(async move {
        let mut events = watcher::watcher(api, config).default_backoff().boxed();
        let mut tell = Some(tell);
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    let is_listed = matches!(event, Event::InitDone);
                    handle(event);
                    tell.take_if(|_| is_listed).map(|tell| tell.send(()));
                }
                Err(error) => warn!(kind = %K::kind(&()), "the watch failed and will resume: {error}"),
            }
        }
        Ok(())
    });
    listed
}

/// Adapts a watch on one name: `load` gets the object's latest version, or `None` if it does not exist.
pub fn one_object<K>(mut load: impl FnMut(Option<K>)) -> impl FnMut(Event<K>) {
    let mut listed = None;
    move |event| match event {
        Event::Init => listed = None,
        Event::InitApply(object) => listed = Some(object),
        Event::InitDone => load(listed.take()),
        Event::Apply(object) => load(Some(object)),
        Event::Delete(_) => load(None),
    }
}
