//! The store's Deployment and its claim. The controller creates them, so that an install succeeds even where no
//! volume can be had.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy},
        core::v1::{
            Affinity, Container, ContainerPort, EnvFromSource, EnvVar, EnvVarSource, HTTPGetAction,
            PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimVolumeSource, PodSpec,
            PodTemplateSpec, Probe, SecretEnvSource, SecretKeySelector, Volume, VolumeResourceRequirements,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use paddock_api::{
    names::{label, port, store_path, system},
    quantities::amount,
};

use super::parts::{literal, mount, share_files};
use crate::cache::Limits;

pub const DIRECTORY: &str = "/var/lib/paddock";
const VOLUME: &str = "data";
/// The user of Paddock's image.
const USER: i64 = 65532;

pub struct Store<'a> {
    /// The controller's pod and its container. The store has the same image, resources, restrictions and choice of nodes.
    pub pod: &'a PodSpec,
    pub container: &'a Container,
    pub assigns_uids: bool,
    /// The Secret that has the store's certificate and the controller's token, as variables.
    pub credentials: &'a str,
    pub retention_days: u16,
    /// The Secret that has a PostgreSQL server's address, and the number of replicas that use it.
    pub postgres: Option<(&'a str, u16)>,
    pub cache: Limits,
    pub bucket: Option<Bucket<'a>>,
}

/// Where the cache is kept instead of on the volume.
pub struct Bucket<'a> {
    pub url: &'a str,
    /// The Secret that has the bucket's settings and keys, as variables.
    pub secret: Option<&'a str>,
    /// The service account that a cloud has given access to the bucket.
    pub service_account: Option<&'a str>,
}

pub fn metadata(name: &str) -> ObjectMeta {
    let labels = selector().into_iter().chain([(label::MANAGED_BY.into(), "paddock".into())]).collect();
    ObjectMeta { name: Some(name.into()), labels: Some(labels), ..ObjectMeta::default() }
}

fn selector() -> BTreeMap<String, String> {
    [("app.kubernetes.io/name".into(), system::STORE.into())].into()
}

pub fn claim(size: &str, storage_class: Option<&str>) -> PersistentVolumeClaim {
    let requests = Some([("storage".into(), Quantity(size.into()))].into());
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        resources: Some(VolumeResourceRequirements { requests, limits: None }),
        storage_class_name: storage_class.map(Into::into),
        ..PersistentVolumeClaimSpec::default()
    };
    PersistentVolumeClaim { metadata: metadata(system::STORE), spec: Some(spec), status: None }
}

pub fn requested_bytes(claim: &PersistentVolumeClaim) -> Option<u64> {
    let requests = claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?;
    amount(&requests.get("storage")?.0).map(|bytes| bytes as u64)
}

