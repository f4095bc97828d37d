//! Gets the agent into the pod, and makes it the runner container's command.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, HostAlias, LocalObjectReference, PodSpec, ProjectedVolumeSource,
    ResourceRequirements, SeccompProfile, SecurityContext, ServiceAccountTokenProjection, Volume, VolumeProjection,
};
use kube::ResourceExt;
use paddock_api::{RunnerPool, RunnerPoolSpec, names, quantities::amount};
use paddock_protocol::{Slot, layout};

use super::{
    installation::Installation,
    parts::{empty_dir, from_field, is_device, literal, mount, offer_pod_uid},
};

pub const VOLUME: &str = "paddock-agent";
pub const IDENTITY_VOLUME: &str = "paddock-identity";

pub fn path(spec: &RunnerPoolSpec) -> &str {
    spec.agent_path.as_deref().unwrap_or(layout::PROGRAM)
}

/// The command of a container that a job has chosen the image of.
pub fn container_command(slot: Slot) -> Vec<String> {
    vec![layout::PROGRAM.into(), "container".into(), slot.container_name()]
}

pub fn add(pod: &mut PodSpec, runner: &mut Container, pool: &RunnerPool, installation: &Installation) {
    let spec = &pool.spec;
    let mut installer = match &spec.agent_path {
        None => Some(installer(pod, runner, installation)),
        // Other containers need the agent too, and it can come from the image that has it.
        Some(path) => (spec.docker.is_some() || spec.container_jobs.is_some()).then(|| Container {
            image: runner.image.clone(),
            image_pull_policy: runner.image_pull_policy.clone(),
            command: Some(vec![literal(path), "install".into()]),
            security_context: runner.security_context.clone(),
            ..installer(pod, runner, installation)
        }),
    };
    if let Some(installer) = installer.as_mut().filter(|_| spec.container_jobs.is_some()) {
        installer.command.get_or_insert_default().push("--container-jobs".into());
    }
    pod.init_containers.get_or_insert_default().splice(..0, installer);
    if spec.agent_path.is_none() && installation.has_pull_secret {
        add_pull_secret(pod, &pool.key().namespace, names::pull_secret(&pool.name_any()), installation);
    }
    // The job keeps the DNS that the template asks for, which may not know the cluster's Services.
    let has_own_dns = pod.host_network == Some(true)
        || pod.dns_config.is_some()
        || matches!(pod.dns_policy.as_deref(), Some("Default" | "None"));
    let store = spec.has_actions_cache().then_some((&installation.store_ip, &installation.store_host));
    for (ip, host) in [(&installation.gateway_ip, &installation.gateway_host)].into_iter().chain(store) {
        if let Some(ip) = ip.clone().filter(|_| has_own_dns) {
            pod.host_aliases.get_or_insert_default().push(HostAlias { ip, hostnames: Some(vec![host.clone()]) });
        }
    }
    pod.volumes.get_or_insert_default().extend([empty_dir(VOLUME), identity()]);

    runner.command = Some(vec![literal(path(spec)), "run".into()]);
    runner.args = Some(arguments(spec));
    runner.env.get_or_insert_default().extend(variables(installation));
    let disk_limit = disk_limit(pod, runner);
    runner.env.get_or_insert_default().extend(disk_limit);
    offer_pod_uid(runner);
    if spec.has_actions_cache() {
        // dockerd needs the address to keep its containers' calls to the cache away from a proxy.
        let dind = pod.init_containers.iter_mut().flatten().filter(|it| it.name == names::DOCKER_CONTAINER);
        for container in dind.chain([&mut *runner]) {
            container.env.get_or_insert_default().push(from_field(layout::POD_IP_VARIABLE, "status.podIP"));
        }
    }
    // The agent leaves its last report at the default path.
    runner.termination_message_path = None;
    // The kubelet sends SIGTERM only after this hook, and until then an idle runner would go on taking jobs.
    runner.lifecycle.iter_mut().for_each(|hooks| hooks.pre_stop = None);
    let mounts = [mount(VOLUME, layout::DIRECTORY), mount(IDENTITY_VOLUME, layout::IDENTITY_DIRECTORY)];
    runner.volume_mounts.get_or_insert_default().extend(mounts);
}

/// Kubernetes gives a pod its service account's pull secrets only if the pod lists none, so they are listed too.
pub fn add_pull_secret(pod: &mut PodSpec, namespace: &str, name: String, installation: &Installation) {
    let account = pod.service_account_name.as_deref().or(pod.service_account.as_deref()).unwrap_or("default");
    let of_account = installation.account_pull_secrets.get(&(namespace.into(), account.into()));
    let secrets = pod.image_pull_secrets.get_or_insert_default();
    let inherited = of_account.filter(|_| secrets.is_empty()).into_iter().flatten().cloned();
    secrets.extend(inherited.chain([name]).map(|name| LocalObjectReference { name }));
}

