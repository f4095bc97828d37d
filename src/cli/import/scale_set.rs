//! Imports ARC's AutoscalingRunnerSet, and the values of its chart, which have nearly the same fields.

use paddock_api::{GithubUrl, names::DEFAULT_GROUP};
use serde_json::{Value, json};
use url::Url;

use super::{draft::Draft, fields::Fields};

pub const KUBERNETES_MODE: &str =
    "for container: and services:, set containerJobs: {}, which needs no hook, Role or claim";
const HOOK_VARIABLES: [&str; 4] = [
    "ACTIONS_RUNNER_CONTAINER_HOOKS",
    "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE",
    "ACTIONS_RUNNER_POD_NAME",
    "ACTIONS_RUNNER_REQUIRE_JOB_CONTAINER",
];

pub fn import(mut spec: Fields, draft: &mut Draft) {
    draft.name = spec.text("runnerScaleSetName").unwrap_or(draft.name.clone());
    draft.namespace = spec.text("namespaceOverride").or(draft.namespace.take());
    draft.set("registration", "ScaleSet");
    draft.set("scaleSetName", draft.name.clone());
    if scope(&spec.text("githubConfigUrl").unwrap_or_default(), draft).is_none() {
        draft.give_up(
            "its githubConfigUrl is not the address of an organization, a repository or an enterprise; write that in",
        );
    }
    credential(&mut spec, draft);
    draft.set("runnerGroup", spec.text("runnerGroup").filter(|group| !group.eq_ignore_ascii_case(DEFAULT_GROUP)));
    draft.set("labels", spec.take("runnerScaleSetLabels").or_else(|| spec.take("scaleSetLabels")));
    draft.set("replicas", spec.number("minRunners").unwrap_or(0));
    match spec.number("maxRunners") {
        Some(0) => draft.set("suspend", true),
        Some(most) => draft.set("maxRunnerPods", most.min(10_000)),
        None => draft.note("it has no maxRunners, and the pool's maxRunnerPods defaults to 100"),
    }

    let mut mode = spec.inner("containerMode");
    match mode.text("type").as_deref() {
        Some("dind") => draft.set("docker", json!({})),
        Some(_) => draft.note(format!("containerMode is not carried over: {KUBERNETES_MODE}")),
        None => {}
    }
    if let Some(mut template) = spec.take("template") {
        template.get_mut("spec").into_iter().for_each(|pod| adapt_pod(pod, draft));
        draft.set("template", template);
    }
    for (key, cure) in [
        ("proxy", "set the chart's value proxy, which holds for every pool"),
        ("githubServerTLS", "set the chart's value trust, which holds for every pool"),
        ("vaultConfig", "Paddock reads no vault; have the credential copied into the Secret, as External Secrets does"),
        ("keyVault", "Paddock reads no vault; have the credential copied into the Secret, as External Secrets does"),
        ("listenerTemplate", "there are no listener pods"),
        ("listenerMetrics", "the controller has its own metrics"),
        ("controllerServiceAccount", "it is not needed"),
    ] {
        draft.cannot_carry(&mut spec, key, cure);
    }
    draft.note_leftovers([spec, mode]);
    draft.note("remove ARC's scale set before you apply this: runs-on needs the same name, and Paddock adopts no set. Jobs wait meanwhile");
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
    const OF_CHART: &str = "-gha-rs-github-secret";
    let made_by_chart = format!("{}{OF_CHART}", draft.name.to_lowercase().replace('_', "-"));
    let name = spec.text("githubConfigSecret").or_else(|| spec.take("githubConfigSecret").map(|_| made_by_chart));
    match &name {
        Some(name) if name.ends_with(OF_CHART) => draft.note(format!(
            "the credential is in the chart's values and is not printed; helm uninstall deletes Secret {name}, so save it first and create it again"
        )),
        Some(_) => {}
        None => draft.note("it names no credential, so the pool uses Secret github-credentials"),
    }
    draft.set("credentialSecretName", name);
}

/// Removes the pod settings that are specific to how ARC runs a runner.
pub fn adapt_pod(pod: &mut Value, draft: &mut Draft) {
    let Some(pod) = pod.as_object_mut() else { return };
    pod.remove("restartPolicy");
    if pod.remove("terminationGracePeriodSeconds").is_some() {
        draft.note(
            "terminationGracePeriodSeconds is not carried over: a job has drainTimeout, 6h by default, to finish",
        );
    }
    if pod.remove("activeDeadlineSeconds").is_some() {
        draft.note("activeDeadlineSeconds is not carried over: use timeout-minutes in the workflow");
    }
    // ARC's chart created this service account, and uninstalling the chart deletes it.
    if pod.get("serviceAccountName").and_then(Value::as_str).is_some_and(|name| name.contains("-gha-rs-")) {
        pod.remove("serviceAccountName");
        draft.note("the chart's service account is not carried over: the pod gets no API token");
    }
    let containers =
        pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut);
    for runner in containers.filter(|container| container.get("name").is_some_and(|name| name == "runner")) {
        let argv = [runner.remove("command"), runner.remove("args")]
            .map(|words| words.and_then(|it| it.as_array().cloned()).unwrap_or_default());
        if !argv
            .iter()
            .flatten()
            .all(|word| word.as_str().is_some_and(|word| word.ends_with("run.sh") && !word.contains(' ')))
        {
            draft.note("the runner's command is not carried over: Paddock starts the runner itself, so move any preparation to setupCommand");
        }
        let Some(Value::Array(variables)) = runner.get_mut("env") else { continue };
        if variables.iter().any(|variable| variable["name"] == "STARTUP_DELAY_IN_SECONDS") {
            draft.note("STARTUP_DELAY_IN_SECONDS still delays each pod, and is rarely needed: a runner keeps trying to register for 2 minutes");
        }
        if variables.extract_if(.., |variable| HOOK_VARIABLES.iter().any(|name| variable["name"] == *name)).count() > 0
        {
            draft.note(format!("the variables of the container hooks are not carried over: {KUBERNETES_MODE}"));
        }
    }
}
