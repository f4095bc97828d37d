//! Imports the values of Buildkite's chart agent-stack-k8s.
//!
//! The stack checks out and runs commands in separate containers. A warm pod does both in `runner`, so that container
//! gets the settings of them all.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{
    draft::Draft,
    fields::{Fields, append},
};

pub const CHART: &str = "agent-stack-k8s";
const DEFAULT_QUEUE: &str = "kubernetes";
const DEFAULT_MAX_IN_FLIGHT: u64 = 25;
/// Later ones win.
const OWN_CONTAINERS: [&str; 3] = ["agent", "checkout", "container-0"];

/// Each setting, and the agent's variable for it without `BUILDKITE_`.
const AGENT_SETTINGS: [(&str, &str); 18] = [
    ("trace-context-encoding", "TRACE_CONTEXT_ENCODING"),
    ("no-http2", "NO_HTTP2"),
    ("experiment", "AGENT_EXPERIMENT"),
    ("shell", "SHELL"),
    ("no-color", "AGENT_NO_COLOR"),
    ("strict-single-hooks", "STRICT_SINGLE_HOOKS"),
    ("no-multipart-artifact-upload", "NO_MULTIPART_ARTIFACT_UPLOAD"),
    ("tracing-backend", "TRACING_BACKEND"),
    ("telemetry-service-name", "TELEMETRY_SERVICE_NAME"),
    ("disable-warnings-for", "AGENT_DISABLE_WARNINGS_FOR"),
    ("debug-signing", "AGENT_DEBUG_SIGNING"),
    ("git-skip-fetch-existing-commits", "GIT_SKIP_FETCH_EXISTING_COMMITS"),
    ("no-pty", "NO_PTY"),
    ("no-command-eval", "NO_COMMAND_EVAL"),
    ("no-local-hooks", "NO_LOCAL_HOOKS"),
    ("no-plugins", "NO_PLUGINS"),
    ("signing-jwks-key-id", "AGENT_SIGNING_JWKS_KEY_ID"),
    ("verification-failure-behavior", "AGENT_JOB_VERIFICATION_NO_SIGNATURE_BEHAVIOR"),
];
const CHECKOUT_SETTINGS: [(&str, &str); 7] = [
    ("skip", "SKIP_CHECKOUT"),
    ("checkoutFlags", "GIT_CHECKOUT_FLAGS"),
    ("cleanFlags", "GIT_CLEAN_FLAGS"),
    ("cloneFlags", "GIT_CLONE_FLAGS"),
    ("fetchFlags", "GIT_FETCH_FLAGS"),
    ("noSubmodules", "NO_GIT_SUBMODULES"),
    ("submoduleCloneConfig", "GIT_SUBMODULE_CLONE_CONFIG"),
];
const MIRROR_SETTINGS: [(&str, &str); 3] = [
    ("cloneFlags", "GIT_CLONE_MIRROR_FLAGS"),
    ("lockTimeout", "GIT_MIRRORS_LOCK_TIMEOUT"),
    ("skipUpdate", "GIT_MIRRORS_SKIP_UPDATE"),
];
/// The variable replaces the agent's own list, so that is repeated.
const REDACTED_BY_DEFAULT: &str =
    "*_PASSWORD,*_SECRET,*_TOKEN,*_PRIVATE_KEY,*_SSH_KEY,*_ACCESS_KEY,*_SECRET_KEY,*_CONNECTION_STRING,*_API_KEY";
