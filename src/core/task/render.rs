//! A task's Job and CronJob: the pool's environment, with steps in the runner's place.

use std::collections::BTreeMap;

use k8s_openapi::{
    DeepMerge,
    api::{
        batch::v1::{CronJob, CronJobSpec, Job, JobSpec, JobTemplateSpec},
        core::v1::{
            Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, KeyToPath, ObjectFieldSelector, PodSpec,
            PodTemplateSpec, ResourceRequirements, SecretVolumeSource, Volume,
        },
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt};
use paddock_api::{
    Lenient, RunnerPool,
    names::{self, label},
    schedule,
    task::{RunnerTask, Source},
};
use paddock_protocol::layout;

use super::credential;
use crate::render::{
    Installation, agent,
    parts::{empty_dir, literal, mount, mount_if_free, quantities},
};

const WORKSPACE_VOLUME: &str = "paddock-workspace";
const CREDENTIAL_VOLUME: &str = "paddock-git";
const NETWORK_VOLUME: &str = "paddock-network";
/// A step is process 1, which ignores SIGTERM unless it sets a handler.
const GRACE_SECONDS: i64 = 5;

/// The rendered form of one run of a task.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RenderedRun {
    pub job: JobSpec,
    pub needs_secrets: bool,
}

impl RenderedRun {
    /// The run's pod is then not scheduled until its RunnerQuota has room.
    pub fn wait_for_quota(&mut self) {
        let gates = self.job.template.spec.get_or_insert_default().scheduling_gates.get_or_insert_default();
        gates.push(k8s_openapi::api::core::v1::PodSchedulingGate { name: names::QUOTA_GATE.into() });
    }
}

pub fn work(task: &RunnerTask, pool: Option<&RunnerPool>, installation: &Installation) -> RenderedRun {
    let (spec, environment) = (&task.spec, task.spec.environment(pool.map(|pool| &pool.spec)));
    let theirs = environment.template.as_ref().and_then(Lenient::get).cloned().unwrap_or_default();
    let mut pod = theirs.spec.unwrap_or_default();
    pod.containers.extend(spec.sidecars().iter().cloned());
    let (mut pod, mut runner) = crate::render::environment(pod, &environment, layout::PROGRAM, installation);
    // Some runners have their work directory where a task has its source.
    for mounts in pod.init_containers.iter_mut().flatten().chain([&mut runner]).flat_map(|it| &mut it.volume_mounts) {
        mounts.retain(|mount| mount.name != names::WORK_VOLUME || mount.mount_path != layout::WORKSPACE);
    }
    let runner = base_of_steps(runner, task, &mut pod, installation);
    pod.init_containers
        .iter_mut()
        .flatten()
        .for_each(|theirs| _ = mount_if_free(theirs, mount(WORKSPACE_VOLUME, layout::WORKSPACE)));

    let has_credential = credential::origin(task, pool).is_some();
    let clone = spec.source.as_ref().map(|source| clone(source, task, &runner, &mut pod, has_credential, installation));
    let ours = [agent::installer(&pod, &runner, installation)].into_iter().chain(clone);
    pod.init_containers.get_or_insert_default().splice(..0, ours);
    let main = Container {
        name: names::MAIN_STEP.into(),
        command: Some(spec.command.iter().flatten().map(|word| literal(word)).collect()),
        ..Container::default()
    };
    let steps = if spec.steps.is_some() { spec.steps().to_vec() } else { vec![main] };
    pod.containers = steps.into_iter().map(|own| step(own, &runner, task, environment.docker.is_some())).collect();
    if installation.has_pull_secret {
        agent::add_pull_secret(
            &mut pod,
            &task.key().namespace,
            names::task_pull_secret(&task.name_any()),
            installation,
        );
    }
    pod.restart_policy = Some("Never".into());
    pod.termination_grace_period_seconds.get_or_insert(GRACE_SECONDS);

    let ObjectMeta { labels: their_labels, annotations, .. } = theirs.metadata.unwrap_or_default();
    let labels = Some(their_labels.into_iter().flatten().chain(labels(task)).collect());
    let job = JobSpec {
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels, annotations, ..ObjectMeta::default() }),
            spec: Some(pod),
        },
        backoff_limit: Some(spec.retries.into()),
        active_deadline_seconds: spec.timeout().as_secs().try_into().ok(),
        // This policy keeps a run from having two pods at a time.
        pod_replacement_policy: Some("Failed".into()),
        ..JobSpec::default()
    };
    RenderedRun { job, needs_secrets: has_credential || installation.network.is_some() || installation.has_pull_secret }
}

