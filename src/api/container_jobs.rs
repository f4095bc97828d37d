//! The `containerJobs` field, and its checks.

use k8s_openapi::api::core::v1::{Container, PodSpec, Volume};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{names, review::Review};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ContainerJobs {}

impl ContainerJobs {
    /// Kubernetes gives an ephemeral container only whole volumes, so the work directory must be one.
    pub(super) fn check_work_volume(pod: Option<&PodSpec>, given: Option<&Volume>, path: &str, review: &mut Review) {
        let runner = pod.and_then(|pod| pod.containers.iter().find(|it| it.name == names::RUNNER_CONTAINER));
        let mut mounts = runner.into_iter().flat_map(|runner| runner.volume_mounts.iter().flatten());
        let mount = mounts.find(|mount| mount.mount_path.trim_end_matches('/') == path);
        let name = mount.map_or(names::WORK_VOLUME, |mount| &mount.name);
        let listed = pod.and_then(|pod| pod.volumes.iter().flatten().find(|volume| volume.name == name));
        let is_a_part = mount.is_some_and(|mount| mount.sub_path.is_some() || mount.sub_path_expr.is_some());
        if is_a_part || listed.or(given).is_some_and(outlives_its_pod) {
            review.refuse(
                if listed.is_some() || is_a_part { "spec.template.spec.volumes" } else { "spec.workVolume" },
                "with spec.containerJobs, the work directory must be a whole volume of the pod's own, or a job's services would see other jobs' files; use an emptyDir, or an ephemeral volume for a claim",
            );
        }
    }

    /// Checks the template's container named `job`.
    pub(super) fn check_container(field: &str, job: &Container, review: &mut Review) {
        for (name, is_set) in [
            ("image", job.image.is_some()),
            ("command", job.command.is_some()),
            ("args", job.args.is_some()),
            ("lifecycle", job.lifecycle.is_some()),
            ("startupProbe", job.startup_probe.is_some()),
            ("livenessProbe", job.liveness_probe.is_some()),
            ("readinessProbe", job.readiness_probe.is_some()),
        ] {
            if is_set {
                let cure = "with spec.containerJobs, this container runs whatever image a workflow names; remove the field, or give the container another name";
                review.refuse(format!("{field}.{name}"), cure);
            }
        }
    }
}

pub fn outlives_its_pod(volume: &Volume) -> bool {
    // Kubernetes treats a volume with only a name as an emptyDir.
    let names_a_source = *volume != Volume { name: volume.name.clone(), ..Volume::default() };
    names_a_source && volume.empty_dir.is_none() && volume.ephemeral.is_none()
}
