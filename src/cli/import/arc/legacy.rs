//! Imports ARC's RunnerDeployment and RunnerSet.

use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, EphemeralVolumeSource, PersistentVolumeClaim, PersistentVolumeClaimTemplate,
    PodTemplateSpec, Volume,
};
use paddock_api::names::WORK_VOLUME;
use paddock_core::render::parts::{mount, mount_if_free};
use serde_json::{Value, json};

use super::{
    autoscaler,
    command::{self, Launcher},
    container_mode, legacy_docker,
    pod::Pod,
};
use crate::cli::import::{draft::Draft, fields::Fields, sources::Sources};

const DEFAULT_IMAGE: &str = "summerwind/actions-runner:latest";
const HOME: &str = "/runner";
const WORK: &str = "/runner/_work";
const HOME_VOLUME: &str = "runner";

const POD_FIELDS: [&str; 18] = [
    "containers",
    "nodeSelector",
    "tolerations",
    "affinity",
    "securityContext",
    "serviceAccountName",
    "automountServiceAccountToken",
    "imagePullSecrets",
    "volumes",
    "initContainers",
    "priorityClassName",
    "runtimeClassName",
    "hostAliases",
    "topologySpreadConstraints",
    "dnsConfig",
    "dnsPolicy",
    "enableServiceLinks",
    "terminationGracePeriodSeconds",
];
const OF_THE_STATEFUL_SET: [&str; 7] = [
    "serviceName",
    "podManagementPolicy",
    "updateStrategy",
    "revisionHistoryLimit",
    "minReadySeconds",
    "persistentVolumeClaimRetentionPolicy",
    "ordinals",
];