fn base_of_steps(runner: Container, task: &RunnerTask, pod: &mut PodSpec, installation: &Installation) -> Container {
    // Fields about the runner's own process are left out, and so are its ports, which two steps could not share.
    let Container {
        image,
        image_pull_policy,
        env,
        env_from,
        resources,
        security_context,
        volume_mounts,
        volume_devices,
        ..
    } = runner;
    let mut base = Container {
        image,
        image_pull_policy,
        env_from,
        // Each step is a container, and their requests add up.
        resources: resources
            .or_else(|| Some(ResourceRequirements { requests: quantities("25m", "192Mi"), ..Default::default() })),
        security_context,
        volume_mounts,
        volume_devices,
        ..Container::default()
    };
    base.working_dir = Some(layout::WORKSPACE.into());
    for env in [Some(variables(task)), env, Some(task.spec.env().to_vec())] {
        lay_over(&mut base, Container { env, ..Container::default() });
    }
    let volumes = pod.volumes.get_or_insert_default();
    volumes.extend([agent::VOLUME, WORKSPACE_VOLUME].map(empty_dir));
    mount_if_free(&mut base, mount(agent::VOLUME, layout::DIRECTORY));
    mount_if_free(&mut base, mount(WORKSPACE_VOLUME, layout::WORKSPACE));
    if installation.network.is_some() {
        volumes.push(one_key(NETWORK_VOLUME, layout::TASK_NETWORK.1, task));
        mount_if_free(&mut base, mount(NETWORK_VOLUME, layout::TASK_NETWORK.0));
    }
    base
}

/// Merges `over` into `base`. A variable is replaced whole, or it could end up with both `value` and `valueFrom`.
fn lay_over(base: &mut Container, over: Container) {
    let is_replaced = |old: &EnvVar| over.env.iter().flatten().any(|new| new.name == old.name);
    base.env.iter_mut().for_each(|all| all.retain(|old| !is_replaced(old)));
    base.merge_from(over);
}