const CONTROLLER_VALUES: [&str; 13] = [
    "graphqlToken",
    "image",
    "nameOverride",
    "fullnameOverride",
    "controllerEnv",
    "nodeSelector",
    "tolerations",
    "labels",
    "annotations",
    "secretsMetadata",
    "serviceAccountMetadata",
    "resources",
    "monitoring",
];
const CONTROLLER_SETTINGS: [&str; 36] = [
    "id",
    "job-prefix",
    "poll-interval",
    "http-timeout",
    "query-reset-interval",
    "profiler-address",
    "image-pull-backoff-grace-period",
    "job-cancel-checker-poll-interval",
    "empty-job-grace-period",
    "pod-pending-timeout",
    "default-image-check-pull-policy",
    "image-check-container-cpu-limit",
    "image-check-container-memory-limit",
    "log-format",
    "log-level",
    "org",
    "cluster-uuid",
    "graphql-endpoint",
    "buildkite-token",
    "job-creation-concurrency",
    "prometheus-port",
    "pagination-page-size",
    "pagination-depth-limit",
    "work-queue-limit",
    "reservation-expiry-seconds",
    "k8s-client-rate-limiter-qps",
    "k8s-client-rate-limiter-burst",
    "graphql-results-limit",
    "debug",
    "no-color",
    "log-http-payloads",
    "enable-queue-pause",
    "enable-completion-watcher",
    "enable-job-acquisition-tokens",
    "skip-image-check-containers",
    "experimental-stacks-api-support",
];

pub fn has_its_values(values: &Value) -> bool {
    let of_config =
        ["queue", "tags", "pod-spec-patch", "max-in-flight", "agent-token-secret"].map(|key| &values["config"][key]);
    [&values["agentToken"], &values["agentStackSecret"]].iter().chain(&of_config).any(|value| !value.is_null())
}

#[derive(Default)]
struct Pod {
    spec: Map<String, Value>,
    runner: Map<String, Value>,
}

pub fn import(mut values: Fields, draft: &mut Draft) {
    let (mut config, mut pod) = (values.inner("config"), Pod::default());
    let mut agent = config.inner("agent-config");
    credential(&mut values, &mut config, draft);
    draft.namespace = config.text("namespace").or(draft.namespace.take());
    let mut tags = config.list("tags");
    let tagged = tags.extract_if(.., |tag| tag.as_str().is_some_and(|tag| tag.starts_with("queue="))).last();
    let tagged = tagged.and_then(|tag| Some(tag.as_str()?.strip_prefix("queue=")?.to_owned()));
    let queue = config.text("queue").or(tagged).unwrap_or_else(|| {
        draft.note(format!(
            "it names no queue, so {DEFAULT_QUEUE} is assumed; write the key of the cluster's default queue"
        ));
        DEFAULT_QUEUE.into()
    });
    if draft.name.is_empty() {
        draft.name.clone_from(&queue);
    }
    let mut buildkite = agent.copy(&["endpoint"]);
    buildkite.insert("queue".into(), queue.into());
    if config.flag("prohibit-kubernetes-plugin") != Some(true) {
        buildkite.insert("stepPods".into(), json!({}));
        draft.note("a step's own pod may now use only the Secrets, service accounts and volumes that spec.buildkite.stepPods lists; add those that your pipelines name");
    } else {
        draft.note("with prohibit-kubernetes-plugin, steps that have image: are refused too; to allow both, set spec.buildkite.stepPods");
    }
    draft.set("buildkite", buildkite);
    draft.set("labels", Some(tags).filter(|tags| !tags.is_empty()));
    let most = config.number("max-in-flight").unwrap_or(DEFAULT_MAX_IN_FLIGHT);
    draft.set("maxRunnerPods", if most == 0 { 10_000 } else { most.min(10_000) });
    draft.note("the pool keeps one pod warm; set replicas for more, or to 0 for none");
    if let Some(Value::Object(mut volume)) = config.take("workspace-volume") {
        volume.remove("name");
        draft.set("workVolume", volume);
    }

    pod.runner.extend(config.copy(&["image"]));
    pod.runner.extend(config.take("default-image-pull-policy").map(|policy| ("imagePullPolicy".into(), policy)));
    let redacted = config.typed::<Vec<String>>("additional-redacted-vars");
    redacted.inspect(|more| pod.set("BUILDKITE_REDACTED_VARS", &format!("{REDACTED_BY_DEFAULT},{}", more.join(","))));
    pod.agent_config(&mut agent);
    let [mut checkout, mut command] =
        ["default-checkout-params", "default-command-params"].map(|key| config.inner(key));
    let mut mirrors = checkout.inner("gitMirrors");
    pod.checkout(&mut checkout, &mut mirrors);
    for params in [&mut checkout, &mut command] {
        append(&mut pod.runner, "envFrom", params.list("envFrom"));
        append(&mut pod.runner, "volumeMounts", params.list("extraVolumeMounts"));
    }
    pod.patch(config.take("pod-spec-patch").unwrap_or_default(), draft);
    draft.set("template", pod.into_template(config.inner("default-metadata").copy(&["labels", "annotations"])));

    let cure = "make a pool for each class, with the label resource_class=NAME";
    draft.cannot_carry(&mut config, &["resource-classes", "default-resource-class-name"], cure);
    let cure = "set it on the sidecars in your pipelines, and allow what it names in spec.buildkite.stepPods";
    draft.cannot_carry(&mut config, &["default-sidecar-params"], cure);
    draft.cannot_carry(
        &mut config,
        &["allow-pod-spec-patch-unsafe-command-modification"],
        "no step can change the agent's command",
    );
    draft.cannot_carry(
        &mut command,
        &["interposer"],
        "a step's command is always run as the default, buildkite, has it; rewrite the steps that rely on another",
    );
    draft.leave(&mut config, &["job-ttl"], "set spec.hold to keep the pods of failed jobs");
    draft.leave(&mut config, &["job-active-deadline-seconds"], "use the steps' timeout_in_minutes");
    draft.leave(
        &mut config,
        &["default-termination-grace-period-seconds"],
        "a job has drainTimeout, 6h by default, to finish",
    );
    draft.leave(
        &mut config,
        &["workspace-mount-sub-path-expr"],
        "each pod gets a directory of its own on a shared volume",
    );
    draft.leave(&mut config, &["workspaceVolume"], "the stack reads only workspace-volume");
    draft.leave(&mut agent, &["container-start-timeout"], "the checkout and the command run in the agent's container");
    draft.leave(&mut values, &CONTROLLER_VALUES, "Paddock's controller takes the place of the stack's");
    draft.leave(&mut config, &CONTROLLER_SETTINGS, "Paddock's controller takes the place of the stack's");
    draft.report_leftovers([values, config, agent, checkout, mirrors, command]);
}

