//! The runner's pod: the user's template, with the agent added. [`template`] implements the whole
//! table in `docs/pod.md`.

use k8s_openapi::{
    api::core::v1::{Container, PodReadinessGate, PodSpec, PodTemplateSpec, TopologySpreadConstraint, Volume},
    apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta},
};
use kube::ResourceExt;
use paddock_api::{
    Lenient, RunnerPool, RunnerPoolSpec,
    names::{self, annotation, label},
    validate::Valid,
};
use paddock_protocol::State;

use super::{
    agent, container_jobs, docker,
    installation::Installation,
    parts::{default_uid, empty_dir, mount, mount_above, mount_if_free, resources_for_jobs},
    shared_volumes,
    template::Template,
};

const TMP_VOLUME: &str = "paddock-tmp";

pub fn template(pool: Valid, installation: &Installation) -> Template {
    let pool = pool.pool();
    let theirs = pool.spec.template.as_ref().and_then(Lenient::get).cloned().unwrap_or_default();
    let pod = PodTemplateSpec {
        metadata: Some(metadata(theirs.metadata.unwrap_or_default(), pool, installation)),
        spec: Some(pod_spec(theirs.spec.unwrap_or_default(), pool, installation)),
    };
    Template::from_json(&serde_json::to_string(&pod).expect("a pod template is plain data"))
}

fn metadata(theirs: ObjectMeta, pool: &RunnerPool, installation: &Installation) -> ObjectMeta {
    let (mut labels, mut annotations) = (theirs.labels.unwrap_or_default(), theirs.annotations.unwrap_or_default());
    labels.extend([label::POOL, label::WARM].map(|key| (key.into(), pool.name_any())));
    labels.insert(label::STATE.into(), State::Starting.as_str().into());
    labels.extend(pool.spec.container_jobs.as_ref().map(|_| (label::CONTAINER_JOBS.into(), "true".into())));

    annotations.extend(pool.runner_annotations());
    annotations.insert(annotation::POOL_UID.into(), pool.id().into());
    annotations.extend(installation.network.clone().map(|digest| (annotation::NETWORK.into(), digest)));
    annotations.extend(pool.stored_status().restarted_at.clone().map(|at| (annotation::RESTARTED_AT.into(), at)));
    // Without this, the pod's emptyDirs would keep Cluster Autoscaler from ever freeing its node.
    annotations.entry(annotation::SAFE_TO_EVICT.into()).or_insert_with(|| "true".into());
    ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() }
}

/// Renders what runners and tasks share: the pod without containers, and the runner's container without a command.
/// `agent` is where a container of the runner's image finds the agent.
pub fn environment(
    mut pod: PodSpec,
    spec: &RunnerPoolSpec,
    agent: &str,
    installation: &Installation,
) -> (PodSpec, Container) {
    container_jobs::take_theirs(&mut pod, spec);
    let (mut runners, others): (Vec<_>, Vec<_>) =
        pod.containers.drain(..).partition(|container| container.name == names::RUNNER_CONTAINER);
    // An ordinary container would get SIGTERM with the pod, while the job still needs it.
    let sidecars = others.into_iter().map(|container| Container { restart_policy: Some("Always".into()), ..container });
    pod.init_containers.get_or_insert_default().extend(sidecars);

    let mut runner = runner(runners.pop().unwrap_or_default(), &pod, spec, installation);
    add_scratch_space(&mut pod, &mut runner, spec);
    docker::add(&mut pod, &mut runner, spec, installation);
    shared_volumes::divide(&mut pod, &mut runner, spec, agent);
    if pod.service_account_name.is_none() && pod.service_account.is_none() {
        pod.automount_service_account_token.get_or_insert(false);
    }
    pod.node_selector.get_or_insert_default().entry("kubernetes.io/os".into()).or_insert_with(|| "linux".into());
    (pod, runner)
}

fn pod_spec(mut pod: PodSpec, pool: &RunnerPool, installation: &Installation) -> PodSpec {
    let spec = &pool.spec;
    let job = container_jobs::take_theirs(&mut pod, spec);
    let (mut pod, mut runner) = environment(pod, spec, agent::path(spec), installation);
    runner.resources.get_or_insert_with(resources_for_jobs);
    agent::add(&mut pod, &mut runner, pool, installation);
    pod.topology_spread_constraints.get_or_insert_with(|| vec![spread_over_nodes(pool)]);
    let job = job.map(|theirs| container_jobs::add(&mut pod, &mut runner, theirs, spec, installation));
    pod.containers = [runner].into_iter().chain(job).collect();
    pod.init_containers.take_if(|containers| containers.is_empty());
    pod.readiness_gates.get_or_insert_default().push(PodReadinessGate { condition_type: names::READINESS_GATE.into() });
    pod.restart_policy = None;
    pod.termination_grace_period_seconds = spec.drain_timeout().as_secs().try_into().ok();
    pod
}

/// Keeps the loss of one node from taking all of a pool's warm pods.
fn spread_over_nodes(pool: &RunnerPool) -> TopologySpreadConstraint {
    let match_labels = Some([(label::WARM.into(), pool.name_any())].into());
    TopologySpreadConstraint {
        label_selector: Some(LabelSelector { match_labels, match_expressions: None }),
        max_skew: 1,
        topology_key: "kubernetes.io/hostname".into(),
        when_unsatisfiable: "ScheduleAnyway".into(),
        ..TopologySpreadConstraint::default()
    }
}

fn runner(mut runner: Container, pod: &PodSpec, spec: &RunnerPoolSpec, installation: &Installation) -> Container {
    runner.name = names::RUNNER_CONTAINER.into();
    if runner.image.is_none() {
        runner.image = Some(installation.runner_image(spec).into());
        let own = runner.security_context.as_ref().and_then(|context| context.run_as_non_root);
        let needs_uid = own.or(pod.security_context.as_ref().and_then(|context| context.run_as_non_root)) == Some(true);
        if let Some(uid) = default_uid(pod, installation).filter(|_| needs_uid) {
            runner.security_context.get_or_insert_default().run_as_user.get_or_insert(uid);
        }
    }
    runner
}

/// The work directory, and `/tmp` where the root is read-only.
fn add_scratch_space(pod: &mut PodSpec, runner: &mut Container, spec: &RunnerPoolSpec) {
    let volumes = pod.volumes.get_or_insert_default();
    if !volumes.iter().any(|volume| volume.name == names::WORK_VOLUME) {
        let source = spec.work_volume.as_ref().and_then(Lenient::get).filter(|source| **source != Volume::default());
        let theirs = source.map(|source| Volume { name: names::WORK_VOLUME.into(), ..source.clone() });
        volumes.push(theirs.unwrap_or_else(|| empty_dir(names::WORK_VOLUME)));
    }
    // The volume is mounted at `_work` even if the template mounts it elsewhere too, since the runner works there.
    let work = mount(names::WORK_VOLUME, &spec.work_directory());
    // A container that shares a directory above the workspace, such as a dockerd, must see the same files there.
    let above = mount_above(runner, &work.mount_path).cloned();
    if mount_if_free(runner, work.clone()) && above.is_some() {
        for other in pod.init_containers.iter_mut().flatten() {
            if mount_above(other, &work.mount_path) == above.as_ref() {
                mount_if_free(other, work.clone());
            }
        }
    }
    let read_only = runner.security_context.as_ref().and_then(|context| context.read_only_root_filesystem);
    if read_only == Some(true) && mount_if_free(runner, mount(TMP_VOLUME, "/tmp")) {
        volumes.push(empty_dir(TMP_VOLUME));
    }
}
