//! Reads of a watched pod or Deployment only what its digest uses. The rest, `managedFields` and the
//! containers above all, is most of its text and would be nearly all of its memory.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::{Container, Pod, PodSpec},
    },
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, OwnerReference, Time},
};
use kube::{Resource, runtime::watcher::Event};
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug)]
pub struct Lean<K>(K);

/// Lets a handler of whole objects take lean ones.
pub fn feeding<K>(mut handle: impl FnMut(Event<K>)) -> impl FnMut(Event<Lean<K>>) {
    move |event| super::map(event, |Lean(object)| Some(object)).into_iter().for_each(&mut handle)
}

impl<'de> Deserialize<'de> for Lean<Pod> {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            node_name: Option<String>,
            init_containers: Vec<InitContainer>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct InitContainer {
            name: String,
            restart_policy: Option<String>,
        }
        let Object { metadata, spec: Spec { node_name, init_containers }, status } = Object::deserialize(text)?;
        let whole = |InitContainer { name, restart_policy }| Container { name, restart_policy, ..Container::default() };
        let init_containers = Some(init_containers.into_iter().map(whole).collect());
        Ok(Self(Pod { metadata, spec: Some(PodSpec { node_name, init_containers, ..PodSpec::default() }), status }))
    }
}

impl<'de> Deserialize<'de> for Lean<Deployment> {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Spec {
            replicas: Option<i32>,
            strategy: Option<DeploymentStrategy>,
        }
        let Object { metadata, spec: Spec { replicas, strategy }, status } = Object::deserialize(text)?;
        let spec = Some(DeploymentSpec { replicas, strategy, ..DeploymentSpec::default() });
        Ok(Self(Deployment { metadata, spec, status }))
    }
}

#[derive(Deserialize)]
struct Object<Spec, Status> {
    #[serde(with = "Metadata")]
    metadata: ObjectMeta,
    spec: Spec,
    status: Option<Status>,
}

#[derive(Deserialize)]
#[serde(remote = "ObjectMeta", rename_all = "camelCase")]
struct Metadata {
    annotations: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    generate_name: Option<String>,
    generation: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    #[serde(skip)]
    managed_fields: Option<Vec<ManagedFieldsEntry>>,
    name: Option<String>,
    namespace: Option<String>,
    owner_references: Option<Vec<OwnerReference>>,
    resource_version: Option<String>,
    self_link: Option<String>,
    uid: Option<String>,
}

impl<K: Resource<DynamicType = ()>> Resource for Lean<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind(kind: &()) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &()) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &()) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &()) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.meta_mut()
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;

    use super::*;
    use crate::{
        pool::{RunnerPod, WarmSet},
        runtime::Indexed,
    };

    fn digests_alike<T: Indexed<Source: DeserializeOwned> + std::fmt::Debug>(yaml: &str, showing: &str)
    where
        Lean<T::Source>: DeserializeOwned,
    {
        let json: serde_json::Value = serde_saphyr::from_str(yaml).unwrap();
        let Lean(lean) = Lean::<T::Source>::deserialize(&json).unwrap();
        assert!(lean.meta().managed_fields.is_none());
        let [lean, whole] = [lean, Deserialize::deserialize(&json).unwrap()].map(|it| format!("{:?}", T::digest(&it)));
        assert!(lean == whole && lean.contains(showing), "{lean}\n{whole}");
    }

    #[test]
    fn a_lean_object_has_the_digest_of_the_whole() {
        let pod = "
            metadata: {name: a, uid: u, deletionTimestamp: '2026-01-01T00:00:00Z', deletionGracePeriodSeconds: 5,
              labels: {paddock.dev/warm: a}, managedFields: [{manager: m}]}
            spec: {nodeName: n1, containers: [{name: runner}], initContainers: [{name: dind, restartPolicy: Always}]}
            status: {initContainerStatuses: [{name: dind, image: i, imageID: i, ready: true, restartCount: 0, state: {running: {}}}]}";
        digests_alike::<RunnerPod>(pod, r#"running: ["dind"]"#);
        let deployment = "
            metadata: {name: a, generation: 2, managedFields: [{manager: m}]}
            spec: {replicas: 3, selector: {}, template: {}, strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}}
            status: {replicas: 3, updatedReplicas: 1}";
        digests_alike::<WarmSet>(deployment, "replicas: 3, surge: 2, flush: false");
    }
}
