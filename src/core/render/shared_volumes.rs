//! A hostPath or a claim outlives a pod, and other pods mount it too. Where one holds the work
//! directory or Docker's data, each pod gets a directory of its own on it, and a sidecar that removes that.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{
    Container, ExecAction, Lifecycle, LifecycleHandler, PodSpec, ResourceRequirements, SecurityContext, VolumeMount,
};
use paddock_api::{RunnerPoolSpec, names::VOLUMES_CONTAINER, outlives_its_pod};
use paddock_protocol::layout;

use super::{
    agent,
    parts::{literal, mount, mounted_at, offer_pod_uid, quantities},
};

/// A volume's name, and the directory in it that a mount shows.
type Source = (String, Option<String>);

fn source(mount: &VolumeMount) -> Option<Source> {
    // A mount with its own `subPathExpr` is assumed to give each pod its own directory already.
    mount.sub_path_expr.is_none().then(|| (mount.name.clone(), mount.sub_path.clone().filter(|path| !path.is_empty())))
}

pub fn divide(pod: &mut PodSpec, runner: &mut Container, spec: &RunnerPoolSpec, agent: &str) {
    let outlives_pod = |(name, _): &Source| {
        pod.volumes.iter().flatten().any(|volume| volume.name == *name && outlives_its_pod(volume))
    };
    let work = mounted_at(runner, &spec.work_directory()).and_then(source);
    let sidecars = || pod.init_containers.iter().flatten();
    let daemon = sidecars().find(|container| mounted_at(container, layout::DOCKER_DATA).is_some());
    let docker_data = daemon.and_then(|daemon| source(mounted_at(daemon, layout::DOCKER_DATA)?));
    let shared: BTreeSet<Source> = work.into_iter().chain(docker_data).filter(outlives_pod).collect();
    if shared.is_empty() {
        return;
    }
    let sidecar = sidecar(runner, &shared, agent, daemon.is_some());
    let containers = pod.init_containers.get_or_insert_default();
    for container in containers.iter_mut().chain([runner]) {
        confine(container, &shared);
    }
    // The first sidecar to start is the last to stop, and by then nothing writes to the directories.
    containers.insert(0, sidecar);
}

fn confine(container: &mut Container, shared: &BTreeSet<Source>) {
    let mut is_confined = false;
    for mount in container.volume_mounts.iter_mut().flatten() {
        let Some((_, parent)) = source(mount).filter(|source| shared.contains(source)) else { continue };
        let parent = parent.map(|parent| format!("{}/", literal(&parent))).unwrap_or_default();
        let own = format!("{}$({})", layout::POD_DIRECTORY_PREFIX, layout::POD_UID_VARIABLE);
        (mount.sub_path, mount.sub_path_expr) = (None, Some(format!("{parent}{own}/{}", layout::POD_DATA)));
        is_confined = true;
    }
    if is_confined {
        offer_pod_uid(container);
    }
}

/// The sidecar uses the runner's image and user so that it can remove a job's files, or root for dockerd's files.
fn sidecar(runner: &Container, shared: &BTreeSet<Source>, agent: &str, has_docker: bool) -> Container {
    let mounts = shared.iter().enumerate().map(|(index, (volume, sub_path))| VolumeMount {
        sub_path: sub_path.clone(),
        ..mount(volume, &format!("/{VOLUMES_CONTAINER}/{index}"))
    });
    let command = |flag: Option<&str>| {
        let words = [literal(agent), "volumes".into()].into_iter().chain(flag.map(Into::into));
        Some(words.chain(mounts.clone().map(|mount| mount.mount_path)).collect())
    };
    let root = SecurityContext { run_as_user: Some(0), run_as_non_root: Some(false), ..SecurityContext::default() };
    // The kubelet starts no later container until this hook has ended.
    let post_start =
        LifecycleHandler { exec: Some(ExecAction { command: command(Some("--prepare")) }), ..Default::default() };
    // The sidecar sets limits only if the runner does, because only then can a quota be requiring them.
    let has_limits = runner.resources.as_ref().is_some_and(|resources| resources.limits.is_some());
    let amounts = if has_limits { quantities("100m", "64Mi") } else { quantities("5m", "16Mi") };
    let mut sidecar = Container {
        name: VOLUMES_CONTAINER.into(),
        image: runner.image.clone(),
        image_pull_policy: runner.image_pull_policy.clone(),
        restart_policy: Some("Always".into()),
        command: command(None),
        lifecycle: Some(Lifecycle { post_start: Some(post_start), ..Lifecycle::default() }),
        security_context: if has_docker { Some(root) } else { runner.security_context.clone() },
        resources: Some(ResourceRequirements {
            limits: amounts.clone().filter(|_| has_limits),
            requests: amounts,
            claims: None,
        }),
        volume_mounts: Some(mounts.clone().chain([mount(agent::VOLUME, layout::DIRECTORY)]).collect()),
        ..Container::default()
    };
    offer_pod_uid(&mut sidecar);
    sidecar
}
