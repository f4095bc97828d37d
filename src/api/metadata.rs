//! Reads the metadata of objects that anybody can write.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use paddock_protocol::text::one_line;

use crate::names::{annotation, label};

/// The part of an object's metadata that a cache keeps. Users can make the rest arbitrarily large.
pub fn bounded_metadata(object: &ObjectMeta) -> ObjectMeta {
    let pick = |all: &Option<BTreeMap<String, String>>, keys: &[&str]| {
        let entry = |key: &&str| Some((key.to_string(), one_line(all.as_ref()?.get(*key)?, 63)));
        Some(keys.iter().filter_map(entry).collect())
    };
    let owner = controller_of(object).map(|owner| OwnerReference {
        uid: one_line(&owner.uid, 63),
        controller: Some(true),
        ..OwnerReference::default()
    });
    ObjectMeta {
        name: object.name.clone(),
        namespace: object.namespace.clone(),
        uid: object.uid.clone(),
        resource_version: object.resource_version.clone(),
        generation: object.generation,
        deletion_timestamp: object.deletion_timestamp.clone(),
        labels: pick(&object.labels, &[label::POOL, label::MANAGED_BY]),
        annotations: pick(&object.annotations, &[annotation::POOL_UID]),
        owner_references: Some(owner.into_iter().collect()),
        ..ObjectMeta::default()
    }
}

/// Returns the owner reference with `controller: true`, of which an object has at most one.
pub fn controller_of(object: &ObjectMeta) -> Option<&OwnerReference> {
    object.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}
