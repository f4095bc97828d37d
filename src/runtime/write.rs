//! Writes with preconditions, so that none can change a different object that has the same name.

use std::fmt::Debug;

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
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

/// Makes a server-side apply to the object with `uid`. With `None`, the object must not exist yet.
pub async fn apply<K: Object>(api: &Api<K>, mut object: K, uid: Option<&str>) -> kube::Result<K> {
    match uid {
        Some(uid) => object.meta_mut().uid = Some(uid.into()),
        // Apply has no create-only form. A create ignores this version, and an update conflicts with it.
        None => object.meta_mut().resource_version = Some("1".into()),
    }
    api.patch(&object.name_any(), &as_paddock().force(), &Patch::Apply(&object)).await
}

/// Returns `None` if an object of that name exists. Any other conflict, such as one over a ResourceQuota, is an error.
pub async fn create_once<K: Object>(api: &Api<K>, object: &K) -> kube::Result<Option<K>> {
    match api.create(&PostParams::default(), object).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Applies `wanted` over `live`. If `live` is immutable or of another type, it is deleted first.
pub async fn secret(api: &Api<Secret>, wanted: Secret, mut live: Option<Secret>) -> kube::Result<()> {
    let is_fixed =
        |live: &mut Secret| live.immutable == Some(true) || wanted.type_.is_some() && live.type_ != wanted.type_;
    if let Some(unalterable) = live.take_if(is_fixed) {
        delete(api, &unalterable.metadata).await?;
    }
    apply(api, wanted, live.as_ref().and_then(|live| live.metadata.uid.as_deref())).await.map(drop)
}

/// The controller keeps state in the status, so this write fails if the object has changed since `seen`.
pub async fn status<K: Object<DynamicType = ()>>(api: &Api<K>, seen: &K, status: &impl Serialize) -> kube::Result<K> {
    let metadata = json!({"resourceVersion": seen.resource_version()});
    let patch =
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": metadata, "status": status});
    api.patch_status(&seen.name_any(), &as_paddock().force(), &Patch::Apply(patch)).await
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

/// Returns the object if it is still terminating. An object that is already gone counts as deleted.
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

/// Whether a write failed only because the object was changed or deleted after it was read.
pub fn is_conflict(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}
