//! Writes that cannot land on an object that merely has the right name.

use std::fmt::Debug;

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, Preconditions},
};
use paddock_api::names::FIELD_MANAGER;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

pub trait Object: Resource + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

pub trait Namespaced: Object + Resource<Scope = NamespaceResourceScope, DynamicType = ()> {}
impl<K: Object + Resource<Scope = NamespaceResourceScope, DynamicType = ()>> Namespaced for K {}

pub fn as_paddock() -> PatchParams {
    PatchParams::apply(FIELD_MANAGER)
}

/// Server-side apply to the object with `uid`, or with `None` to one that does not exist yet.
pub async fn apply<K: Object>(api: &Api<K>, mut object: K, uid: Option<&str>) -> kube::Result<K> {
    match uid {
        Some(uid) => object.meta_mut().uid = Some(uid.into()),
        // Apply has no create-only form. But creation ignores this version, and no object has it.
        None => object.meta_mut().resource_version = Some("1".into()),
    }
    api.patch(&object.name_any(), &as_paddock().force(), &Patch::Apply(&object)).await
}

/// Applies `wanted` over `live`, or in its place if that cannot be altered.
pub async fn secret(api: &Api<Secret>, wanted: Secret, mut live: Option<Secret>) -> kube::Result<()> {
    let is_fixed =
        |live: &mut Secret| live.immutable == Some(true) || wanted.type_.is_some() && live.type_ != wanted.type_;
    if let Some(unalterable) = live.take_if(is_fixed) {
        delete(api, &unalterable.metadata).await?;
    }
    apply(api, wanted, live.as_ref().and_then(|live| live.metadata.uid.as_deref())).await.map(drop)
}

/// A status is also our memory, so it is not written over one that we have not seen.
pub async fn status<K: Object<DynamicType = ()>>(api: &Api<K>, seen: &K, status: &impl Serialize) -> kube::Result<()> {
    let metadata = json!({"resourceVersion": seen.resource_version()});
    let patch =
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "status": status});
    api.patch_status(&seen.name_any(), &as_paddock().force(), &Patch::Apply(patch)).await.map(drop)
}

pub async fn finalizer<K: Object>(api: &Api<K>, seen: &K, ours: &str, present: bool) -> kube::Result<()> {
    let others = seen.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != ours);
    let finalizers: Vec<&str> = others.chain(present.then_some(ours)).collect();
    let patch = json!({"metadata": {"resourceVersion": seen.resource_version(), "finalizers": finalizers}});
    api.patch(&seen.name_any(), &as_paddock(), &Patch::Merge(patch)).await.map(drop)
}

pub async fn delete<K: Object>(api: &Api<K>, object: &ObjectMeta) -> kube::Result<()> {
    let (name, uid) = (object.name.as_deref().unwrap_or_default(), object.uid.as_deref().unwrap_or_default());
    delete_with(api, name, only(uid, None)).await.map(drop)
}

/// Returns the object if it lingers. One that is gone already counts as deleted.
pub async fn delete_with<K: Object>(api: &Api<K>, name: &str, params: DeleteParams) -> kube::Result<Option<K>> {
    match api.delete(name, &params).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        outcome => outcome.map(|answer| answer.left()),
    }
}

pub fn only(uid: &str, version: Option<&str>) -> DeleteParams {
    DeleteParams::default()
        .preconditions(Preconditions { uid: Some(uid.into()), resource_version: version.map(Into::into) })
}

/// Whether a write failed only because the object has changed or gone since we looked.
pub fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}
