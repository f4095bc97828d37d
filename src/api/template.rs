//! Checks of `template` and `workVolume`: what would break the agent, or hand a job a credential.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, Volume};
use paddock_protocol::layout;
use serde_json::json;

use crate::{ContainerJobs, Lenient, RunnerPoolSpec, names, quantities, review::Review};

const RESERVED_VARIABLES: [&str; 2] = ["PADDOCK_", "ACTIONS_RUNNER_INPUT_"];

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub spec: &'a RunnerPoolSpec,
    /// The Secret with a task's git credential, which only the clone container may read.
    pub source_secret: Option<&'a str>,
}

pub(super) fn check(rules: Rules, review: &mut Review) {
    let spec = rules.spec;
    if let Some(volume) = review.read("spec.workVolume", &spec.work_volume) {
        check_secrets("spec.workVolume", volume_secrets(volume), rules, review);
        quantities::check("spec.workVolume", &json!(volume), review);
    }
    if spec.container_jobs.is_some() {
        let pod = spec.template.as_ref().and_then(Lenient::get).and_then(|template| template.spec.as_ref());
        let (given, path) = (spec.work_volume.as_ref().and_then(Lenient::get), spec.work_directory());
        ContainerJobs::check_work_volume(pod, given, &path, review);
    }
    let Some(template) = review.read("spec.template", &spec.template) else { return };
    if let Some(metadata) = &template.metadata {
        for (field, map) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
            for (key, _) in map.iter().flatten().filter(|(key, _)| key.starts_with(names::DOMAIN)) {
                review.refuse(format!("spec.template.metadata.{field}"), format!("{key} is Paddock's; remove it"));
            }
        }
    }
    if let Some(pod) = &template.spec {
        if spec.work_volume.is_some() && pod.volumes.iter().flatten().any(|volume| volume.name == names::WORK_VOLUME) {
            review.warn("spec.workVolume", "is ignored: the template has a volume named work");
        }
        check_pod(pod, rules, review);
    }
}

fn check_pod(pod: &PodSpec, rules: Rules, review: &mut Review) {
    let at = |field: &str| format!("spec.template.spec.{field}");
    if pod.active_deadline_seconds.is_some() {
        review.refuse(
            at("activeDeadlineSeconds"),
            "would end running jobs; use spec.recreateDeadline, or timeout-minutes in the workflow",
        );
    }
    if pod.os.as_ref().is_some_and(|os| os.name != "linux") {
        review.refuse(at("os"), "Paddock runs only on Linux; remove this");
    }
    if pod.restart_policy.is_some() {
        review.warn(at("restartPolicy"), "is ignored: Paddock replaces a pod whose runner has ended");
    }
    if pod.termination_grace_period_seconds.is_some() {
        review.warn(at("terminationGracePeriodSeconds"), "is ignored: set spec.drainTimeout instead");
    }
    let group = pod.security_context.as_ref().and_then(|context| context.fs_group);
    if rules.spec.has_rootless_docker() && group.is_some_and(|group| group != layout::ROOTLESS_DOCKER_USER) {
        review.warn(
            at("securityContext.fsGroup"),
            "the containers of a rootless Docker can write to the workspace only if this is dockerd's own group; remove it",
        );
    }
    let amounts = json!({"resources": pod.resources, "overhead": pod.overhead, "volumes": pod.volumes});
    quantities::check("spec.template.spec", &amounts, review);
    for (index, volume) in pod.volumes.iter().flatten().enumerate() {
        let field = at(&format!("volumes[{index}]"));
        check_name(&field, &volume.name, review);
        check_secrets(&field, volume_secrets(volume), rules, review);
    }
    for (index, container) in pod.init_containers.iter().flatten().enumerate() {
        check_container(&at(&format!("initContainers[{index}]")), container, rules, review);
    }
    let has_runner = pod.containers.iter().any(|container| container.name == names::RUNNER_CONTAINER);
    for (index, container) in pod.containers.iter().enumerate() {
        let field = at(&format!("containers[{index}]"));
        check_container(&field, container, rules, review);
        if container.name == names::RUNNER_CONTAINER {
            check_runner(&field, container, rules.spec, review);
        } else if container.name == names::JOB_CONTAINER && rules.spec.container_jobs.is_some() {
            ContainerJobs::check_container(&field, container, review);
        } else if container.name == names::JOB_CONTAINER && container.image.is_none() {
            let cure =
                "set spec.containerJobs to make this the container of a job, or give it an image to make it a sidecar";
            review.refuse(field, cure);
        } else if !has_runner && container.image.as_ref().is_some_and(|image| image.contains("actions-runner")) {
            // The container would become an idle sidecar, and the real runner would have none of its settings.
            review.refuse(format!("{field}.name"), "this seems to be the runner; name it runner");
        }
    }
}

