//! Imports meows' RunnerPool.

use paddock_api::{GoDuration, Hold, names::MAX_POOL_NAME};
use serde_json::{Value, json};

use super::{
    draft::Draft,
    fields::{Fields, append},
};

const DEFAULT_IMAGE: &str = "ghcr.io/cybozu-go/meows-runner:ubuntu22.04-meows0.24.0";

pub fn import(mut spec: Fields, draft: &mut Draft) {
    if draft.name.len() > MAX_POOL_NAME {
        draft.give_up("its name is too long for a pool, and runs-on has that name in it; shorten both");
    }
    draft.spec.extend(spec.copy(&["organization", "repository", "workVolume", "setupCommand", "recreateDeadline"]));
    draft.set("credentialSecretName", spec.text("credentialSecretName").unwrap_or("meows-github-cred".into()));
    let replicas = spec.number("replicas").unwrap_or(1);
    draft.set("replicas", replicas);
    draft.set("maxRunnerPods", spec.number("maxRunnerPods").filter(|most| *most > 0).unwrap_or(replicas.max(1)));
    draft.set("denyDisruption", spec.flag("denyDisruption").unwrap_or(false));
    draft.set("runnerDirectory", "/runner");
    notification(spec.inner("notification"), draft);
    template(spec.inner("template"), draft);
    draft.report_leftovers([spec]);
    draft
        .note("delete meows' pool before you apply this one: runs-on needs the same name, and so do their Deployments");
}

fn notification(mut notification: Fields, draft: &mut Draft) {
    if let Some(duration) = notification.text("extendDuration").filter(|text| !matches!(text.as_str(), "0" | "0s")) {
        let is_long = GoDuration::try_from(duration.clone()).is_ok_and(|it| it.length() > Hold::default().max());
        draft.set(
            "hold",
            if is_long { json!({"duration": duration, "max": duration}) } else { json!({"duration": duration}) },
        );
        draft.note("every failed job is held, with or without a job-failure step, but only while maxRunnerPods leaves room for one more runner");
    }
    let mut slack = notification.inner("slack");
    if slack.flag("enable") == Some(true) {
        let results = ["success", "failure", "cancelled", "interrupted", "unknown"];
        draft.set("notifications", json!({"results": results, "slack": slack.copy(&["channel"])}));
        draft.note("copy meows' slack-app-secret to paddock-system as paddock-slack; in place of MEOWS_SLACK_CHANNEL, a step says paddock-agent slack-channel NAME");
    }
    draft.leave(&mut slack, &["channel"], "Slack is not enabled");
    draft.leave(&mut slack, &["agentServiceName"], "the controller talks to Slack itself");
    draft.report_leftovers([notification, slack]);
}

fn template(mut template: Fields, draft: &mut Draft) {
    let cure = "an older meows had this here; move it under template.runnerContainer, and import again";
    draft.cannot_carry(
        &mut template,
        &["image", "imagePullPolicy", "securityContext", "env", "resources", "volumeMounts"],
        cure,
    );
    let mut theirs = template.inner("runnerContainer");
    let mut runner =
        theirs.copy(&["image", "imagePullPolicy", "securityContext", "env", "envFrom", "resources", "volumeMounts"]);
    runner.insert("name".into(), "runner".into());
    runner.entry("image").or_insert(DEFAULT_IMAGE.into());
    let mut pod = template.copy(&[
        "imagePullSecrets",
        "volumes",
        "nodeSelector",
        "tolerations",
        "serviceAccountName",
        "automountServiceAccountToken",
    ]);
    // The image's job-started, job-success and job-failure commands write to this directory.
    append(&mut runner, "volumeMounts", [json!({"name": "var-dir", "mountPath": "/var/meows"})]);
    append(&mut pod, "volumes", [json!({"name": "var-dir", "emptyDir": {}})]);
    pod.entry("serviceAccountName").or_insert("default".into());
    append(&mut pod, "containers", [Value::Object(runner)]);
    let mut ours = template.copy(&["metadata"]);
    ours.insert("spec".into(), pod.into());
    draft.set("template", ours);
    draft.report_leftovers([theirs, template]);
}
