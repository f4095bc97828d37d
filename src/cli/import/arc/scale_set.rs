//! Imports ARC's AutoscalingRunnerSet, and the values of its chart, which have nearly the same fields.

use k8s_openapi::api::core::v1::{Container, ExecAction, Probe};
use paddock_api::{
    GithubUrl,
    names::{DEFAULT_GROUP, DOCKER_CONTAINER, WORK_VOLUME},
};
use paddock_core::render::parts::mount;
use paddock_protocol::layout;
use serde_json::{Value, json};
use url::Url;

use super::{
    command::{self, Launcher},
    container_mode, network,
    pod::Pod,
    set_aside,
};
use crate::cli::import::{
    draft::{self, Draft},
    fields::{Fields, items, text},
    sources::Sources,
};

/// The end of the name of a credential's Secret that ARC's chart has made, and deletes.
pub const CHART_SECRET_SUFFIX: &str = "-gha-rs-github-secret";
const VAULT: &str = "Paddock reads no vault; have the credential copied into the Secret, as External Secrets does";
const OWN_OBJECTS: &str = "Paddock has no listener, and none of ARC's other objects";

pub fn import_resource(resource: &Value, sources: &Sources, draft: &mut Draft) {
    let mut spec = Fields::new("spec", set_aside::own_spec(resource));
    let mut pod = common(&mut spec, "runnerScaleSetLabels", draft);
    draft.cannot_carry(&mut spec, &["vaultConfig"], VAULT);
    let own_objects = [
        "listenerTemplate",
        "listenerMetrics",
        "autoscalingListener",
        "listenerServiceAccountMetadata",
        "listenerRoleMetadata",
        "listenerRoleBindingMetadata",
        "listenerConfigSecretMetadata",
        "ephemeralRunnerSetMetadata",
        "ephemeralRunnerConfigSecretMetadata",
    ];
    draft.leave(&mut spec, &own_objects, OWN_OBJECTS);
    pass_on_metadata(spec.inner("ephemeralRunnerMetadata"), &mut pod, draft);
    let [labels, annotations] = ["labels", "annotations"].map(|key| draft::own(&resource["metadata"][key]));
    pass_on_metadata(Fields::new("metadata", json!({"labels": labels, "annotations": annotations})), &mut pod, draft);
    let of_chart = pod.spec.service_account_name.take_if(|name| name.contains("-gha-rs-"));
    match of_chart {
        Some(account) => check_account(&account, sources, draft),
        None if pod.value_of(layout::CONTAINER_HOOKS_VARIABLE).is_some() => {}
        None => drop(pod.spec.service_account_name.get_or_insert("default".into())),
    }
    finish(spec, pod, false, sources, draft);
}

pub fn import_values(mut values: Fields, sources: &Sources, draft: &mut Draft) {
    if draft.name.is_empty() && text(values.peek("runnerScaleSetName")).is_empty() {
        draft.name = "arc-runner-set".into();
        draft.fault("the values do not name the scale set, so arc-runner-set is assumed; runs-on is the Helm release's name, so pass --release");
    }
    draft.namespace = values.text("namespaceOverride").or(draft.namespace.take());
    let mut pod = common(&mut values, "scaleSetLabels", draft);
    if values.peek("keyVault")["type"].is_string() {
        draft.cannot_carry(&mut values, &["keyVault"], VAULT);
    }
    let mut metadata = values.inner("resourceMeta");
    pass_on_metadata(metadata.inner("ephemeralRunner"), &mut pod, draft);
    pass_on_metadata(Fields::new("values", values.copy(&["labels", "annotations"]).into()), &mut pod, draft);
    let (mut mode, uses_own_account) = (values.inner("containerMode"), pod.spec.service_account_name.is_none());
    let kind = mode.text("type").unwrap_or_default();
    let is_kubernetes = matches!(kind.as_str(), "kubernetes" | "kubernetes-novolume");
    if uses_own_account {
        let (key, end) = if is_kubernetes {
            ("kubernetesModeServiceAccount", "kube-mode")
        } else {
            ("noPermissionServiceAccount", "no-permission")
        };
        if !metadata.peek(key)["annotations"].is_null() {
            draft.cannot_carry(&mut metadata, &[key], OWN_ACCOUNT);
        }
        check_account(&format!("{}-gha-rs-{end}", draft.name.replace('_', "-")), sources, draft);
    }
    if metadata.leftovers().into_iter().next().is_some() {
        draft.note(format!("values.resourceMeta is not carried over: {OWN_OBJECTS}"));
    }
    draft.leave(
        &mut values,
        &["listenerTemplate", "listenerMetrics", "controllerServiceAccount", "nameOverride", "keyVault"],
        OWN_OBJECTS,
    );
    match kind.as_str() {
        "dind" => add_docker(&mut pod, draft),
        "kubernetes" if pod.volume(WORK_VOLUME).is_none() => {
            let claim = mode.take("kubernetesModeWorkVolumeClaim");
            draft.set("workVolume", claim.map(|spec| json!({"ephemeral": {"volumeClaimTemplate": {"spec": spec}}})));
        }
        "" | "kubernetes" | "kubernetes-novolume" => {}
        other => draft.note(format!("containerMode {other} is not carried over: ARC's chart ignores it too")),
    }
    draft.leave(&mut mode, &["kubernetesModeWorkVolumeClaim"], "ARC's chart does not use it with these values either");
    draft.leave(
        &mut mode,
        &["kubernetesModeAdditionalRoleRules", "kubernetesModeServiceAccount"],
        "containerJobs needs no rights",
    );
    draft.report_leftovers([mode]);
    finish(values, pod, is_kubernetes, sources, draft);
}

