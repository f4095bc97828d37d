//! Small pieces of a pod, and ways to add one only where the template has none.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use k8s_openapi::{
    api::core::v1::{
        Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, ObjectFieldSelector, ResourceRequirements, Volume,
        VolumeMount,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use paddock_protocol::layout::POD_UID_VARIABLE;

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
        let field_ref = Some(ObjectFieldSelector { field_path: "metadata.uid".into(), api_version: None });
        let value_from = Some(EnvVarSource { field_ref, ..EnvVarSource::default() });
        variables.push(EnvVar { name: POD_UID_VARIABLE.into(), value: None, value_from });
    }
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