fn credential(values: &mut Fields, config: &mut Fields, draft: &mut Draft) {
    let is_in_values = values.take("agentToken").is_some();
    match values.text("agentStackSecret").or(config.text("agent-token-secret")) {
        Some(name) => draft.set("credentialSecretName", name),
        None if is_in_values => draft.note(
            "the token is in the chart's values and is not printed; store it as buildkite-agent-token in Secret buildkite-credentials",
        ),
        None => draft.note("it names no credential, so the pool uses Secret buildkite-credentials"),
    }
}

impl Pod {
    fn set(&mut self, name: &str, value: &str) {
        append(&mut self.runner, "env", [json!({"name": name, "value": value})]);
    }

    fn settings(&mut self, fields: &mut Fields, names: &[(&str, &str)]) {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        for (key, variable) in names {
            let Some(value) = fields.take(key) else { continue };
            let value =
                value.as_array().map_or_else(|| text(&value), |all| all.iter().map(text).collect::<Vec<_>>().join(","));
            self.set(&format!("BUILDKITE_{variable}"), &value);
        }
    }

    fn mount(&mut self, volume: Value, path: &str) {
        append(&mut self.runner, "volumeMounts", [json!({"name": volume["name"], "mountPath": path})]);
        append(&mut self.spec, "volumes", [volume]);
    }

    /// Sets the variable for a directory, which the values give as a path, as a volume, or as both.
    fn directory(&mut self, fields: &mut Fields, [path, volume, variable, default]: [&str; 4]) {
        let volume = fields.take(volume);
        let Some(path) = fields.text(path).or(volume.as_ref().map(|_| default.into())) else { return };
        self.set(variable, &path);
        volume.into_iter().for_each(|volume| self.mount(volume, &path));
    }

