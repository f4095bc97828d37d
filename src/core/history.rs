//! The settings that a pool's pods have worked with, and the edit that goes back to the previous ones.

use std::collections::{BTreeMap, BTreeSet};

use paddock_api::{ResolvedImage, RunnerPool, names::annotation};
use paddock_protocol::text::{fingerprint, one_line};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// The fields of a spec whose change is tried in a pod and rolled out.
pub const ROLLED_OUT_FIELDS: [&str; 15] = [
    "template",
    "registration",
    "scaleSetName",
    "labels",
    "defaultLabels",
    "runnerGroup",
    "runnerDirectory",
    "workVolume",
    "docker",
    "containerJobs",
    "cache",
    "agentPath",
    "setupCommand",
    "setupTimeout",
    "drainTimeout",
];

const FIELDS_NAMED: usize = 5;

/// The data of one of a pool's ControllerRevisions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodSettings {
    pub spec: Map<String, Value>,
    #[serde(default)]
    pub images: Vec<ResolvedImage>,
}

impl PodSettings {
    fn of(pool: &RunnerPool) -> Self {
        let mut spec = pool.spec.own_fields();
        spec.retain(|field, _| ROLLED_OUT_FIELDS.contains(&field.as_str()));
        Self { spec, images: pool.stored_status().images.iter().filter(|image| image.pinned).cloned().collect() }
    }

    /// The pool's settings, if they have produced a listening runner.
    pub fn proven(pool: &RunnerPool) -> Option<Self> {
        (pool.stored_status().proven_generation == pool.metadata.generation).then(|| Self::of(pool))
    }

    pub fn hash(&self) -> String {
        fingerprint(&[&json!(self).to_string()], 10)
    }

    /// The settings to go back to from the pool's present ones. `history` begins with the newest.
    ///
    /// A tag that has moved since then is replaced by its earlier digest, or it would resolve to the new image again.
    pub fn previous(pool: &RunnerPool, history: Vec<Self>) -> Option<Self> {
        let (present, is_proven) = (Self::of(pool), Self::proven(pool).is_some());
        history.into_iter().find_map(|mut earlier| {
            earlier
                .images
                .retain(|then| present.images.iter().any(|now| now.image == then.image && now.digest != then.digest));
            // A restart that has worked changed nothing to go back from, unless it found a moved tag.
            let has_changed = if is_proven {
                earlier.without_restart() != present.without_restart()
            } else {
                earlier.spec != present.spec
            };
            earlier.images.clone().iter().for_each(|image| earlier.pin(image));
            (has_changed || !earlier.images.is_empty()).then_some(earlier)
        })
    }

    /// Says what the pool's settings change from these. It names fields and no values, because a variable may hold a secret.
    pub fn changes_in(&self, pool: &RunnerPool) -> String {
        let mut fields = Vec::new();
        differences("spec", &json!(self.spec), &json!(Self::of(pool).spec), &mut fields);
        let more = fields.split_off(fields.len().min(FIELDS_NAMED)).len();
        match (fields.join(", "), more) {
            _ if fields.is_empty() => "the change is in its class, an image's digest or Paddock itself".into(),
            (named, 0) => format!("it changes {named}"),
            (named, more) => format!("it changes {named} and {more} more"),
        }
    }

    fn without_restart(&self) -> Value {
        let mut spec = Value::Object(self.spec.clone());
        spec["template"]["metadata"]["annotations"][annotation::KUBECTL_RESTARTED_AT] = Value::Null;
        spec
    }

    fn pin(&mut self, ResolvedImage { container, image, digest, .. }: &ResolvedImage) {
        let (pod, pinned) =
            (&mut self.spec.entry("template").or_insert(Value::Null)["spec"], format!("{image}@{digest}"));
        let mut is_in_template = false;
        for list in ["containers", "initContainers"] {
            for theirs in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                if theirs["name"] == **container || theirs["image"] == **image {
                    is_in_template |= theirs["name"] == **container;
                    theirs["image"] = pinned.as_str().into();
                }
            }
        }
        if !is_in_template {
            let others = pod["containers"].as_array().into_iter().flatten().cloned();
            pod["containers"] = others.chain([json!({"name": container, "image": pinned})]).collect();
        }
    }
}