/// The agent adds `PADDOCK_COMMIT`, which only the clone knows.
fn variables(task: &RunnerTask) -> Vec<EnvVar> {
    let source = task.spec.source.as_ref();
    let known = [
        ("PADDOCK_TASK", task.metadata.name.as_deref()),
        ("PADDOCK_REPOSITORY", source.map(|source| source.url.as_str())),
        ("PADDOCK_REF", source.map(|source| source.r#ref.as_deref().unwrap_or("HEAD"))),
    ];
    let known = known
        .into_iter()
        .filter_map(|(name, value)| Some(EnvVar { name: name.into(), value: Some(literal(value?)), value_from: None }));
    let field_path = "metadata.labels['batch.kubernetes.io/controller-uid']".into();
    let job_uid =
        EnvVarSource { field_ref: Some(ObjectFieldSelector { field_path, api_version: None }), ..Default::default() };
    known.chain([EnvVar { name: "PADDOCK_RUN_ID".into(), value: None, value_from: Some(job_uid) }]).collect()
}

/// Renders a step. The agent can wrap only a step with a `command`, and not one that uses its image's entrypoint.
fn step(own: Container, base: &Container, task: &RunnerTask, has_docker: bool) -> Container {
    let mut step = base.clone();
    lay_over(&mut step, own);
    if let Some(command) = &mut step.command {
        let flags = [Some(format!("--name={}", step.name)), has_docker.then(|| "--docker".into()), script_flag(task)];
        command.splice(
            ..0,
            [layout::PROGRAM.into(), "step".into()].into_iter().chain(flags.into_iter().flatten()).chain(["--".into()]),
        );
    }
    step
}

fn script_flag(task: &RunnerTask) -> Option<String> {
    task.spec.script.as_ref().map(|script| literal(&format!("--script={script}")))
}

fn clone(
    source: &Source,
    task: &RunnerTask,
    runner: &Container,
    pod: &mut PodSpec,
    has_credential: bool,
    installation: &Installation,
) -> Container {
    let flags = [
        Some(literal(&format!("--url={}", source.url))),
        Some(format!("--depth={}", source.depth.unwrap_or(1))),
        source.r#ref.as_ref().map(|name| literal(&format!("--ref={name}"))),
        source.submodules.then(|| "--submodules".into()),
        script_flag(task),
    ];
    let is_needed = |path: &str| [layout::DIRECTORY, layout::WORKSPACE, layout::TASK_NETWORK.0].contains(&path);
    let mut clone = Container {
        name: names::CLONE_CONTAINER.into(),
        image: Some(installation.git_image.clone()),
        image_pull_policy: None,
        command: Some(
            [layout::PROGRAM.into(), "clone".into()].into_iter().chain(flags.into_iter().flatten()).collect(),
        ),
        volume_mounts: Some(
            runner.volume_mounts.iter().flatten().filter(|it| is_needed(&it.mount_path)).cloned().collect(),
        ),
        ..agent::installer(pod, runner, installation)
    };
    // ssh refuses to start unless the uid belongs to a user that the image knows.
    clone.security_context.get_or_insert_default().run_as_user = crate::render::default_uid(pod, installation);

    let volumes = pod.volumes.get_or_insert_default();
    let in_memory = Some(EmptyDirVolumeSource { medium: Some("Memory".into()), ..Default::default() });
    volumes.push(Volume { empty_dir: in_memory, ..empty_dir(names::CLONE_CONTAINER) });
    mount_if_free(&mut clone, mount(names::CLONE_CONTAINER, layout::CLONE_HOME));
    if has_credential {
        volumes.push(one_key(CREDENTIAL_VOLUME, layout::GIT_CREDENTIAL.1, task));
        mount_if_free(&mut clone, mount(CREDENTIAL_VOLUME, layout::GIT_CREDENTIAL.0));
    }
    clone
}

fn one_key(volume: &str, key: &str, task: &RunnerTask) -> Volume {
    let items = Some(vec![KeyToPath { key: key.into(), path: key.into(), ..KeyToPath::default() }]);
    let secret =
        SecretVolumeSource { secret_name: Some(names::run_secret(&task.name_any())), items, ..Default::default() };
    Volume { name: volume.into(), secret: Some(secret), ..Volume::default() }
}

fn labels(task: &RunnerTask) -> BTreeMap<String, String> {
    let key = task.key();
    let all = [
        (label::TASK, &*key.name),
        (label::TASK_NAMESPACE, &key.namespace),
        (label::TASK_UID, task.id()),
        (label::MANAGED_BY, names::FIELD_MANAGER),
    ];
    all.map(|(key, value)| (key.into(), value.into())).into()
}

/// A child in another cluster has no owner reference, because the garbage collector there would delete it at once.
pub fn child(task: &RunnerTask, name: &str) -> ObjectMeta {
    let owner = task.controller_owner_ref(&()).filter(|_| task.spec.cluster.is_none());
    ObjectMeta {
        name: Some(name.into()),
        labels: Some(labels(task)),
        owner_references: owner.map(|it| vec![it]),
        ..ObjectMeta::default()
    }
}

pub fn suspended_job(task: &RunnerTask, work: &RenderedRun) -> Job {
    Job {
        metadata: child(task, &task.name_any()),
        spec: Some(JobSpec { suspend: Some(true), ..work.job.clone() }),
        status: None,
    }
}

pub fn cron_job(task: &RunnerTask, work: &RenderedRun) -> CronJob {
    let spec = &task.spec;
    let zone = spec.time_zone.as_deref().and_then(|name| schedule::zone(name).ok());
    let metadata = Some(ObjectMeta { labels: Some(labels(task)), ..ObjectMeta::default() });
    let spec = CronJobSpec {
        schedule: spec.schedule.as_deref().unwrap_or_default().trim().into(),
        // Kubernetes wants the name in its proper case.
        time_zone: Some(zone.as_ref().and_then(|zone| zone.iana_name()).unwrap_or("UTC").into()),
        suspend: Some(spec.suspend),
        concurrency_policy: Some(format!("{:?}", spec.concurrency_policy)),
        successful_jobs_history_limit: Some(spec.successful_jobs_history_limit.unwrap_or(3).into()),
        failed_jobs_history_limit: Some(spec.failed_jobs_history_limit.unwrap_or(1).into()),
        job_template: JobTemplateSpec { metadata, spec: Some(work.job.clone()) },
        starting_deadline_seconds: None,
    };
    CronJob { metadata: child(task, &task.name_any()), spec: spec.into(), status: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{pool_from_yaml, task_from_yaml};

    #[test]
    fn a_task_is_laid_over_its_pool_and_only_the_clone_has_the_credential() {
        let pool = pool_from_yaml(
            "template: {spec: {
                volumes: [{name: cache, hostPath: {path: /cache}}],
                containers: [{name: runner, image: tools, command: [run.sh], env: [{name: A, value: pool}], volumeMounts: [{name: cache, mountPath: /cache}]}]}}",
        );
        let task = task_from_yaml(
            "source: {url: 'https://a/$(b)', credentialSecretName: key}, env: [{name: A, value: task}, {name: PADDOCK_RUN_ID, value: mine}],
             template: {spec: {containers: [{name: runner, resources: {limits: {memory: 1Gi}}}]}},
             steps: [{name: one, command: [make]}, {name: two, image: other, env: [{name: A, value: step}]}], sidecars: [{name: db, image: db}]",
        );
        let installation =
            Installation { agent_image: "paddock".into(), git_image: "git".into(), ..Installation::default() };
        insta::assert_yaml_snapshot!(work(&task, Some(&pool), &installation).job);
    }
}