fn common(spec: &mut Fields, labels_key: &str, draft: &mut Draft) -> Pod {
    draft.name = spec.text("runnerScaleSetName").unwrap_or(draft.name.clone());
    draft.set("registration", "ScaleSet");
    draft.set("scaleSetName", draft.name.clone());
    draft.set("existingScaleSet", "Adopt");
    if scope(&spec.text("githubConfigUrl").unwrap_or_default(), draft).is_none() {
        draft.give_up(
            "its githubConfigUrl is not the address of an organization, a repository or an enterprise; write that in",
        );
    }
    credential(spec, draft);
    draft.set("runnerGroup", spec.text("runnerGroup").filter(|group| !group.eq_ignore_ascii_case(DEFAULT_GROUP)));
    draft.set("labels", spec.take(labels_key));
    draft.set("replicas", spec.number("minRunners").unwrap_or(0));
    match spec.number("maxRunners") {
        Some(0) => draft.set("suspend", true),
        Some(most) => draft.set("maxRunnerPods", most.min(10_000)),
        None => draft.note("it has no maxRunners, and the pool's maxRunnerPods defaults to 100"),
    }
    Pod::of(spec.typed("template").unwrap_or_default())
}

fn finish(mut spec: Fields, mut pod: Pod, is_kubernetes_mode: bool, sources: &Sources, draft: &mut Draft) {
    network::proxy(spec.inner("proxy"), &mut pod, draft);
    network::authority(spec.inner("githubServerTLS"), &mut pod, draft);
    let has_own_image =
        pod.runner.image.as_ref().is_some_and(|image| !image.contains("ghcr.io/actions/actions-runner"));
    if !command::convert(&mut pod, Launcher::RunScript, draft) && has_own_image {
        let is_privileged =
            pod.runner.security_context.as_ref().is_some_and(|context| context.privileged == Some(true));
        let has_docker = draft.spec.contains_key("docker") || pod.others().any(|it| it.name == DOCKER_CONTAINER);
        match is_privileged && !has_docker {
            true => draft.fault("the entrypoint of the runner's image no longer runs, and in a privileged container it probably starts dockerd; set docker: {}, or do its work in setupCommand"),
            false => draft.note("the entrypoint of the runner's image no longer runs; if it does more than start /home/runner/run.sh, do that in setupCommand"),
        }
    }
    container_mode::convert(&mut pod, is_kubernetes_mode, sources, draft);
    pod.finish(draft);
    draft.report_leftovers([spec]);
}

/// ARC's controller copies these labels and annotations to each pod, where a network policy may select them.
fn pass_on_metadata(mut theirs: Fields, pod: &mut Pod, draft: &mut Draft) {
    let mut both = Fields::new("", json!({"metadata": theirs.copy(&["labels", "annotations"])}));
    let Some(added) = both.typed::<kube::api::ObjectMeta>("metadata") else {
        return draft.report_leftovers([theirs, both]);
    };
    let own = pod.template.metadata.get_or_insert_default();
    for (own, added) in [(&mut own.labels, added.labels), (&mut own.annotations, added.annotations)] {
        *own = added.map(|added| added.into_iter().chain(own.clone().unwrap_or_default()).collect()).or(own.take());
    }
    draft.report_leftovers([theirs]);
}