/// What the entrypoint of ARC's images does for a job: it copies the runner, turns on the hooks, and sets variables.
const ENTRYPOINT: &str = r#"from=/runnertmp; [ -d $from ] || from=/home/runner; cp -r $from/. /runner
if [ -d /runner/externalstmp ]; then mkdir -p /runner/externals && mv /runner/externalstmp/* /runner/externals; fi
if [ -f /etc/arc/hooks/job-started.sh ]; then
  export ACTIONS_RUNNER_HOOK_JOB_STARTED=/etc/arc/hooks/job-started.sh ACTIONS_RUNNER_HOOK_JOB_COMPLETED=/etc/arc/hooks/job-completed.sh
fi
if [ -f /etc/environment ]; then
  while read -r line; do case $line in [A-Za-z_]*=*) export "$line" ;; esac; done </etc/environment
fi"#;

pub fn import(is_a_set: bool, mut spec: Fields, autoscaler: Option<&Value>, sources: &Sources, draft: &mut Draft) {
    let replicas = spec.number("replicas").unwrap_or(1);
    draft.set("replicas", replicas);
    draft.set("maxRunnerPods", replicas.max(1));
    autoscaler.inspect(|it| autoscaler::import(Fields::new("the autoscaler's spec", it["spec"].clone()), draft));
    // ARC's controllers keep their own books in these two.
    spec.copy(&["selector", "effectiveTime"]);
    let (mut settings, mut pod) = if is_a_set { runner_set(spec, draft) } else { runner_deployment(spec, draft) };
    registration(&mut settings, draft);
    pod.runner.image = settings.text("image").or(pod.runner.image);
    let is_kubernetes_mode = settings.text("containerMode").is_some_and(|mode| mode == "kubernetes");
    let entrypoint = [ENTRYPOINT.into()].into_iter().chain(legacy_docker::convert(
        &mut settings,
        &mut pod,
        is_kubernetes_mode,
        draft,
    ));
    let entrypoint = entrypoint.collect::<Vec<String>>().join("\n");
    volumes(&mut settings, &mut pod, is_kubernetes_mode, draft);
    draft.set("runnerDirectory", HOME);
    if !command::convert(&mut pod, Launcher::Entrypoint(&entrypoint), draft) {
        draft.set("setupCommand", ["sh".into(), "-ec".into(), format!("{entrypoint}\n{}", command::export())]);
    }
    image(&mut pod, draft);
    container_mode::convert(&mut pod, is_kubernetes_mode, sources, draft);
    // Jobs under ARC have the token of the namespace's default account.
    if !draft.spec.contains_key("containerJobs") {
        pod.spec.service_account_name.get_or_insert("default".into());
    }
    pod.finish(draft);
    draft.report_leftovers([settings]);
}

fn runner_set(mut spec: Fields, draft: &mut Draft) -> (Fields, Pod) {
    let mut pod = Pod::of(spec.typed("template").unwrap_or_default());
    draft.leave(&mut spec, &OF_THE_STATEFUL_SET, "a pool has no StatefulSet");
    if spec.peek("containerMode") == "kubernetes" {
        pod.spec.service_account_name = spec.text("serviceAccountName").or(pod.spec.service_account_name);
    }
    draft.leave(&mut spec, &["serviceAccountName"], "ARC uses it only in Kubernetes mode");
    for claim in spec.typed::<Vec<PersistentVolumeClaim>>("volumeClaimTemplates").unwrap_or_default() {
        let name = claim.metadata.name.unwrap_or_default();
        draft.note(format!(
            "each pod gets a new claim for volume {name}, so nothing is cached there from one job to the next"
        ));
        let volume_claim_template =
            Some(PersistentVolumeClaimTemplate { metadata: None, spec: claim.spec.unwrap_or_default() });
        pod.spec.volumes.iter_mut().for_each(|all| all.retain(|volume| volume.name != name));
        pod.supply(Volume {
            name,
            ephemeral: Some(EphemeralVolumeSource { volume_claim_template }),
            ..Volume::default()
        });
    }
    (spec, pod)
}

fn runner_deployment(mut spec: Fields, draft: &mut Draft) -> (Fields, Pod) {
    let mut template = spec.inner("template");
    let mut settings = template.inner("spec");
    let of_runner = settings.copy(&["imagePullPolicy", "env", "envFrom", "resources", "volumeMounts"]);
    let mut parts = Fields::new(
        "spec",
        json!({"template": {"metadata": template.take("metadata"), "spec": settings.copy(&POD_FIELDS)}, "template.spec": of_runner}),
    );
    let mut pod = Pod::of(parts.typed::<PodTemplateSpec>("template").unwrap_or_default());
    pod.spec.containers.extend(settings.typed::<Vec<Container>>("sidecarContainers").unwrap_or_default());
    let (outer, runner) = (parts.typed::<Container>("template.spec").unwrap_or_default(), &mut pod.runner);
    legacy_docker::fill_in(runner, outer, draft);
    draft.leave(&mut settings, &["ephemeralContainers"], "Kubernetes starts no pod that has them");
    draft.report_leftovers([spec, template, parts]);
    (settings, pod)
}

fn registration(settings: &mut Fields, draft: &mut Draft) {
    draft.spec.extend(settings.copy(&["organization", "repository", "enterprise"]));
    // ARC joins the labels with commas, and the runner splits them there.
    let labels =
        settings.list("labels").into_iter().map(|label| label.as_str().map_or_else(|| label.to_string(), Into::into));
    let labels: Vec<String> = labels
        .collect::<Vec<_>>()
        .join(",")
        .split(',')
        .map(|it| it.trim().to_owned())
        .filter(|it| !it.is_empty())
        .collect();
    draft.set("labels", Some(labels).filter(|labels| !labels.is_empty()));
    draft.set(
        "runnerGroup",
        settings.text("group").filter(|group| !group.eq_ignore_ascii_case(paddock_api::names::DEFAULT_GROUP)),
    );
    let secret =
        settings.take("githubAPICredentialsFrom").and_then(|from| from["secretRef"]["name"].as_str().map(String::from));
    if secret.is_none() {
        draft.note("it uses the controller's credential; copy Secret controller-manager into this namespace, unless it is there");
    }
    draft.set("credentialSecretName", secret.unwrap_or("controller-manager".into()));
    if settings.flag("ephemeral") == Some(false) {
        draft
            .note("ephemeral: false is not carried over: each job gets a fresh pod, without the files of earlier jobs");
    }
}

fn image(pod: &mut Pod, draft: &mut Draft) {
    match &pod.runner.image {
        None => {
            pod.runner.image = Some(DEFAULT_IMAGE.into());
            // Paddock looks the tag up itself, and pins it to a digest.
            pod.runner.image_pull_policy.get_or_insert("IfNotPresent".into());
            draft.note(format!("it has the default image of ARC's controller, which is taken to be {DEFAULT_IMAGE}"));
        }
        Some(image) if !image.contains("summerwind/") && !image.contains("actions-runner-controller/") => draft.note(
            "setupCommand does what the entrypoint of ARC's images does; if this image has an entrypoint of its own, add its work there",
        ),
        Some(_) => {}
    }
    if pod.runner.image.as_ref().is_some_and(|image| image.contains(":v2.") || image.contains(":2.")) {
        draft.note("the runner no longer updates itself, so keep its image's tag within 30 days of the latest release");
    }
}

/// Supplies the volumes that ARC's controller would.
fn volumes(settings: &mut Fields, pod: &mut Pod, is_kubernetes_mode: bool, draft: &mut Draft) {
    let mut limits = Fields::new(
        "spec",
        json!({"volume": {"medium": settings.take("volumeStorageMedium"), "sizeLimit": settings.take("volumeSizeLimit")}}),
    );
    let mut home: EmptyDirVolumeSource = limits.typed("volume").unwrap_or_default();
    home.size_limit.take_if(|limit| limit.0 == "0");
    if mount_if_free(&mut pod.runner, mount(HOME_VOLUME, HOME)) {
        pod.supply(Volume { name: HOME_VOLUME.into(), empty_dir: Some(home), ..Volume::default() });
    }
    pod.supply_if_mounted(HOME_VOLUME);
    if is_kubernetes_mode {
        let claim = settings.take("workVolumeClaimTemplate");
        draft.set("workVolume", claim.map(|spec| json!({"ephemeral": {"volumeClaimTemplate": {"spec": spec}}})));
    }
    draft.leave(settings, &["workVolumeClaimTemplate"], "ARC uses it only in Kubernetes mode");
    if let Some(theirs) =
        settings.text("workDir").map(|path| path.trim_end_matches('/').to_owned()).filter(|path| path != WORK)
    {
        draft.note(format!(
            "workDir is not carried over: jobs work in {WORK}, and what was mounted in {theirs} is mounted there"
        ));
        let all = pod.spec.containers.iter_mut().chain([&mut pod.runner]);
        for mount in all.flat_map(|container| container.volume_mounts.iter_mut().flatten()) {
            if let Some(rest) =
                mount.mount_path.strip_prefix(&theirs).filter(|rest| rest.is_empty() || rest.starts_with('/'))
            {
                mount.mount_path = format!("{WORK}{rest}");
            }
        }
    }
    // With a dockerd beside it, or a volume of that name, the workspace has a volume of its own.
    if draft.spec.contains_key("docker")
        && pod.volume(HOME_VOLUME).is_some_and(|it| it.empty_dir != Some(Default::default()))
        || pod.volume(WORK_VOLUME).is_some()
    {
        mount_if_free(&mut pod.runner, mount(WORK_VOLUME, WORK));
    }
    draft.report_leftovers([limits]);
}
