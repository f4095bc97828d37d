//! Makes a step's own pod, by laying what the step asks for over the pool's template.
//!
//! The layout is that of agent-stack-k8s. Buildkite's agent runs in the runner's container, and has the other containers
//! check out and run the commands, one after the other.

use k8s_openapi::{
    DeepMerge,
    api::core::v1::{Container, EnvVar, PodSpec, PodTemplateSpec, VolumeMount},
};
use paddock_api::{StepPods, names, policy::Policy};
use paddock_core::render::{
    Template, agent,
    parts::{mount_if_free, mounted_at, remainder},
};
use paddock_protocol::{buildkite, layout};

use super::{
    limits,
    plugin::{AGENT, Asked, CHECKOUT, PodRequest, WORKSPACE, git_settings, variable},
};

pub struct Pool<'a> {
    pub template: &'a Template,
    pub allowed: &'a StepPods,
    pub policy: &'a Policy,
    pub namespace: &'a str,
}

/// The error is for the step's author.
pub fn render(request: PodRequest, pool: &Pool) -> Result<PodTemplateSpec, String> {
    let (asked, PodTemplateSpec { metadata, spec }) = (request.into_pod()?, pool.template.pod());
    let (mut metadata, mut pod) = (metadata.unwrap_or_default(), spec.unwrap_or_default());
    limits::check(&asked, &pod, pool.allowed)?;
    let Asked { metadata: marks, pod: mut asked } = asked;
    for container in asked.containers.iter().chain(asked.init_containers.iter().flatten()) {
        let Some(image) = &container.image else { continue };
        if container.name == AGENT {
            return Err("container agent runs the pool's image; remove its image".into());
        }
        pool.policy.container_image(pool.namespace, &image.parse()?)?;
    }
    for (own, of_step) in [(&mut metadata.labels, marks.labels), (&mut metadata.annotations, marks.annotations)] {
        let own = own.get_or_insert_default();
        for (key, value) in of_step.into_iter().filter(|(key, _)| !key.starts_with(names::DOMAIN)) {
            own.entry(key).or_insert(value);
        }
    }

    let first =
        asked.containers.iter().map(|it| it.name.clone()).find(|name| ![AGENT, CHECKOUT].contains(&name.as_str()));
    metadata
        .annotations
        .get_or_insert_default()
        .extend(first.map(|name| (names::annotation::DEFAULT_CONTAINER.into(), name)));

    let runner = pod.containers.pop().ok_or("the pool's template has no runner")?;
    let work = mounted_at(&runner, layout::WORKSPACE).cloned().unwrap_or_default();
    for container in asked.containers.iter_mut().chain(asked.init_containers.iter_mut().flatten()) {
        mount_workspace(container, &work, &runner);
    }
    let others = asked.init_containers.take().into_iter().flatten();
    pod.init_containers.get_or_insert_default().extend(others.map(|it| restricted_like(&runner, it)));
    pod.containers = job_containers(runner, std::mem::take(&mut asked.containers));
    if asked.service_account_name.is_some() || asked.service_account.is_some() {
        (pod.service_account_name, pod.service_account, pod.automount_service_account_token) = (None, None, None);
    }
    pod.merge_from(PodSpec { termination_grace_period_seconds: None, ..asked });
    (pod.restart_policy, pod.readiness_gates) = (Some("Never".into()), None);
    Ok(PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) })
}

/// `asked` begins with the agent's container. The first container that runs a command gets the pool's resources.
fn job_containers(runner: Container, mut asked: Vec<Container>) -> Vec<Container> {
    let (agent, small) = (asked.remove(0), Some(remainder(runner.resources.as_ref())));
    let mut pools_resources = runner.resources.clone();
    // Buildkite's agent lays its own variables over those of each container, so it must not have the pool's value of these.
    let mut inherited = runner.env.clone().unwrap_or_default();
    inherited.retain(|it| asked.iter().flat_map(|step| step.env.iter().flatten()).all(|own| own.name != it.name));
    let steps = asked.into_iter().enumerate().map(|(index, step)| {
        let (phases, resources) = match step.name.as_str() {
            CHECKOUT => ("plugin,checkout", None),
            _ => ("plugin,command", pools_resources.take()),
        };
        let own = [
            variable(buildkite::PHASES, phases),
            variable(buildkite::CONTAINER_ID, &index.to_string()),
            variable("BUILDKITE_SOCKETS_PATH", &format!("{}/sockets/{}", layout::WORKSPACE, step.name)),
        ];
        let base = Container { resources: resources.or(small.clone()), ..base_of_steps(&runner) };
        with_variables(lay_over(base, step), own)
    });
    let steps: Vec<Container> = steps.collect();
    let agent = lay_over(
        Container { resources: small, env: Some(inherited), ..runner.clone() },
        Container { name: runner.name.clone(), ..agent },
    );
    // The step's variables must not replace those by which Paddock's agent finds its gateway.
    let own = runner.env.into_iter().flatten().filter(|it| it.name.starts_with("PADDOCK_"));
    let agent = with_variables(agent, own.chain([variable(buildkite::CONTAINER_COUNT, &steps.len().to_string())]));
    [agent].into_iter().chain(steps).collect()
}

