//! The runner's pod: the user's template, with the agent added. `docs/runnerpool.md` has the table.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, ObjectFieldSelector, PodReadinessGate,
        PodSpec, PodTemplateSpec, ProjectedVolumeSource, ResourceRequirements, SeccompProfile, SecurityContext,
        ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use kube::ResourceExt;

use crate::{
    agent::layout,
    api::{
        Lenient, Revision, RunnerPool, RunnerPoolSpec,
        names::{self, annotation, label},
        validate::Valid,
    },
    protocol::{self, State},
    text::fingerprint,
};

const AGENT: &str = "paddock-agent";
const IDENTITY_VOLUME: &str = "paddock-identity";
/// The user `runner` of GitHub's image, which names it in a way that `runAsNonRoot` cannot check.
const DEFAULT_IMAGE_UID: i64 = 1001;

/// What a pod needs to know of the controller.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    pub agent_image: String,
    pub runner_image: String,
    pub gateway: String,
    pub ca: String,
    /// A digest of the proxy and CA settings that the gateway hands out, if there are any.
    pub network: Option<String>,
}

/// A rendered pod template, known by its digest.
#[derive(Clone, Debug)]
pub struct Template {
    pub revision: Revision,
    json: Arc<str>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.revision == other.revision
    }
}

impl Template {
    pub fn from_json(json: &str) -> Self {
        Self { revision: Revision(fingerprint(&[json], 10)), json: json.into() }
    }

    pub fn json(&self) -> &str {
        &self.json
    }

    /// The template as pods get it, marked with its revision.
    pub fn pod(&self) -> PodTemplateSpec {
        let mut pod: PodTemplateSpec = serde_json::from_str(&self.json).unwrap_or_default();
        let annotations = pod.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.insert(annotation::REVISION.into(), self.revision.to_string());
        pod
    }
}

pub fn template(pool: Valid, installation: &Installation) -> Template {
    let pool = pool.pool();
    let theirs = pool.spec.template.as_ref().and_then(Lenient::get).cloned().unwrap_or_default();
    let pod = PodTemplateSpec {
        metadata: Some(metadata(theirs.metadata.unwrap_or_default(), pool, installation)),
        spec: Some(pod_spec(theirs.spec.unwrap_or_default(), &pool.spec, installation)),
    };
    Template::from_json(&serde_json::to_string(&pod).expect("a pod template is plain data"))
}

fn metadata(theirs: ObjectMeta, pool: &RunnerPool, installation: &Installation) -> ObjectMeta {
    let (mut labels, mut annotations) = (theirs.labels.unwrap_or_default(), theirs.annotations.unwrap_or_default());
    labels.extend([label::POOL, label::WARM].map(|key| (key.into(), pool.name_any())));
    labels.insert(label::STATE.into(), State::Starting.as_str().into());

    let defaults = pool.spec.default_labels.then(|| names::SELF_HOSTED.to_owned());
    let runner_labels: Vec<String> = pool.runner_labels().into_iter().chain(defaults).collect();
    annotations.insert(annotation::RUNNER_LABELS.into(), runner_labels.join(","));
    annotations.insert(annotation::POOL_UID.into(), pool.id().into());
    annotations.extend(pool.spec.runner_group.clone().map(|group| (annotation::RUNNER_GROUP.into(), group)));
    annotations.extend(installation.network.clone().map(|digest| (annotation::NETWORK.into(), digest)));
    // Without this, the pod's emptyDirs would keep Cluster Autoscaler from ever freeing its node.
    annotations.entry(annotation::SAFE_TO_EVICT.into()).or_insert_with(|| "true".into());
    ObjectMeta { labels: Some(labels), annotations: Some(annotations), ..ObjectMeta::default() }
}

fn pod_spec(mut pod: PodSpec, spec: &RunnerPoolSpec, installation: &Installation) -> PodSpec {
    let (mut runners, others): (Vec<_>, Vec<_>) =
        pod.containers.drain(..).partition(|container| container.name == names::RUNNER_CONTAINER);
    let pod_uid = pod.security_context.as_ref().and_then(|context| context.run_as_user);
    pod.containers = vec![runner(runners.pop().unwrap_or_default(), pod_uid, spec, installation)];

    // An ordinary container would get SIGTERM with the pod, while the job still needs it.
    let sidecars = others.into_iter().map(|container| Container { restart_policy: Some("Always".into()), ..container });
    let init = pod.init_containers.take().into_iter().flatten();
    pod.init_containers = Some([installer(pod_uid, installation)].into_iter().chain(init).chain(sidecars).collect());

    let volumes = pod.volumes.get_or_insert_default();
    if !volumes.iter().any(|volume| volume.name == names::WORK_VOLUME) {
        let source = spec.work_volume.as_ref().and_then(Lenient::get).filter(|source| **source != Volume::default());
        volumes.push(Volume { name: names::WORK_VOLUME.into(), ..source.cloned().unwrap_or_else(empty_dir) });
    }
    volumes.extend([Volume { name: AGENT.into(), ..empty_dir() }, identity()]);

    if pod.service_account_name.is_none() && pod.service_account.is_none() {
        pod.automount_service_account_token.get_or_insert(false);
    }
    pod.readiness_gates.get_or_insert_default().push(PodReadinessGate { condition_type: names::READINESS_GATE.into() });
    pod.restart_policy = None;
    pod.termination_grace_period_seconds = spec.drain_timeout().as_secs().try_into().ok();
    pod
}

