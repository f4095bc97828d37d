//! How the objects that a pool controls are marked, and recognized again.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};

use crate::{
    PoolKey, RunnerPool, controller_of,
    names::{self, annotation, label},
};

impl RunnerPool {
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: Self::api_version(&()).into(),
            kind: Self::kind(&()).into(),
            name: self.name_any(),
            uid: self.id().into(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// The metadata of an object that this pool controls.
    pub fn child(&self, name: &str) -> ObjectMeta {
        ObjectMeta {
            name: Some(name.into()),
            namespace: self.metadata.namespace.clone(),
            labels: Some(BTreeMap::from([
                (label::POOL.into(), self.name_any()),
                (label::MANAGED_BY.into(), names::FIELD_MANAGER.into()),
            ])),
            annotations: Some(BTreeMap::from([(annotation::POOL_UID.into(), self.id().into())])),
            owner_references: Some(vec![self.owner_reference()]),
            ..ObjectMeta::default()
        }
    }

    /// Whether Paddock made `object` for this pool. An object that has lost its owner reference still counts, and so
    /// does one that was restored from a backup, although the pool then had another UID.
    pub fn controls(&self, object: &ObjectMeta) -> bool {
        match (controller_of(object), pool_uid_of(object)) {
            (Some(owner), _) => owner.uid == self.id(),
            (None, Some(uid)) => uid == self.id() || PoolKey::labelled_on(object) == Some(self.key()),
            (None, None) => false,
        }
    }

    /// Whether `object` was made while a pool of this name had another UID.
    pub fn is_successor_for(&self, object: &ObjectMeta) -> bool {
        pool_uid_of(object).is_some_and(|uid| uid != self.id())
    }

    /// Whether `object` still has all of the metadata that [`Self::child`] gives.
    pub fn has_child_metadata(&self, object: &ObjectMeta) -> bool {
        let ours = self.child("");
        let within = |ours: &Option<BTreeMap<String, String>>, theirs: &Option<BTreeMap<String, String>>| {
            ours.iter().flatten().all(|(key, value)| theirs.as_ref().and_then(|all| all.get(key)) == Some(value))
        };
        within(&ours.labels, &object.labels)
            && within(&ours.annotations, &object.annotations)
            && object.owner_references.iter().flatten().any(|owner| owner.uid == self.id())
    }
}

fn pool_uid_of(object: &ObjectMeta) -> Option<&str> {
    object.annotations.as_ref()?.get(annotation::POOL_UID).map(String::as_str)
}
