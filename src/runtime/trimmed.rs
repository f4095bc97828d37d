//! Parses objects that other people can write. An unreadable object is skipped, so that it cannot fail a
//! whole list or watch. `managedFields` is never parsed: its author can nest it deeper than the
//! parser allows, and together with a pod's containers it would take nearly all of the controller's memory.

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug};

use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{Pod, ServiceAccount},
    },
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, OwnerReference, Time},
};
use kube::{Resource, core::PartialObjectMeta, runtime::watcher::Event};
use paddock_api::{RunnerPool, class::RunnerClass, names::annotation, quota::RunnerQuota, task::RunnerTask};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, value::MapDeserializer},
};
use serde_json::value::{RawValue, to_raw_value};
use tracing::error;

/// A page is parsed whole before it is summarized, so its size sets the controller's peak memory use.
pub const PAGE: u32 = 25;

#[derive(Clone, Debug)]
pub enum Trimmed<K> {
    Read(K),
    Unreadable { metadata: Box<ObjectMeta>, cause: String },
}

pub trait Trim: Resource<DynamicType = ()> + DeserializeOwned {
    /// The part of the spec that is kept.
    type Spec: DeserializeOwned + Serialize;
}

type Whole = Box<RawValue>;

impl Trim for RunnerPool {
    type Spec = Whole;
}

impl Trim for RunnerTask {
    type Spec = Whole;
}

impl<K: Resource<DynamicType = ()>> Trim for PartialObjectMeta<K> {
    type Spec = Whole;
}

impl Trim for RunnerClass {
    type Spec = Whole;
}

impl Trim for RunnerQuota {
    type Spec = Whole;
}

impl Trim for k8s_openapi::api::core::v1::ResourceQuota {
    type Spec = Whole;
}

impl Trim for ServiceAccount {
    type Spec = Whole;
}

impl Trim for Pod {
    type Spec = PodSpec;
}

impl Trim for Deployment {
    type Spec = DeploymentSpec;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    #[serde(default)]
    containers: Vec<Container>,
    init_containers: Option<Vec<Container>>,
    scheduling_gates: Option<Vec<k8s_openapi::api::core::v1::PodSchedulingGate>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    name: String,
    image: Option<String>,
    restart_policy: Option<String>,
    resources: Option<Whole>,
}

#[derive(Serialize, Deserialize)]
pub struct DeploymentSpec {
    replicas: Option<i32>,
    paused: Option<bool>,
    #[serde(default)]
    template: PodTemplate,
}

#[derive(Default, Serialize, Deserialize)]
struct PodTemplate {
    metadata: Option<Annotated>,
}

#[derive(Serialize, Deserialize)]
struct Annotated {
    annotations: Option<BTreeMap<String, String>>,
}

impl<K: Resource<DynamicType = ()>> Trimmed<K> {
    pub fn read(self) -> Option<K> {
        match self {
            Self::Read(object) => Some(object),
            Self::Unreadable { metadata, cause } => {
                let (namespace, name) = (metadata.namespace, metadata.name);
                error!(kind = %K::kind(&()), namespace, name, "this object cannot be read, and is skipped: {cause}");
                None
            }
        }
    }
}

