//! What identifies a pool, in the cluster and at GitHub.

use std::{fmt, hash::Hash};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use paddock_protocol::text::fingerprint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::{OWNER_LABEL_PREFIX, label};

/// A pool's namespace and name. It prints as the label that workflows use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolKey {
    pub namespace: String,
    pub name: String,
}

impl PoolKey {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The pool that an object's label says it belongs to.
    pub fn labelled_on(object: &ObjectMeta) -> Option<Self> {
        Some(Self::new(object.namespace.as_ref()?, object.labels.as_ref()?.get(label::POOL)?))
    }
}

impl fmt::Display for PoolKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Distinguishes this cluster's runners from those of another cluster with the same namespaces and pools.
#[derive(Clone, Debug)]
pub struct ClusterId(pub String);

/// The GitHub label that marks a runner as belonging to one pool. A runner's name never proves that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct OwnerLabel(String);

impl OwnerLabel {
    pub fn new(cluster: &ClusterId, pool: &PoolKey) -> Self {
        Self(format!("{OWNER_LABEL_PREFIX}{}", fingerprint(&[&cluster.0, &pool.namespace, &pool.name], 16)))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Registered runners carry this label, so the way it is computed can never change.
    #[test]
    fn the_owner_label_is_stable() {
        let label = OwnerLabel::new(&ClusterId("cluster".into()), &PoolKey::new("ci", "build"));
        assert_eq!(label.as_str(), "paddock-owner-e3b0c4f3863ceaea");
    }
}