fn runner(
    mut runner: Container,
    pod_uid: Option<i64>,
    spec: &RunnerPoolSpec,
    installation: &Installation,
) -> Container {
    runner.name = names::RUNNER_CONTAINER.into();
    if runner.image.is_none() {
        runner.image = Some(installation.runner_image.clone());
        if pod_uid.is_none() {
            runner.security_context.get_or_insert_default().run_as_user.get_or_insert(DEFAULT_IMAGE_UID);
        }
    }
    runner
        .resources
        .get_or_insert_with(|| ResourceRequirements { requests: quantities("25m", "192Mi"), ..Default::default() });

    let flags = [
        format!("--runner-directory={}", spec.runner_directory()),
        format!("--setup-timeout-seconds={}", spec.setup_timeout().as_secs().min(u32::MAX.into())),
        format!("--drain-timeout-seconds={}", spec.drain_timeout().as_secs().min(u32::MAX.into())),
        "--".into(),
    ];
    runner.command = Some(vec![layout::PROGRAM.into(), "run".into()]);
    // The kubelet would read `$(date)` as a variable of its own, and `$$` as `$`.
    runner.args = Some(flags.iter().chain(&spec.setup_command).map(|argument| argument.replace('$', "$$")).collect());

    let plain = |name: &str, value: &str| EnvVar { name: name.into(), value: Some(value.into()), value_from: None };
    let field_ref = Some(ObjectFieldSelector { field_path: "metadata.uid".into(), api_version: None });
    runner.env.get_or_insert_default().extend([
        plain(layout::GATEWAY_VARIABLE, &installation.gateway),
        plain(layout::CA_VARIABLE, &installation.ca),
        EnvVar {
            name: layout::POD_UID_VARIABLE.into(),
            value: None,
            value_from: Some(EnvVarSource { field_ref, ..Default::default() }),
        },
    ]);

    let (mounts, work) = (runner.volume_mounts.get_or_insert_default(), format!("{}/_work", spec.runner_directory()));
    if !mounts.iter().any(|mount| mount.name == names::WORK_VOLUME || mount.mount_path.trim_end_matches('/') == work) {
        mounts.push(mount(names::WORK_VOLUME, &work));
    }
    mounts.extend([mount(AGENT, layout::DIRECTORY), mount(IDENTITY_VOLUME, layout::IDENTITY_DIRECTORY)]);
    runner
}

/// Copies the agent in. It meets the `restricted` Pod Security Standard, and pins no uid.
fn installer(pod_uid: Option<i64>, installation: &Installation) -> Container {
    Container {
        name: AGENT.into(),
        image: Some(installation.agent_image.clone()),
        command: Some(vec![layout::IN_IMAGE.into(), "install".into()]),
        volume_mounts: Some(vec![mount(AGENT, layout::DIRECTORY)]),
        // A quota on limits refuses a pod in which any container lacks them.
        resources: Some(ResourceRequirements {
            requests: quantities("1m", "16Mi"),
            limits: quantities("1", "128Mi"),
            claims: None,
        }),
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

/// A token that names this pod, and that only the gateway accepts.
fn identity() -> Volume {
    let token = ServiceAccountTokenProjection {
        audience: Some(protocol::AUDIENCE.into()),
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

fn empty_dir() -> Volume {
    Volume { empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount { name: volume.into(), mount_path: path.into(), ..VolumeMount::default() }
}

fn quantities(cpu: &str, memory: &str) -> Option<BTreeMap<String, Quantity>> {
    Some(BTreeMap::from([("cpu".into(), Quantity(cpu.into())), ("memory".into(), Quantity(memory.into()))]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::pool_from_yaml;

    fn render(more: &str) -> Template {
        let installation = Installation {
            agent_image: "paddock:1".into(),
            runner_image: "ghcr.io/actions/actions-runner:latest".into(),
            gateway: "https://paddock-gateway.paddock-system.svc".into(),
            ca: "CA".into(),
            network: None,
        };
        template(Valid::new(&pool_from_yaml(&format!("organization: acme\n{more}"))).unwrap(), &installation)
    }

    #[test]
    fn the_minimal_pod() {
        insta::assert_yaml_snapshot!(render("").pod());
    }

    #[test]
    fn a_template_written_for_arc() {
        let pool = r#"
labels: [gpu]
defaultLabels: false
setupCommand: [sh, -c, "echo $(date) $$"]
drainTimeout: 1h
workVolume: {emptyDir: {sizeLimit: 1Gi}}
template:
  metadata: {labels: {team: a}}
  spec:
    restartPolicy: Never
    serviceAccountName: builder
    securityContext: {runAsUser: 0}
    initContainers: [{name: prepare, image: busybox}]
    containers:
    - {name: dind, image: "docker:dind"}
    - name: runner
      image: acme/runner
      command: [/home/runner/run.sh]
      resources: {limits: {cpu: 0.5}}
      volumeMounts: [{name: work, mountPath: /home/runner/_work}]
    volumes: [{name: work, emptyDir: {medium: Memory}}]
"#;
        insta::assert_yaml_snapshot!(render(pool).pod());
    }

    #[test]
    fn only_what_reaches_the_pod_or_its_runner_changes_the_revision() {
        let plain = render("").revision;
        for same in [
            "replicas: 9",
            "maxRunnerPods: 3",
            "suspend: true",
            "credentialSecretName: other",
            "denyDisruption: false",
            "recreateDeadline: 1h",
            "workVolume: {}",
        ] {
            assert_eq!(render(same).revision, plain, "{same}");
        }
        for other in [
            "labels: [a]",
            "runnerGroup: a",
            "defaultLabels: false",
            "setupCommand: [x]",
            "drainTimeout: 1h",
            "runnerDirectory: /runner",
        ] {
            assert_ne!(render(other).revision, plain, "{other}");
        }
    }
}
