//! What one watch sees: the whole cluster or, under `--namespaces`, one namespace.

use std::collections::BTreeSet;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource};

use crate::api::PoolKey;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Cluster,
    Namespace(String),
}

impl Reach {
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
