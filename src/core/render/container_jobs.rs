//! The container that a job's `container:` runs in. It is in the warm pod from the start with a placeholder image,
//! because an image is the only part of a container that can change, and a container added later gets no resources.

use k8s_openapi::api::core::v1::{Container, PodSpec, SecurityContext, Sysctl, VolumeMount};
use paddock_api::{RunnerPoolSpec, names};
use paddock_protocol::{Slot, layout};

use super::{
    agent,
    installation::Installation,
    parts::{default_uid, empty_dir, mount, mount_if_free, mounted_at, remainder, share_files},
};

const EXTERNALS_VOLUME: &str = "paddock-externals";
const GITHUB_VOLUME: &str = "paddock-github";
const SHARED_GROUP: i64 = 1001;
/// The runner reads the first of these that is set, and has containers see that directory at `/__t`.
const TOOL_CACHE_VARIABLES: [&str; 4] =
    ["RUNNER_TOOL_CACHE", "RUNNER_TOOLSDIRECTORY", "AGENT_TOOLSDIRECTORY", "agent.ToolsDirectory"];

/// Takes the container named `job` out of the template's pod.
pub fn take_theirs(pod: &mut PodSpec, spec: &RunnerPoolSpec) -> Option<Container> {
    spec.container_jobs.as_ref()?;
    Some(pod.containers.extract_if(.., |it| it.name == names::JOB_CONTAINER).last().unwrap_or_default())
}

/// Returns the job's container. The pod must have the agent's installer already.
pub fn add(
    pod: &mut PodSpec,
    runner: &mut Container,
    mut job: Container,
    spec: &RunnerPoolSpec,
    installation: &Installation,
) -> Container {
    job.name = Slot::JOB_CONTAINER.into();
    let installer = pod.init_containers.iter().flatten().find(|container| container.name == agent::VOLUME);
    job.image = installer.and_then(|installer| installer.image.clone());
    job.image_pull_policy.get_or_insert_with(|| "IfNotPresent".into());
    job.command = Some(agent::container_command(Slot::Job));
    job.security_context = job.security_context.or_else(|| restrictions(pod, runner, installation));
    if job.resources.is_none() {
        job.resources = runner.resources.take();
        runner.resources = Some(remainder(job.resources.as_ref()));
    }
    share_directories(runner, &mut job, spec);
    pod.volumes.get_or_insert_default().extend([EXTERNALS_VOLUME, GITHUB_VOLUME].map(empty_dir));
    if !installation.assigns_uids {
        share_files(pod, SHARED_GROUP);
    }
    if pod.host_network != Some(true) {
        // Docker lets any user listen on any port, and the images of services rely on that.
        let any_port = Sysctl { name: "net.ipv4.ip_unprivileged_port_start".into(), value: "0".into() };
        pod.security_context.get_or_insert_default().sysctls.get_or_insert_with(|| vec![any_port]);
    }
    job
}

/// A workflow's image gets the runner's restrictions, but none of its privilege. It keeps its own user, unless root is
/// forbidden, because most images name root or name their user in a way that the kubelet cannot check.
fn restrictions(pod: &PodSpec, runner: &Container, installation: &Installation) -> Option<SecurityContext> {
    let own = runner.security_context.clone().unwrap_or_default();
    let of_pod = pod.security_context.as_ref().and_then(|context| context.run_as_non_root);
    let forbids_root = own.run_as_non_root.or(of_pod) == Some(true);
    let mut context = SecurityContext {
        privileged: None,
        read_only_root_filesystem: None,
        run_as_user: own.run_as_user.or(default_uid(pod, installation)).filter(|_| forbids_root),
        run_as_group: own.run_as_group.filter(|_| forbids_root),
        ..own
    };
    context.capabilities.iter_mut().for_each(|capabilities| capabilities.add = None);
    Some(context).filter(|context| *context != SecurityContext::default())
}

fn share_directories(runner: &mut Container, job: &mut Container, spec: &RunnerPoolSpec) {
    let work = spec.work_directory();
    let in_work = runner.volume_mounts.iter().flatten().filter_map(|theirs| {
        let rest = theirs.mount_path.strip_prefix(&work).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        Some(VolumeMount { mount_path: format!("{}{rest}", layout::CONTAINER_WORK), ..theirs.clone() })
    });
    let hosts_file = layout::HOSTS.rsplit('/').next().map(Into::into);
    let hosts = VolumeMount { sub_path: hosts_file, ..mount(agent::VOLUME, layout::ETC_HOSTS) };
    let ours = [
        VolumeMount { read_only: Some(true), ..mount(EXTERNALS_VOLUME, layout::CONTAINER_EXTERNALS) },
        mount(GITHUB_VOLUME, layout::CONTAINER_GITHUB),
        mount(agent::VOLUME, layout::DIRECTORY),
        hosts.clone(),
    ];
    for mount in in_work.chain([tool_cache(runner)]).chain(ours) {
        mount_if_free(job, mount);
    }
    mount_if_free(runner, hosts);
    mount_if_free(runner, mount(EXTERNALS_VOLUME, layout::EXTERNALS));
}

/// A tool cache in the runner's image cannot be shared, so the job's container gets an empty one in its place.
fn tool_cache(runner: &Container) -> VolumeMount {
    let value = |name: &&str| runner.env.iter().flatten().find(|it| it.name == *name)?.value.as_deref();
    let theirs = TOOL_CACHE_VARIABLES.iter().find_map(value).and_then(|path| mounted_at(runner, path)).cloned();
    let empty = || VolumeMount { sub_path: Some("tools".into()), ..mount(GITHUB_VOLUME, "") };
    VolumeMount { mount_path: layout::CONTAINER_TOOLS.into(), ..theirs.unwrap_or_else(empty) }
}