pub(super) fn check_container(field: &str, container: &Container, rules: Rules, review: &mut Review) {
    check_name(field, &container.name, review);
    quantities::check(field, &json!(container), review);
    // Kubernetes makes this check only of pods, and not of a Deployment's template.
    if container.image.as_ref().is_some_and(|image| image.trim() != image) {
        review.refuse(format!("{field}.image"), "has spaces around it; remove them");
    }
    if let Some(docker) = rules.spec.docker.as_ref().filter(|_| container.name == names::DOCKER_CONTAINER) {
        docker.check_container(field, container, review);
    }
    check_variables(field, container.env.as_deref().unwrap_or_default(), rules, review);
    for (index, source) in container.env_from.iter().flatten().enumerate() {
        check_secrets(
            &format!("{field}.envFrom[{index}]"),
            source.secret_ref.as_ref().map(|secret| &secret.name),
            rules,
            review,
        );
    }
}

pub(super) fn check_variables(field: &str, variables: &[EnvVar], rules: Rules, review: &mut Review) {
    for (index, variable) in variables.iter().enumerate() {
        let secret = variable.value_from.as_ref().and_then(|source| source.secret_key_ref.as_ref());
        check_secrets(&format!("{field}.env[{index}]"), secret.map(|secret| &secret.name), rules, review);
    }
}

fn check_runner(field: &str, runner: &Container, spec: &RunnerPoolSpec, review: &mut Review) {
    let argv: Vec<&String> = runner.command.iter().chain(&runner.args).flatten().collect();
    let given_in = format!("{field}.{}", if runner.command.is_some() { "command" } else { "args" });
    match argv[..] {
        [] => {}
        [only] if only.rsplit('/').next() == Some("run.sh") => {
            review.warn(given_in, "is ignored: Paddock starts the runner itself")
        }
        _ => review.refuse(
            given_in,
            "Paddock starts the runner itself; remove this, and move any preparation to spec.setupCommand",
        ),
    }
    if runner.lifecycle.as_ref().is_some_and(|hooks| hooks.pre_stop.is_some()) {
        review.warn(
            format!("{field}.lifecycle.preStop"),
            "is ignored: Paddock lets a job finish by itself, and the hook would keep an idle runner taking jobs",
        );
    }
    for (index, mount) in runner.volume_mounts.iter().flatten().enumerate() {
        if mount.mount_path.trim_end_matches('/') == "/paddock" || mount.mount_path.starts_with("/paddock-") {
            review.refuse(format!("{field}.volumeMounts[{index}]"), "that path is Paddock's; choose another");
        }
    }
    for (index, variable) in runner.env.iter().flatten().enumerate() {
        if variable.name == layout::CONTAINER_HOOKS_VARIABLE {
            let message = match spec.container_jobs {
                Some(_) => "is ignored: with spec.containerJobs, the agent is the hook",
                None => {
                    "Paddock neither protects nor cleans up the pods that this hook makes; use spec.containerJobs instead"
                }
            };
            review.warn(format!("{field}.env[{index}]"), message);
        }
        if RESERVED_VARIABLES.iter().any(|prefix| variable.name.to_uppercase().starts_with(prefix)) {
            review.refuse(format!("{field}.env[{index}]"), format!("{} is Paddock's to set; remove it", variable.name));
        }
    }
}

fn check_name(field: &str, name: &str, review: &mut Review) {
    if name.starts_with(names::POD_PART_PREFIX) {
        review.refuse(
            format!("{field}.name"),
            format!("names that start with {} are Paddock's; choose another", names::POD_PART_PREFIX),
        );
    }
}

fn volume_secrets(volume: &Volume) -> impl Iterator<Item = &String> {
    let projected = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    let projected = projected.filter_map(|source| Some(&source.secret.as_ref()?.name));
    volume.secret.iter().filter_map(|secret| secret.secret_name.as_ref()).chain(projected)
}

fn check_secrets<'a>(field: &str, secrets: impl IntoIterator<Item = &'a String>, rules: Rules, review: &mut Review) {
    for name in secrets {
        if name == rules.spec.credential_secret_name() || name.starts_with(names::TOKEN_SECRET_PREFIX) {
            review.refuse(field, format!("Secret {name} would let any job administer your runners; remove the reference, as Paddock registers the runner itself"));
        } else if rules.source_secret == Some(name) || name.starts_with(names::RUN_SECRET_PREFIX) {
            review.refuse(field, format!("Secret {name} is for a task's clone alone; use a Secret of your own"));
        }
    }
}