/// A step's container has what a step in a warm pod would have, apart from the agent's way to the gateway.
fn base_of_steps(runner: &Container) -> Container {
    let is_for_the_gateway = |it: &EnvVar| [layout::GATEWAY_VARIABLE, layout::CA_VARIABLE].contains(&it.name.as_str());
    let variables = runner.env.iter().flatten().filter(|it| !is_for_the_gateway(it)).cloned();
    let mounts = runner.volume_mounts.iter().flatten().filter(|it| it.name != agent::IDENTITY_VOLUME);
    let base = Container {
        image: runner.image.clone(),
        image_pull_policy: runner.image_pull_policy.clone(),
        command: Some(vec![layout::PROGRAM.into(), buildkite::CONTAINER_COMMAND.into()]),
        working_dir: Some(layout::WORKSPACE.into()),
        env: Some(git_settings(&[])),
        env_from: runner.env_from.clone(),
        volume_mounts: Some(mounts.cloned().collect()),
        security_context: runner.security_context.clone(),
        ..Container::default()
    };
    with_variables(base, variables)
}

/// Variables, mounts and resources are replaced whole, because a mixture of two would be neither's.
fn lay_over(mut base: Container, mut step: Container) -> Container {
    base.env_from.get_or_insert_default().extend(step.env_from.take().into_iter().flatten());
    let mounts = base.volume_mounts.get_or_insert_default();
    for mount in step.volume_mounts.take().into_iter().flatten() {
        mounts.retain(|it| it.mount_path != mount.mount_path);
        mounts.push(mount);
    }
    base.resources = step.resources.take().or(base.resources);
    base.image_pull_policy.take_if(|_| step.image.is_some());
    let variables = step.env.take().unwrap_or_default();
    base.merge_from(step);
    with_variables(base, variables)
}

fn with_variables(mut container: Container, variables: impl IntoIterator<Item = EnvVar>) -> Container {
    let all = container.env.get_or_insert_default();
    for variable in variables {
        all.retain(|it| it.name != variable.name);
        all.push(variable);
    }
    container
}

/// A step's sidecars and init containers get the runner's restrictions, so that the namespace admits them too.
fn restricted_like(runner: &Container, step: Container) -> Container {
    let mut base = Container { security_context: runner.security_context.clone(), ..Container::default() };
    base.security_context.iter_mut().for_each(|it| (it.privileged, it.read_only_root_filesystem) = (None, None));
    lay_over(base, step)
}

/// Points the step's mounts of the workspace at the pool's work volume, or at this pod's own part of it.
fn mount_workspace(container: &mut Container, work: &VolumeMount, runner: &Container) {
    for mount in container.volume_mounts.iter_mut().flatten().filter(|mount| mount.name == WORKSPACE) {
        let below = mount.sub_path.take().filter(|path| !path.is_empty());
        let joined = |own: &Option<String>| Some(own.iter().chain(&below).cloned().collect::<Vec<_>>().join("/"));
        (mount.name, mount.sub_path_expr) = (work.name.clone(), None);
        match &work.sub_path_expr {
            Some(_) => mount.sub_path_expr = joined(&work.sub_path_expr),
            None => mount.sub_path = joined(&work.sub_path).filter(|path| !path.is_empty()),
        }
    }
    mount_if_free(container, work.clone());
    // The expression names the pod's own directory by this variable, which a step must not be able to set.
    let uid =
        runner.env.iter().flatten().filter(|it| it.name == layout::POD_UID_VARIABLE && work.sub_path_expr.is_some());
    *container = with_variables(std::mem::take(container), uid.cloned());
}
