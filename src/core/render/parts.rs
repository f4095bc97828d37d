//! Small pieces of a pod, and ways to add one only where the template has none.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use k8s_openapi::{
    api::core::v1::{
        Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, ObjectFieldSelector, PodSpec, ResourceRequirements,
        Volume, VolumeMount,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use paddock_protocol::layout::POD_UID_VARIABLE;

use super::installation::Installation;

pub fn empty_dir(name: &str) -> Volume {
    Volume { name: name.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

pub fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..VolumeMount::default() }
}

pub fn mounted_at<'a>(container: &'a Container, path: &str) -> Option<&'a VolumeMount> {
    // In nearly every image, `/var/run` is a link to `/run`.
    let canonical = |path: &str| {
        Path::new(path)
            .strip_prefix("/var/run")
            .map_or_else(|_| PathBuf::from(path), |rest| Path::new("/run").join(rest))
    };
    container.volume_mounts.iter().flatten().find(|mount| canonical(&mount.mount_path) == canonical(path))
}

/// The innermost mount that `path` is inside of.
pub fn mount_above<'a>(container: &'a Container, path: &str) -> Option<&'a VolumeMount> {
    Path::new(path).ancestors().skip(1).find_map(|above| mounted_at(container, above.to_str()?))
}

/// Adds `mount` unless something is mounted at its path already, and returns whether it was added.
pub fn mount_if_free(container: &mut Container, mount: VolumeMount) -> bool {
    let free = mounted_at(container, &mount.mount_path).is_none();
    if free {
        container.volume_mounts.get_or_insert_default().push(mount);
    }
    free
}

pub fn offer_pod_uid(container: &mut Container) {
    let variables = container.env.get_or_insert_default();
    if !variables.iter().any(|variable| variable.name == POD_UID_VARIABLE) {
        variables.push(from_field(POD_UID_VARIABLE, "metadata.uid"));
    }
}

/// A variable whose value is a field of the pod.
pub fn from_field(name: &str, path: &str) -> EnvVar {
    let field_ref = Some(ObjectFieldSelector { field_path: path.into(), api_version: None });
    EnvVar { name: name.into(), value: None, value_from: Some(EnvVarSource { field_ref, ..EnvVarSource::default() }) }
}

pub fn containers(pod: &PodSpec) -> impl Iterator<Item = &Container> {
    pod.init_containers.iter().flatten().chain(&pod.containers)
}

pub fn quantities(cpu: &str, memory: &str) -> Option<BTreeMap<String, Quantity>> {
    Some(BTreeMap::from([("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))]))
}

/// The requests of a container that runs jobs and sets no resources. GKE Autopilot makes the disk a limit too.
pub fn resources_for_jobs() -> ResourceRequirements {
    let amounts = [("cpu", "500m"), ("memory", "1Gi"), ("ephemeral-storage", "5Gi")];
    let requests = amounts.map(|(name, amount)| (name.into(), Quantity(amount.into())));
    ResourceRequirements { requests: Some(requests.into()), ..ResourceRequirements::default() }
}

/// Escapes `$`, because the kubelet would read `$(date)` as a variable reference, and `$$` as `$`.
pub fn literal(argument: &str) -> String {
    argument.replace('$', "$$")
}

/// The uid of `runner` in GitHub's image, unless the cluster would refuse it. The image gives the user by name, which
/// `runAsNonRoot` cannot check.
pub fn default_uid(pod: &PodSpec, installation: &Installation) -> Option<i64> {
    let has_uid = pod.security_context.as_ref().is_some_and(|context| context.run_as_user.is_some());
    (!has_uid && !installation.assigns_uids).then_some(1001)
}

/// Gives the pod's volumes to a group that all of its containers have, so that different users can share a workspace.
pub fn share_files(pod: &mut PodSpec, group: i64) {
    let context = pod.security_context.get_or_insert_default();
    context.fs_group.get_or_insert(group);
    // By default, the kubelet would walk through all the files of a large claim for each pod.
    context.fs_group_change_policy.get_or_insert_with(|| "OnRootMismatch".into());
}

/// Whether a resource is one that only a single container can have, such as a GPU.
pub fn is_device(resource: &str) -> bool {
    !matches!(resource, "cpu" | "memory" | "ephemeral-storage")
}

/// What the runner's container keeps once the job's has the pool's resources. A job that runs in the runner's
/// container still has the same limits, and it uses the idle container's requests, because a node shares out CPU and memory by pod.
pub fn remainder(pools: Option<&ResourceRequirements>) -> ResourceRequirements {
    let mut limits = pools.and_then(|resources| resources.limits.clone());
    limits.iter_mut().for_each(|limits| limits.retain(|name, _| !is_device(name)));
    let mut requests = quantities("100m", "64Mi");
    // Kubernetes would otherwise request as much as the limit.
    if limits.as_ref().is_some_and(|limits| limits.contains_key("ephemeral-storage")) {
        requests.get_or_insert_default().insert("ephemeral-storage".into(), Quantity("64Mi".into()));
    }
    ResourceRequirements { requests, limits, claims: None }
}