    fn agent_config(&mut self, agent: &mut Fields) {
        self.settings(agent, &AGENT_SETTINGS);
        self.directory(agent, ["hooks-path", "hooksVolume", "BUILDKITE_HOOKS_PATH", "/buildkite/hooks"]);
        self.directory(agent, ["plugins-path", "pluginsVolume", "BUILDKITE_PLUGINS_PATH", "/buildkite/plugins"]);
        agent
            .flag("plugin-validation")
            .inspect(|is_on| self.set("BUILDKITE_NO_PLUGIN_VALIDATION", &(!is_on).to_string()));
        let mut paths: Vec<String> = agent.typed("additional-hooks-paths").unwrap_or_default();
        for mut hooks in agent.list("additional-hooks") {
            let Some(path) = hooks["path"].as_str().map(String::from) else { continue };
            Some(hooks["volume"].take())
                .into_iter()
                .filter(Value::is_object)
                .for_each(|volume| self.mount(volume, &path));
            paths.push(path);
        }
        if !paths.is_empty() {
            self.set("BUILDKITE_ADDITIONAL_HOOKS_PATHS", &paths.join(","));
        }
        for purpose in ["signing", "verification"] {
            let (mut file, volume) =
                (agent.text(&format!("{purpose}-jwks-file")), agent.take(&format!("{purpose}JWKSVolume")));
            if let Some(volume) = volume {
                let path = Path::new(&format!("/buildkite/{purpose}-jwks")).join(file.as_deref().unwrap_or("key"));
                self.mount(volume, &path.parent().unwrap_or(&path).to_string_lossy());
                file = Some(path.to_string_lossy().into());
            }
            file.iter()
                .for_each(|file| self.set(&format!("BUILDKITE_AGENT_{}_JWKS_FILE", purpose.to_uppercase()), file));
        }
    }

    fn checkout(&mut self, checkout: &mut Fields, mirrors: &mut Fields) {
        const CREDENTIALS: &str = "/buildkite/git-credentials-ro";
        self.settings(checkout, &CHECKOUT_SETTINGS);
        self.settings(mirrors, &MIRROR_SETTINGS);
        self.directory(mirrors, ["path", "volume", "BUILDKITE_GIT_MIRRORS_PATH", "/buildkite/git-mirrors"]);
        if let Some(secret) = checkout.take("gitCredentialsSecret") {
            self.mount(json!({"name": "default-git-credentials", "secret": secret}), CREDENTIALS);
            // Git's own helper would also try to write to the file, which is read-only.
            let helper = format!(
                "!f() {{ [ $1 != get ] || git credential-store --file={CREDENTIALS}/.git-credentials get; }}; f"
            );
            self.set("GIT_CONFIG_PARAMETERS", &format!("'credential.helper={helper}'"));
        }
    }

    fn patch(&mut self, patch: Value, draft: &mut Draft) {
        let mut containers = patch["containers"].as_array().cloned().unwrap_or_default();
        for name in OWN_CONTAINERS {
            for mut container in containers.extract_if(.., |container| container["name"] == name) {
                // A limit that suits the agent or a checkout alone would be too small for the step's command.
                if name != "container-0" && container.as_object_mut().and_then(|it| it.remove("resources")).is_some() {
                    draft.note(format!("the resources of container {name} are not carried over: those of container-0 serve the whole job"));
                }
                merge(&mut self.runner, container);
            }
        }
        if self.runner.contains_key("image") {
            draft.note(
                "the runner's image must have buildkite-agent 3.133 or later on its PATH, and what plain steps need",
            );
        }
        let mut rest = patch;
        if let Some(fields) = rest.as_object_mut() {
            fields.insert("containers".into(), containers.into());
        }
        merge(&mut self.spec, rest);
    }

    fn into_template(mut self, metadata: Map<String, Value>) -> Option<Value> {
        if !self.runner.is_empty() {
            self.runner.insert("name".into(), "runner".into());
            append(&mut self.spec, "containers", [self.runner.into()]);
        }
        let parts = [("metadata", metadata), ("spec", self.spec)].into_iter().filter(|(_, part)| !part.is_empty());
        Some(parts.collect::<Value>()).filter(|template| *template != json!({}))
    }
}

/// Lists are joined without repeats, and other fields are replaced.
fn merge(into: &mut Map<String, Value>, from: Value) {
    let Value::Object(from) = from else { return };
    for (key, value) in from {
        match value {
            Value::Array(mut items) => {
                items.retain(|item| into.get(&key).and_then(Value::as_array).is_none_or(|all| !all.contains(item)));
                append(into, &key, items);
            }
            value => drop(into.insert(key, value)),
        }
    }
}
