//! Imports ARC's RunnerDeployment, with its HorizontalRunnerAutoscaler.

use chrono::{DateTime, Datelike, TimeDelta, Timelike, Utc};
use paddock_api::go_text;
use serde_json::{Map, Value, json};

use super::{
    draft::Draft,
    fields::{Fields, append},
    scale_set::{KUBERNETES_MODE, adapt_pod},
};

const POD_FIELDS: [&str; 16] = [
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
];

/// This script copies the runner into `/runner` when the pod starts, as the entrypoint of ARC's images does.
const COPY_RUNNER: &str = "from=/runnertmp; [ -d $from ] || from=/home/runner; cp -r $from/. /runner
if [ -d /runner/externalstmp ]; then mkdir -p /runner/externals && mv /runner/externalstmp/* /runner/externals; fi";

pub fn scales(autoscaler: &Value, deployment: &Value) -> bool {
    let target = &autoscaler["spec"]["scaleTargetRef"];
    (autoscaler["kind"] == "HorizontalRunnerAutoscaler" && deployment["kind"] == "RunnerDeployment")
        && (target["kind"].is_null() || target["kind"] == deployment["kind"])
        && target["name"] == deployment["metadata"]["name"]
        && autoscaler["metadata"]["namespace"] == deployment["metadata"]["namespace"]
}

pub fn import(mut spec: Fields, autoscaler: Option<&Value>, draft: &mut Draft) {
    let replicas = spec.number("replicas").unwrap_or(1);
    draft.set("replicas", replicas);
    draft.set("maxRunnerPods", replicas.max(1));
    autoscaler.inspect(|autoscaler| scaling(Fields::new("the autoscaler's spec", autoscaler["spec"].clone()), draft));

    let mut template = spec.inner("template");
    let mut runner = template.inner("spec");
    draft.spec.extend(runner.copy(&["organization", "repository", "enterprise", "labels"]));
    draft.set("runnerGroup", runner.text("group"));
    let secret =
        runner.take("githubAPICredentialsFrom").and_then(|from| from["secretRef"]["name"].as_str().map(String::from));
    if secret.is_none() {
        draft.note("it uses the controller's credential; copy Secret controller-manager into this namespace, unless it is there");
    }
    draft.set("credentialSecretName", secret.unwrap_or("controller-manager".into()));
    if runner.flag("ephemeral") == Some(false) {
        draft.note("ephemeral: false is not carried over: each job gets a fresh pod");
    }
    draft.cannot_carry(&mut runner, "workDir", "jobs work in _work, in the runner's directory");

    let mut pod = Value::Object(pod(&mut runner, draft));
    adapt_pod(&mut pod, draft);
    let mut ours = template.copy(&["metadata"]);
    ours.insert("spec".into(), pod);
    draft.set("template", ours);
    draft.note_leftovers([spec, template, runner]);
}

fn pod(theirs: &mut Fields, draft: &mut Draft) -> Map<String, Value> {
    let mut pod = theirs.copy(&POD_FIELDS);
    pod.extend(theirs.copy(&["terminationGracePeriodSeconds"]));
    let mut containers = [theirs.list("containers"), theirs.list("sidecarContainers")].concat();
    let mut take = |name: &str| {
        containers
            .extract_if(.., |it| it["name"] == name)
            .last()
            .and_then(|it| it.as_object().cloned())
            .unwrap_or_default()
    };
    let (mut runner, mut dind) = (take("runner"), take("docker"));
    for (key, value) in theirs.copy(&["image", "imagePullPolicy", "env", "envFrom", "resources", "volumeMounts"]) {
        match value {
            Value::Array(items) => append(&mut runner, &key, items),
            _ if runner.contains_key(&key) => {
                draft.note(format!("{} is not carried over: the container runner has its own", theirs.path_of(&key)))
            }
            value => drop(runner.insert(key, value)),
        }
    }
    runner.insert("name".into(), "runner".into());
    match runner.get("image").and_then(Value::as_str) {
        None => draft.note("it has ARC's default image, and the pool has GitHub's, which has fewer tools and its runner in /home/runner"),
        Some(image) if image.starts_with("ghcr.io/actions/actions-runner") => {}
        Some(_) => {
            draft.set("runnerDirectory", "/runner");
            draft.set("setupCommand", ["sh", "-ec", COPY_RUNNER]);
            if !runner.get("volumeMounts").and_then(Value::as_array).is_some_and(|all| all.iter().any(|it| it["mountPath"] == "/runner")) {
                append(&mut runner, "volumeMounts", [json!({"name": "runner-home", "mountPath": "/runner"})]);
                append(&mut pod, "volumes", [json!({"name": "runner-home", "emptyDir": {}})]);
            }
        }
    }

    let within = theirs.flag("dockerdWithinRunnerContainer") == Some(true);
    if within {
        draft.note("dockerdWithinRunnerContainer is not carried over: dockerd runs as a sidecar, and sees only the work directory");
    }
    let has_hooks = theirs.take("containerMode").is_some();
    if has_hooks {
        draft.note(format!("containerMode is not carried over: {KUBERNETES_MODE}"));
    }
    if (theirs.flag("dockerEnabled") != Some(false) || within) && !has_hooks {
        let mut docker: Map<_, _> =
            theirs.number("dockerMTU").map(|mtu| ("mtu".into(), mtu.into())).into_iter().collect();
        append(&mut docker, "registryMirrors", theirs.take("dockerRegistryMirror"));
        draft.set("docker", docker);
        for (from, to) in
            [("dockerEnv", "env"), ("dockerdContainerResources", "resources"), ("dockerVolumeMounts", "volumeMounts")]
        {
            // The container's own field wins, and the other field is reported as not carried over.
            if !dind.contains_key(to) {
                dind.extend(theirs.take(from).map(|value| (to.into(), value)));
            }
        }
    }
    if !dind.is_empty() {
        dind.insert("name".into(), "dind".into());
        containers.push(dind.into());
    }
    append(&mut pod, "containers", [Value::Object(runner)].into_iter().chain(containers));
    pod
}

fn scaling(mut spec: Fields, draft: &mut Draft) {
    spec.take("scaleTargetRef");
    let least = spec.number("minReplicas").unwrap_or(1);
    draft.set("replicas", least);
    draft.set("maxRunnerPods", spec.number("maxReplicas").unwrap_or(100).max(1));
    let delay = spec.number("scaleDownDelaySecondsAfterScaleOut");
    draft.set("scaleDownDelay", delay.map(|seconds| go_text(std::time::Duration::from_secs(seconds))));
    draft.cannot_carry(&mut spec, "metrics", "a pool grows by itself under a backlog, with no polling");
    draft.cannot_carry(
        &mut spec,
        "scaleUpTriggers",
        "point the workflow_job webhook at Paddock, and it serves every pool",
    );
    draft.cannot_carry(&mut spec, "githubAPICredentialsFrom", "scaling needs no credential of its own");
    if least == 0 {
        draft.note("at zero, a job waits 30 s or more unless Paddock's workflow_job webhook is on; turn that on, or set replicas: 1");
    }
    for (number, window) in (1..).zip(spec.list("scheduledOverrides")) {
        match schedule(number, &window) {
            Some(schedule) => append(&mut draft.spec, "schedules", [schedule]),
            None => draft.note(format!(
                "scheduled override {number} is not carried over: only a daily or weekly one with no end can be"
            )),
        }
    }
    if draft.spec.contains_key("schedules") {
        draft.note("its schedules are in force from now on, and where two overlap the higher wins, not the first");
    }
    draft.note_leftovers([spec]);
}

/// ARC's times have a fixed offset, so the same instants in UTC are exact.
fn schedule(number: usize, window: &Value) -> Option<Value> {
    let [start, end] = ["startTime", "endTime"].map(|key| window[key].as_str()?.parse::<DateTime<Utc>>().ok());
    let (start, end, rule) = (start?, end?, &window["recurrenceRule"]);
    let days = match rule["frequency"].as_str().filter(|_| rule["untilTime"].is_null())? {
        "Daily" => 1,
        "Weekly" => 7,
        _ => return None,
    };
    let cron = |at: DateTime<Utc>| {
        let day = if days == 7 { at.weekday().num_days_from_sunday().to_string() } else { "*".into() };
        format!("{} {} * * {day}", at.minute(), at.hour())
    };
    let replicas = window["minReplicas"].as_u64().filter(|_| start < end && end - start < TimeDelta::days(days))?;
    Some(json!({"name": format!("override-{number}"), "start": cron(start), "end": cron(end), "replicas": replicas}))
}