/// Unwraps the object in a watch event. Returns `None` if the object cannot be read.
pub fn readable<K: Trim>(event: Event<Trimmed<K>>) -> Option<Event<K>> {
    Some(match event {
        Event::Apply(object) => Event::Apply(object.read()?),
        Event::Delete(object) => Event::Delete(object.read()?),
        Event::InitApply(object) => Event::InitApply(object.read()?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

/// Shrinks a pool or task that is cached whole. Nothing reads the rest of its metadata, whose size has no bound.
pub fn drop_unused_metadata(metadata: &mut ObjectMeta) {
    const LONGEST_STATUS: usize = 32 << 10;
    (metadata.labels, metadata.owner_references) = (None, None);
    for annotations in metadata.annotations.iter_mut() {
        annotations.retain(|key, value| key == annotation::FINISHED_RUN && value.len() <= LONGEST_STATUS);
    }
}

/// Adapts a watch handler to [`Trimmed`] objects, skipping those that cannot be read.
pub fn skipping_unreadable<K: Trim>(mut handle: impl FnMut(Event<K>)) -> impl FnMut(Event<Trimmed<K>>) {
    move |event| readable(event).into_iter().for_each(&mut handle)
}

impl<'de, K: Trim> Deserialize<'de> for Trimmed<K> {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        let mut fields = BTreeMap::<String, Whole>::deserialize(text)?;
        let metadata = fields.remove("metadata").map_or(Ok(ObjectMeta::default()), |raw| Metadata::deserialize(&*raw));
        let (metadata, object) = match metadata {
            Ok(metadata) => (metadata, without_metadata::<K>(fields)),
            Err(error) => (ObjectMeta::default(), Err(error)),
        };
        Ok(match object {
            Ok(mut object) => {
                *object.meta_mut() = metadata;
                Self::Read(object)
            }
            Err(error) => Self::Unreadable { metadata: metadata.into(), cause: error.to_string() },
        })
    }
}

fn without_metadata<K: Trim>(mut fields: BTreeMap<String, Whole>) -> serde_json::Result<K> {
    if let Some(spec) = fields.get_mut("spec") {
        *spec = to_raw_value(&serde_json::from_str::<K::Spec>(spec.get())?)?;
    }
    fields.insert("metadata".into(), to_raw_value(&ObjectMeta::default())?);
    K::deserialize(MapDeserializer::new(fields.iter().map(|(name, value)| (name.as_str(), &**value))))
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

impl<K: Resource<DynamicType = ()>> Resource for Trimmed<K> {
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

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Read(object) => object.meta(),
            Self::Unreadable { metadata, .. } => metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Read(object) => object.meta_mut(),
            Self::Unreadable { metadata, .. } => metadata,
        }
    }
}

#[cfg(test)]
mod tests {

    use k8s_openapi::api::core::v1::Secret;
    use kube::core::{ObjectList, WatchEvent};
    use paddock_core::{pod::RunnerPod, pool::deployment::PoolDeployment};

    use super::*;

    fn summary<K: Trim, T: Debug>(summarize: fn(&K) -> T, json: &str) -> String {
        format!("{:?}", summarize(&serde_json::from_str::<Trimmed<K>>(json).unwrap().read().unwrap()))
    }

    fn assert_same_summary<K: Trim + DeserializeOwned, T: Debug>(summarize: fn(&K) -> T, yaml: &str, showing: &str) {
        let json = serde_saphyr::from_str::<serde_json::Value>(yaml).unwrap().to_string();
        let (trimmed, whole) =
            (summary(summarize, &json), format!("{:?}", summarize(&serde_json::from_str(&json).unwrap())));
        assert!(trimmed == whole && trimmed.contains(showing), "{trimmed}\n{whole}");
    }

    #[test]
    fn a_trimmed_object_has_the_summary_of_the_whole() {
        let pod = "
            metadata: {name: a, uid: u, deletionTimestamp: '2026-01-01T00:00:00Z', deletionGracePeriodSeconds: 5,
              labels: {paddock.dev/warm: a}, managedFields: [{manager: m}]}
            spec: {nodeName: n1, containers: [{name: runner}], initContainers: [{name: dind, image: i, restartPolicy: Always}]}
            status: {initContainerStatuses: [{name: dind, image: i, imageID: i@d, ready: true, restartCount: 0, state: {running: {}}}]}";
        assert_same_summary(RunnerPod::of, pod, r#"running: ["dind"]"#);
        let deployment = "
            metadata: {name: a, generation: 2, managedFields: [{manager: m}]}
            spec: {replicas: 3, paused: true, selector: {}, template: {}}
            status: {observedGeneration: 2}";
        assert_same_summary(PoolDeployment::of, deployment, "replicas: 3, paused: true");
    }

    #[test]
    fn no_object_ends_a_list_or_a_watch() {
        fn names<K: Trim + Clone>(spec: &str) -> Vec<Option<String>> {
            let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(200), "}".repeat(200));
            let item = format!(
                r#"{{"metadata": {{"name": "deep", "managedFields": [{{"fieldsV1": {deep}}}]}}, "spec": {}}}"#,
                spec.replace("DEEP", &deep)
            );
            serde_json::from_str::<WatchEvent<Trimmed<K>>>(&format!(r#"{{"type": "ADDED", "object": {item}}}"#))
                .unwrap();
            let list: ObjectList<Trimmed<K>> =
                serde_json::from_str(&format!(r#"{{"metadata": {{}}, "items": [{item}]}}"#)).unwrap();
            list.into_iter().filter_map(Trimmed::read).map(|object| object.meta().name.clone()).collect()
        }
        for read in [
            names::<PartialObjectMeta<Secret>>("{}"),
            names::<Deployment>("{}"),
            names::<RunnerPool>(r#"{"organization": "acme"}"#),
            names::<RunnerTask>(r#"{"script": "true"}"#),
        ] {
            assert_eq!(read, [Some("deep".into())]);
        }
        assert_eq!(names::<RunnerPool>(r#"{"template": DEEP}"#), []);
        assert_eq!(names::<RunnerTask>(r#"{"retries": "many"}"#), []);
    }

    #[test]
    fn no_text_in_an_object_makes_its_summary_large() {
        let huge = "x".repeat(250_000);
        let keys = ["pool-uid", "revision", "agent", "registration", "runner-group", "hold-for", "other"];
        let mut annotations: BTreeMap<_, _> = keys.map(|key| (format!("paddock.dev/{key}"), huge.clone())).into();
        annotations.insert("paddock.dev/report".into(), serde_json::json!({"job": {"name": huge}}).to_string());
        let owners = [serde_json::json!({"kind": "ReplicaSet", "name": huge, "uid": huge, "controller": true})];
        let metadata = serde_json::json!({"annotations": annotations, "ownerReferences": owners, "finalizers": [huge]});
        let json = serde_json::json!({"metadata": metadata, "spec": {}}).to_string();
        for kept in [summary(RunnerPod::of, &json), summary(PoolDeployment::of, &json)] {
            assert!(kept.len() < 4000, "{} bytes", kept.len());
        }
    }
}