impl Store<'_> {
    pub fn deployment(&self) -> Deployment {
        let template = PodTemplateSpec {
            metadata: Some(ObjectMeta { name: None, ..metadata(system::STORE) }),
            spec: Some(self.pod()),
        };
        let spec = DeploymentSpec {
            replicas: Some(self.postgres.map_or(1, |(_, replicas)| replicas.into())),
            selector: LabelSelector { match_labels: Some(selector()), ..LabelSelector::default() },
            // A volume serves one node at a time, and the backlog covers the gap.
            strategy: Some(DeploymentStrategy { type_: Some("Recreate".into()), rolling_update: None }),
            revision_history_limit: Some(1),
            template,
            ..DeploymentSpec::default()
        };
        Deployment { metadata: metadata(system::STORE), spec: Some(spec), status: None }
    }

    fn pod(&self) -> PodSpec {
        let controller = self.pod.clone();
        let node_affinity = controller.affinity.and_then(|affinity| affinity.node_affinity);
        let mut pod = PodSpec {
            automount_service_account_token: Some(false),
            service_account_name: self.bucket.as_ref().and_then(|it| it.service_account).map(Into::into),
            enable_service_links: Some(false),
            termination_grace_period_seconds: Some(10),
            affinity: node_affinity.map(|it| Affinity { node_affinity: Some(it), ..Affinity::default() }),
            node_selector: controller.node_selector,
            tolerations: controller.tolerations,
            priority_class_name: controller.priority_class_name,
            image_pull_secrets: controller.image_pull_secrets,
            security_context: controller.security_context,
            containers: vec![self.container()],
            ..PodSpec::default()
        };
        if self.postgres.is_none() {
            let claim = PersistentVolumeClaimVolumeSource { claim_name: system::STORE.into(), read_only: None };
            pod.volumes =
                Some(vec![Volume { name: VOLUME.into(), persistent_volume_claim: Some(claim), ..Volume::default() }]);
            if !self.assigns_uids {
                share_files(&mut pod, USER);
            }
        }
        pod
    }

    fn container(&self) -> Container {
        let variable = |name: &str| EnvVar { name: name.into(), ..EnvVar::default() };
        let settings = [
            ("PADDOCK_STORE_RETENTION_DAYS", self.retention_days.to_string()),
            ("PADDOCK_CACHE_BYTES", self.cache.bytes.to_string()),
            ("PADDOCK_CACHE_REPOSITORY_BYTES", self.cache.repository_bytes.to_string()),
            ("PADDOCK_CACHE_UNUSED_DAYS", self.cache.unused_days.to_string()),
            // With a heap for each thread, each would keep its own buffers for uploads.
            ("MALLOC_ARENA_MAX", "1".into()),
        ];
        let bucket = self.bucket.as_ref().map(|bucket| ("PADDOCK_CACHE_URL", literal(bucket.url)));
        let settings =
            settings.into_iter().chain(bucket).map(|(name, value)| EnvVar { value: Some(value), ..variable(name) });
        let url = self.postgres.map(|(secret, _)| {
            let key = SecretKeySelector { name: secret.into(), key: "url".into(), optional: None };
            let source = EnvVarSource { secret_key_ref: Some(key), ..EnvVarSource::default() };
            EnvVar { value_from: Some(source), ..variable("PADDOCK_STORE_POSTGRES_URL") }
        });
        let secrets = self.bucket.as_ref().and_then(|bucket| bucket.secret).into_iter().chain([self.credentials]);
        let whole = |name: &str| EnvFromSource {
            secret_ref: Some(SecretEnvSource { name: name.into(), optional: None }),
            ..EnvFromSource::default()
        };
        let ready = HTTPGetAction {
            path: Some(store_path::READY.into()),
            port: IntOrString::Int(port::STORE.into()),
            scheme: Some("HTTPS".into()),
            ..HTTPGetAction::default()
        };
        let probe =
            Probe { http_get: Some(ready), period_seconds: Some(3), timeout_seconds: Some(5), ..Probe::default() };
        let port = |(name, number): (&str, u16)| ContainerPort {
            name: Some(name.into()),
            container_port: number.into(),
            ..ContainerPort::default()
        };
        Container {
            name: "store".into(),
            image: self.container.image.clone(),
            image_pull_policy: self.container.image_pull_policy.clone(),
            security_context: self.container.security_context.clone(),
            args: Some(vec!["store".into()]),
            env: Some(settings.chain(url).collect()),
            env_from: Some(secrets.map(whole).collect()),
            ports: Some([("https", port::STORE), ("cache", port::CACHE)].map(port).into()),
            readiness_probe: Some(probe),
            resources: self.container.resources.clone(),
            volume_mounts: self.postgres.is_none().then(|| vec![mount(VOLUME, DIRECTORY)]),
            ..Container::default()
        }
    }
}

/// Says what keeps the store from running, if its claim does.
pub fn missing_volume(claim: &PersistentVolumeClaim) -> Option<String> {
    claim.status.as_ref()?.phase.as_ref().filter(|phase| *phase != "Bound")?;
    let (namespace, name) = (claim.metadata.namespace.as_deref().unwrap_or_default(), system::STORE);
    Some(match &claim.spec.as_ref()?.storage_class_name {
        None => format!(
            "its claim {namespace}/{name} has no volume, because the cluster has no default StorageClass; have an administrator mark one as the default, or set the chart's store.storageClassName or store.postgresSecret"
        ),
        Some(class) => format!(
            "its claim {namespace}/{name} has no volume of StorageClass {class:?} yet; see kubectl -n {namespace} describe pvc {name}"
        ),
    })
}