const OWN_ACCOUNT: &str =
    "removing ARC's chart deletes that account, so make one of your own and name it in the template";

/// The pool does without the chart's service account, which is right only if nobody has given that account rights.
fn check_account(account: &str, sources: &Sources, draft: &mut Draft) {
    let is_here =
        |it: &Value| it["namespace"].as_str().zip(draft.namespace.as_deref()).is_none_or(|(one, other)| one == other);
    let is_it = |it: &Value| it["name"] == account && is_here(it);
    let gives_rights = |it: &&Value| match text(&it["kind"]) {
        "RoleBinding" | "ClusterRoleBinding" => {
            !text(&it["metadata"]["name"]).ends_with("-gha-rs-kube-mode") && items(&it["subjects"]).iter().any(is_it)
        }
        "ServiceAccount" => {
            is_it(&it["metadata"])
                && (draft::own(&it["metadata"]["annotations"]).is_some() || !it["imagePullSecrets"].is_null())
        }
        _ => false,
    };
    if let Some(object) = sources.all().map(|it| &it.content).find(gives_rights) {
        let (kind, name) = (text(&object["kind"]), text(&object["metadata"]["name"]));
        draft.fault(format!("the chart's service account {account} is not carried over, but {kind} {name} gives jobs rights through it; {OWN_ACCOUNT}"));
    }
}

/// The chart throws away a container called `dind`, and supplies its own with two volumes.
fn add_docker(pod: &mut Pod, draft: &mut Draft) {
    const SOCKET_VOLUME: &str = "dind-sock";
    draft.set("docker", json!({}));
    if pod.spec.containers.extract_if(.., |it| it.name == DOCKER_CONTAINER).count() > 0 {
        draft.note("the container dind is not carried over: with containerMode dind, ARC's chart ignores it too");
    }
    if pod.supply_if_mounted("dind-externals") {
        draft.note("volume dind-externals is now empty: Paddock gives dockerd the runner's externals by itself");
    }
    if pod.supply_if_mounted(SOCKET_VOLUME) {
        // The chart's dockerd answers before the template's init containers start.
        let is_awaited = pod
            .spec
            .init_containers
            .iter()
            .flatten()
            .flat_map(|it| it.volume_mounts.iter().flatten())
            .any(|it| it.name == SOCKET_VOLUME);
        let exec = Some(ExecAction { command: Some(vec!["docker".into(), "info".into()]) });
        let dind = Container {
            name: DOCKER_CONTAINER.into(),
            volume_mounts: Some(vec![mount(SOCKET_VOLUME, layout::DOCKER_RUN)]),
            startup_probe: is_awaited.then(|| Probe {
                exec,
                period_seconds: Some(2),
                failure_threshold: Some(60),
                ..Probe::default()
            }),
            ..Container::default()
        };
        pod.spec.init_containers.get_or_insert_default().insert(0, dind);
    }
}

fn scope(address: &str, draft: &mut Draft) -> Option<()> {
    let url = Url::parse(address.trim()).ok()?;
    match url.path_segments()?.filter(|segment| !segment.is_empty()).collect::<Vec<_>>()[..] {
        ["enterprises", slug] => draft.set("enterprise", slug),
        [organization] => draft.set("organization", organization),
        [owner, name] => draft.set("repository", format!("{owner}/{}", name.trim_end_matches(".git"))),
        _ => return None,
    }
    let origin = url.origin().ascii_serialization().replace("://www.github.com", "://github.com");
    draft.set("githubUrl", Some(origin).filter(|origin| *origin != GithubUrl::dotcom().to_string()));
    Some(())
}

fn credential(spec: &mut Fields, draft: &mut Draft) {
    let made_by_chart = format!("{}{CHART_SECRET_SUFFIX}", draft.name.to_lowercase().replace('_', "-"));
    let name = spec.take("githubConfigSecret").map(|given| given.as_str().map_or(made_by_chart, Into::into));
    match &name {
        Some(name) if name.ends_with(CHART_SECRET_SUFFIX) => draft.note(format!(
            "the credential is in Secret {name}, which goes with ARC's chart; paddock migrate copies it, or else keep a copy yourself"
        )),
        Some(_) => {}
        None => draft.note("it names no credential, so the pool uses Secret github-credentials"),
    }
    draft.set("credentialSecretName", name);
}
