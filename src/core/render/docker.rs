//! dockerd as a native sidecar. It resolves a job's bind mounts in its own file system, so it needs
//! the work directory and the runner's `externals` at the paths that the runner has them.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, VolumeMount};
use paddock_api::{Docker, RunnerPoolSpec, names};
use paddock_protocol::layout;

use super::{
    agent,
    installation::Installation,
    parts::{empty_dir, literal, mount, mount_if_free, mounted_at, resources_for_jobs, share_files},
};

const SOCKET_VOLUME: &str = "paddock-docker-socket";
const EXTERNALS_VOLUME: &str = "paddock-docker-externals";
/// Overlay file systems do not stack, so images need a volume outside the container's own file system.
const DATA_VOLUME: &str = "paddock-docker-data";

pub fn add(pod: &mut PodSpec, runner: &mut Container, spec: &RunnerPoolSpec, installation: &Installation) {
    let sidecars = pod.init_containers.get_or_insert_default();
    let Some(docker) = &spec.docker else {
        // A runner that runs from the agent's volume mounts `externals` by a path there, so dockerd needs it too.
        let externals = format!("{}/externals", spec.runner_directory());
        let is_dockerd = |it: &&mut Container| it.restart_policy.is_some() && mounted_at(it, &externals).is_some();
        for dind in sidecars.iter_mut().filter(is_dockerd) {
            mount_if_free(dind, mount(agent::VOLUME, layout::DIRECTORY));
        }
        if sidecars.iter().any(|it| it.name == names::DOCKER_CONTAINER && it.restart_policy.is_some()) {
            await_their_dockerd(runner);
        }
        return;
    };
    let theirs = sidecars.iter().position(|container| container.name == names::DOCKER_CONTAINER);
    let mut dind = daemon(theirs.map(|index| sidecars.remove(index)).unwrap_or_default(), docker, installation);
    let volumes = share(runner, &mut dind, spec);
    sidecars.insert(theirs.unwrap_or(sidecars.len()), dind);
    pod.volumes.get_or_insert_default().extend(volumes.into_iter().map(empty_dir));

    let groups = pod.security_context.get_or_insert_default().supplemental_groups.get_or_insert_default();
    let socket_group = if docker.rootless { layout::ROOTLESS_DOCKER_USER } else { layout::DOCKER_GROUP };
    groups.extend(Some(socket_group).filter(|group| !groups.contains(group)));
    if docker.rootless {
        // Root in one of Docker's containers is dockerd's user, which must be able to write to the workspace.
        share_files(pod, layout::ROOTLESS_DOCKER_USER);
    }
}

/// Has the agent wait for the template's own dockerd, if the runner's container is set up to reach it.
fn await_their_dockerd(runner: &mut Container) {
    let has = |name| runner.env.iter().flatten().any(|variable| variable.name == name);
    if (has("DOCKER_HOST") || mounted_at(runner, layout::DOCKER_RUN).is_some()) && !has(layout::DOCKER_WAIT_VARIABLE) {
        let wait = EnvVar { name: layout::DOCKER_WAIT_VARIABLE.into(), value: Some("120".into()), value_from: None };
        runner.env.get_or_insert_default().push(wait);
    }
}

fn daemon(mut dind: Container, docker: &Docker, installation: &Installation) -> Container {
    dind.name = names::DOCKER_CONTAINER.into();
    dind.restart_policy = Some("Always".into());
    let image = if docker.rootless { &installation.rootless_docker_image } else { &installation.docker_image };
    dind.image.get_or_insert_with(|| image.clone());
    dind.resources.get_or_insert_with(resources_for_jobs);
    let security = dind.security_context.get_or_insert_default();
    security.privileged.get_or_insert(true);
    // dockerd's user does not depend on the one that the pod's security context sets for the runner.
    security.run_as_user.get_or_insert(if docker.rootless { layout::ROOTLESS_DOCKER_USER } else { 0 });
    security.run_as_non_root = Some(docker.rootless);
    if docker.rootless {
        security.run_as_group.get_or_insert(layout::ROOTLESS_DOCKER_USER);
    }

    let mut flags: Vec<String> = docker.mtu.iter().map(|mtu| format!("--mtu={mtu}")).collect();
    flags.extend(docker.rootless.then(|| "--rootless".into()));
    flags.extend(docker.registry_mirrors.iter().map(|mirror| literal(&format!("--registry-mirror={mirror}"))));
    if installation.network.is_some() {
        // The runner's container supplies the settings, and a startup probe on dockerd would keep it from starting.
        flags.push("--await-network".into());
        dind.startup_probe = None;
    }
    let their_flags = Docker::flags_of(&dind).into_iter().cloned();
    dind.args = Some(flags.into_iter().chain(["--".into()]).chain(their_flags).collect());
    dind.command = Some(vec![layout::PROGRAM.into(), "dockerd".into()]);
    dind
}

/// Mounts what the two containers must both see, and returns the volumes that this needs.
fn share(runner: &mut Container, dind: &mut Container, spec: &RunnerPoolSpec) -> Vec<&'static str> {
    let mut volumes = Vec::new();
    let theirs = mounted_at(dind, layout::DOCKER_RUN).or(mounted_at(runner, layout::DOCKER_RUN)).cloned();
    volumes.extend(theirs.is_none().then_some(SOCKET_VOLUME));
    let socket = theirs.unwrap_or_else(|| mount(SOCKET_VOLUME, layout::DOCKER_RUN));
    mount_if_free(runner, socket.clone());
    mount_if_free(dind, socket);

    // dockerd needs the work directory, and whatever is mounted inside it, such as a tool cache.
    let work = format!("{}/", spec.work_directory());
    let is_work = |mount: &&VolumeMount| format!("{}/", mount.mount_path).starts_with(&work);
    for mount in runner.volume_mounts.iter().flatten().filter(is_work) {
        mount_if_free(dind, mount.clone());
    }
    let externals = mount(EXTERNALS_VOLUME, &format!("{}/externals", spec.runner_directory()));
    if spec.capabilities().driver.is_none() && mount_if_free(dind, externals) {
        mount_if_free(runner, mount(EXTERNALS_VOLUME, layout::EXTERNALS));
        volumes.push(EXTERNALS_VOLUME);
    }
    volumes.extend(mount_if_free(dind, mount(DATA_VOLUME, layout::DOCKER_DATA)).then_some(DATA_VOLUME));
    mount_if_free(dind, mount(agent::VOLUME, layout::DIRECTORY));
    volumes
}