/// An agent in the user's image may be an old one, so a new flag goes only to pools that use it.
fn arguments(spec: &RunnerPoolSpec) -> Vec<String> {
    let mut arguments = vec![
        format!("--runner-directory={}", spec.runner_directory()),
        format!("--setup-timeout-seconds={}", spec.setup_timeout().as_secs().min(u32::MAX.into())),
        format!("--drain-timeout-seconds={}", spec.drain_timeout().as_secs().min(u32::MAX.into())),
    ];
    arguments.extend(spec.capabilities().driver.map(|driver| format!("--driver={driver}")));
    arguments.extend(spec.docker.as_ref().map(|_| "--docker".into()));
    arguments.extend(spec.container_jobs.as_ref().map(|_| "--container-jobs".into()));
    arguments.extend((spec.container_jobs.is_some() || spec.has_rootless_docker()).then(|| "--group-writable".into()));
    if let Some(cache) = &spec.cache {
        arguments.extend(cache.images.iter().map(|image| format!("--pull={}", image.trim())));
        if spec.has_actions_cache() {
            arguments.push("--cache".into());
            arguments.extend(cache.actions().map(|action| format!("--action={action}")));
        }
    }
    arguments.push("--".into());
    arguments.iter().chain(&spec.setup_command).map(|argument| literal(argument)).collect()
}

fn variables(installation: &Installation) -> [EnvVar; 2] {
    let plain = |name: &str, value: &str| EnvVar { name: name.into(), value: Some(value.into()), value_from: None };
    let gateway = format!("https://{}", installation.gateway_host);
    [plain(layout::GATEWAY_VARIABLE, &gateway), plain(layout::CA_VARIABLE, &installation.ca)]
}

/// The agent reads its other limits from its cgroup.
fn disk_limit(pod: &PodSpec, runner: &Container) -> Option<EnvVar> {
    let work = pod.volumes.iter().flatten().find(|volume| volume.name == names::WORK_VOLUME)?.empty_dir.as_ref()?;
    let of_container = runner.resources.as_ref().and_then(|it| it.limits.as_ref()?.get("ephemeral-storage"));
    let limits =
        work.size_limit.iter().chain(of_container.filter(|_| work.medium.as_deref().is_none_or(str::is_empty)));
    let bytes = limits.filter_map(|limit| amount(&limit.0)).reduce(f64::min)?;
    Some(EnvVar { name: layout::DISK_LIMIT_VARIABLE.into(), value: Some(format!("{bytes:.0}")), value_from: None })
}

/// The init container that installs the agent. It meets the `restricted` Pod Security Standard, and pins no uid.
pub fn installer(pod: &PodSpec, runner: &Container, installation: &Installation) -> Container {
    let pod_uid = pod.security_context.as_ref().and_then(|context| context.run_as_user);
    Container {
        name: VOLUME.into(),
        image: Some(installation.agent_image.clone()),
        image_pull_policy: installation.agent_pull_policy.clone(),
        command: Some(vec![layout::IN_IMAGE.into(), "install".into()]),
        volume_mounts: Some(vec![mount(VOLUME, layout::DIRECTORY)]),
        resources: runner.resources.as_ref().map(without_devices),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
            read_only_root_filesystem: Some(true),
            run_as_non_root: Some(pod_uid != Some(0)),
            seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
            ..SecurityContext::default()
        }),
        ..Container::default()
    }
}

/// The runner's own values pass whatever quota or LimitRange the runner does, and keep the pod's
/// QoS class. They cost nothing, since an init container's requests are not added to the runner's.
fn without_devices(runner: &ResourceRequirements) -> ResourceRequirements {
    let [requests, limits] = [&runner.requests, &runner.limits].map(|amounts| {
        let mut amounts = amounts.clone()?;
        amounts.retain(|name, _| !is_device(name));
        Some(amounts)
    });
    ResourceRequirements { requests, limits, claims: None }
}

/// A token that names this pod, and that only the gateway accepts.
fn identity() -> Volume {
    let token = ServiceAccountTokenProjection {
        audience: Some(paddock_protocol::AUDIENCE.into()),
        expiration_seconds: Some(3600),
        path: layout::IDENTITY_FILE.into(),
    };
    let sources = Some(vec![VolumeProjection { service_account_token: Some(token), ..VolumeProjection::default() }]);
    Volume {
        name: IDENTITY_VOLUME.into(),
        projected: Some(ProjectedVolumeSource { sources, default_mode: None }),
        ..Volume::default()
    }
}