fn differences(path: &str, before: &Value, after: &Value, found: &mut Vec<String>) {
    match (parts(before), parts(after)) {
        _ if before == after => {}
        (Some(old), Some(new)) if old != new => {
            // An item that is new or gone differs in its name too, which the path says already.
            let is_own_name = |step: &&String| *step == ".name" && path.ends_with(']') && old.len() + new.len() > 1;
            for step in old.keys().chain(new.keys()).filter(|step| !is_own_name(step)).collect::<BTreeSet<_>>() {
                let [before, after] = [&old, &new].map(|parts| parts.get(step).copied().unwrap_or(&Value::Null));
                differences(&format!("{path}{step}"), before, after, found);
            }
        }
        _ => found.push(one_line(path, 150)),
    }
}

/// The members of an object, or of a list whose items have names, each with the text that it adds to a path.
fn parts(value: &Value) -> Option<BTreeMap<String, &Value>> {
    match value {
        Value::Null => Some(BTreeMap::new()),
        Value::Object(fields) => Some(fields.iter().map(|(name, value)| (format!(".{name}"), value)).collect()),
        Value::Array(items) => items.iter().map(|item| Some((format!("[{}]", item["name"].as_str()?), item))).collect(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use paddock_api::RunnerPoolStatus;

    use super::*;
    use crate::fixtures::pool_from_yaml;

    const RESTARTED: &str = "template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: now}}}";

    /// A pool whose runner's tag has resolved to `digest`.
    fn pool(spec: &str, digest: &str, is_proven: bool) -> RunnerPool {
        let mut pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
        let image = ResolvedImage {
            container: "runner".into(),
            image: "runner:latest".into(),
            digest: digest.into(),
            pinned: true,
        };
        let proven_generation = pool.metadata.generation.filter(|_| is_proven);
        pool.status = Some(RunnerPoolStatus { images: vec![image], proven_generation, ..RunnerPoolStatus::default() });
        pool
    }

    #[test]
    fn names_the_fields_that_have_changed_and_no_value() {
        let runner = |fields| format!("template: {{spec: {{containers: [{{name: runner, {fields}}}]}}}}");
        for (before, after, expected) in [
            (runner("image: a"), runner("image: b"), "it changes spec.template.spec.containers[runner].image"),
            ("".into(), runner("env: [{name: KEY, value: hush}]"), "containers[runner].env[KEY].value"),
            ("labels: [a]".into(), "labels: [b], docker: {}".into(), "spec.labels"),
            ("replicas: 1".into(), "replicas: 2".into(), "Paddock itself"),
        ] {
            let said = PodSettings::of(&pool(&before, "1", true)).changes_in(&pool(&after, "1", false));
            assert!(said.ends_with(expected) && !said.contains("hush") && !said.contains(".name"), "{said}");
        }
    }

    #[test]
    fn goes_back_to_the_newest_settings_that_differ() {
        let pinned = r#""template":{"spec":{"containers":[{"image":"runner:latest@1","name":"runner"}]}}"#;
        for (present, history, expected) in [
            (pool("labels: [c]", "1", false), [("labels: [b]", "1"), ("labels: [a]", "1")], Some(r#""labels":["b"]"#)),
            (pool("labels: [b]", "1", true), [("labels: [b]", "1"), ("labels: [a]", "1")], Some(r#""labels":["a"]"#)),
            (pool("replicas: 5", "2", true), [("", "2"), ("", "1")], Some(pinned)),
            (pool(RESTARTED, "1", true), [(RESTARTED, "1"), ("", "1")], None),
            (pool(RESTARTED, "1", false), [("", "1"), ("labels: [a]", "1")], Some("{}")),
        ] {
            let history = history.map(|(spec, digest)| PodSettings::proven(&pool(spec, digest, true)).unwrap());
            let previous = PodSettings::previous(&present, history.into()).map(|it| json!(it.spec).to_string());
            assert_eq!(previous.is_some(), expected.is_some(), "{previous:?}");
            assert!(previous.as_deref().unwrap_or_default().contains(expected.unwrap_or_default()), "{previous:?}");
        }
    }
}
