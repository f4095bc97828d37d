//! Turns the dockerd of a RunnerDeployment or a RunnerSet, beside the runner or inside it, into `spec.docker`.

use k8s_openapi::api::core::v1::{Container, VolumeMount};
use paddock_api::names::DOCKER_CONTAINER;
use paddock_core::render::parts::{mount, mount_if_free};
use paddock_protocol::layout;
use serde_json::{Map, json};

use super::pod::Pod;
use crate::cli::import::{
    draft::Draft,
    fields::{Fields, append},
};

const OF_THE_SIDECAR: [&str; 3] = ["dockerEnv", "dockerdContainerResources", "dockerVolumeMounts"];

/// Returns a line for the runner's setup command, if it needs one.
pub fn convert(settings: &mut Fields, pod: &mut Pod, is_kubernetes_mode: bool, draft: &mut Draft) -> Option<String> {
    let is_within = settings.flag("dockerdWithinRunnerContainer") == Some(true);
    if settings.flag("dockerEnabled") == Some(false) && !is_within || is_kubernetes_mode {
        let unused =
            [&OF_THE_SIDECAR[..], &["dockerMTU", "dockerRegistryMirror", "dockerVarRunVolumeSizeLimit"]].concat();
        draft.leave(settings, &unused, "the runners have no Docker");
        return None;
    }
    let mut docker = Map::new();
    let mtu = settings.number("dockerMTU").or_else(|| pod.value_of("MTU").filter(|_| is_within)?.parse().ok());
    docker.extend(mtu.map(|mtu| ("mtu".into(), mtu.into())));
    let mirror = settings
        .text("dockerRegistryMirror")
        .or(pod.value_of("DOCKER_REGISTRY_MIRROR").filter(|_| is_within).map(Into::into));
    append(&mut docker, "registryMirrors", mirror.map(Into::into));
    draft.leave(settings, &["dockerVarRunVolumeSizeLimit"], "the volume of Docker's socket has no limit");
    let mut dind = if is_within { moved_out(settings, pod, draft) } else { sidecar(settings, pod, draft) };
    let has_rootless = |it: &Container| it.image.as_ref().is_some_and(|image| image.contains("rootless"));
    if has_rootless(if is_within { &pod.runner } else { &dind }) {
        docker.insert("rootless".into(), true.into());
    }
    draft.set("docker", docker);
    if pod.supply_if_mounted("var-run") {
        mount_if_free(&mut dind, mount("var-run", layout::DOCKER_RUN));
    }
    // ARC overrides this variable, and so does the image with a rootless dockerd.
    pod.unset("DOCKER_HOST");
    if dind != Container::default() {
        pod.spec.containers.push(Container { name: DOCKER_CONTAINER.into(), ..dind });
    }
    is_within.then(|| format!("export DOCKER_HOST=unix://{}", layout::DOCKER_SOCKET))
}

fn sidecar(settings: &mut Fields, pod: &mut Pod, draft: &mut Draft) -> Container {
    let mut dind = pod.spec.containers.extract_if(.., |it| it.name == "docker").last().unwrap_or_default();
    let [env, resources, mounts] = OF_THE_SIDECAR.map(|key| settings.take(key));
    let mut outer =
        Fields::new("spec", json!({"docker": {"env": env, "resources": resources, "volumeMounts": mounts}}));
    fill_in(&mut dind, outer.typed("docker").unwrap_or_default(), draft);
    draft.report_leftovers([outer]);
    Container { name: String::new(), ..dind }
}

/// The sidecar gets what dockerd had in the runner's container: its data, its settings, its proxy and the job's volumes.
fn moved_out(settings: &mut Fields, pod: &mut Pod, draft: &mut Draft) -> Container {
    draft.note("dockerd now runs as a sidecar, with resources of its own, so the runner needs no privilege; docker run -v can mount the workspace and the runner's volumes, but no other path of the runner's");
    draft.leave(settings, &OF_THE_SIDECAR, "with dockerd in the runner, ARC ignores it too");
    let mounts = pod.runner.volume_mounts.get_or_insert_default();
    let is_dockerds =
        |it: &VolumeMount| [layout::DOCKER_DATA, "/etc/docker"].iter().any(|path| it.mount_path.starts_with(path));
    let is_a_hook = |it: &VolumeMount| it.mount_path.starts_with("/etc/arc/");
    let volume_mounts: Vec<VolumeMount> = mounts.iter().filter(|it| !is_a_hook(it)).cloned().collect();
    mounts.retain(|it| !is_dockerds(it));
    let env: Vec<_> =
        pod.runner.env.iter().flatten().filter(|it| it.name.to_lowercase().ends_with("_proxy")).cloned().collect();
    let mut args: Vec<String> =
        pod.value_of("DOCKER_INSECURE_REGISTRY").map(|it| format!("--insecure-registry={it}")).into_iter().collect();
    let pool = pod.value_of("DOCKER_DEFAULT_ADDRESS_POOL_BASE").zip(pod.value_of("DOCKER_DEFAULT_ADDRESS_POOL_SIZE"));
    args.extend(pool.map(|(base, size)| format!("--default-address-pool=base={base},size={size}")));
    Container {
        args: Some(args).filter(|all| !all.is_empty()),
        env: Some(env).filter(|all| !all.is_empty()),
        volume_mounts: Some(volume_mounts).filter(|all| !all.is_empty()),
        ..Container::default()
    }
}

/// Gives a container the settings that are written outside it. As in ARC, its own win, and mounts are joined.
pub fn fill_in(container: &mut Container, outer: Container, draft: &mut Draft) {
    fn fill<T>(own: &mut Option<T>, outer: Option<T>, name: &'static str) -> Option<&'static str> {
        let is_ignored = own.is_some() && outer.is_some();
        *own = own.take().or(outer);
        is_ignored.then_some(name)
    }
    let ignored = [
        fill(&mut container.image_pull_policy, outer.image_pull_policy, "imagePullPolicy"),
        fill(&mut container.env, outer.env, "env"),
        fill(&mut container.env_from, outer.env_from, "envFrom"),
        fill(&mut container.resources, outer.resources, "resources"),
    ];
    for field in ignored.into_iter().flatten() {
        draft.note(format!(
            "the {field} outside container {} is not carried over: that container has its own, so ARC ignores it too",
            container.name
        ));
    }
    outer.volume_mounts.into_iter().flatten().for_each(|mount| _ = mount_if_free(container, mount));
}
