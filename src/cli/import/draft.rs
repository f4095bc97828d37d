//! A RunnerPool that is being built by an import, with notes on how it differs from its source.

use std::collections::HashSet;

use paddock_api::{names::MAX_POOL_NAME, review::FieldError};
use paddock_protocol::text::{fingerprint, one_line};
use serde_json::{Map, Value, json};

use super::{
    fields::{Fields, Leftover},
    secrets,
};
use crate::cli::{findings::Finding, validate};

/// The result of importing one object.
pub struct Imported {
    pub source: String,
    pub pool: Option<Value>,
    pub notes: Vec<String>,
    /// Why there is no pool, why it would be refused, or why some jobs would fail on it.
    pub faults: Vec<String>,
}

impl Imported {
    pub fn findings(&self) -> Vec<Finding> {
        let about = |text: &String| format!("{}: {text}", self.source);
        self.notes
            .iter()
            .map(about)
            .map(Finding::Note)
            .chain(self.faults.iter().map(about).map(Finding::Fault))
            .collect()
    }

    pub fn manifest(&self) -> Option<String> {
        let faults = self.faults.iter().map(|fault| format!("FAULT: {fault}"));
        let comments: String =
            faults.chain(self.notes.iter().cloned()).map(|it| format!("# {}\n", one_line(&it, 900))).collect();
        Some(comments + &serde_saphyr::to_string(self.pool.as_ref()?).ok()?)
    }
}

/// The labels and annotations that tools put on objects that they manage. They are not copied to the new pool.
const BOOKKEEPING: [&str; 10] = [
    "kubectl.kubernetes.io/",
    "helm.sh/",
    "meta.helm.sh/",
    "app.kubernetes.io/",
    "actions.github.com/",
    "argocd.argoproj.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "runner-scale-set-id",
    paddock_api::names::DOMAIN,
];

pub const UNKNOWN: &str = "left out, because no version of the source that Paddock knows reads it";

pub struct Draft {
    source: String,
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Map<String, Value>,
    notes: Vec<String>,
    faults: Vec<String>,
    failure: Option<String>,
}

impl Draft {
    pub fn new(source: String, name: &str, namespace: Option<&str>) -> Self {
        Self {
            source,
            faults: Vec::new(),
            name: name.into(),
            namespace: namespace.map(Into::into),
            spec: Map::new(),
            notes: Vec::new(),
            failure: None,
        }
    }

    /// Sets a field of the spec, unless the value is `None` or null.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.spec.extend(Some(value.into()).filter(|value| !value.is_null()).map(|value| (key.into(), value)));
    }

    /// Names a change under which the same jobs pass.
    pub fn note(&mut self, text: impl AsRef<str>) {
        self.notes.push(one_line(text.as_ref(), 800));
    }

    /// Names a change that can make jobs fail, and its cure.
    pub fn fault(&mut self, text: impl AsRef<str>) {
        self.faults.push(one_line(text.as_ref(), 800));
    }

    /// Takes fields that no job depends on, and says what takes their place.
    pub fn leave(&mut self, fields: &mut Fields, keys: &[&str], instead: &str) {
        not_carried(fields, keys).inspect(|names| self.note(format!("{names}: {instead}")));
    }

    /// Takes fields that jobs may depend on, and gives the cure.
    pub fn cannot_carry(&mut self, fields: &mut Fields, keys: &[&str], cure: &str) {
        not_carried(fields, keys).inspect(|names| self.fault(format!("{names}: {cure}")));
    }

    pub fn report_leftovers(&mut self, all: impl IntoIterator<Item = Fields>) {
        let mut unknown = Vec::new();
        for leftover in all.into_iter().flat_map(Fields::leftovers) {
            match leftover {
                Leftover::Unknown(path) => unknown.push(path),
                Leftover::Mistyped(path) => {
                    self.give_up(&format!("{path} has the wrong type; correct it, or fill in its placeholder"))
                }
            }
        }
        for some in unknown.chunks(10) {
            self.note(format!("{}: {UNKNOWN}", some.join(", ")));
        }
    }

    /// The import gives no pool. The first reason is the one that is reported.
    pub fn give_up(&mut self, why: &str) {
        self.failure.get_or_insert(one_line(why, 800));
    }

    /// Replaces any earlier reason, which this one is the cause of.
    pub fn give_up_above_all(&mut self, why: &str) {
        self.failure = Some(one_line(why, 800));
    }

    pub fn leave_out(self, why: &str) -> Imported {
        Imported { source: self.source, pool: None, notes: vec![why.into()], faults: Vec::new() }
    }

    /// `theirs` is the source's metadata.
    pub fn finish(mut self, theirs: &Value) -> Imported {
        let pod = self.spec.get("template").map_or(&Value::Null, |template| &template["spec"]);
        if pod["nodeSelector"]["kubernetes.io/os"] == "windows" || pod["os"]["name"] == "windows" {
            self.give_up("its runners are for Windows, and Paddock runs only on Linux; keep it where it is");
        }
        if let Some(why) = self.failure {
            return Imported { source: self.source, pool: None, notes: Vec::new(), faults: vec![why] };
        }
        if self.spec.contains_key("repository") && self.spec.remove("runnerGroup").is_some() {
            self.note("its runner group is not carried over: a repository has no groups");
        }
        let name = self.pool_name();
        let mut spec = Value::Object(std::mem::take(&mut self.spec));
        remove_repeats(&mut spec);
        let mut faults = secrets::withhold(&mut spec, &format!("{name}-env"));
        let mut metadata = json!({"name": name, "namespace": self.namespace, "labels": own(&theirs["labels"]), "annotations": own(&theirs["annotations"])});
        faults.extend(secrets::withhold(&mut metadata, ""));
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));

        let pool =
            json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": metadata, "spec": spec});
        let review = validate::review(pool.clone(), Default::default()).unwrap_or_default();
        review.warnings.iter().for_each(|warning| self.note(warning.to_string()));
        // A command that could not be converted stays in the pool, so that the pool is refused, and has its own fault.
        let is_news =
            |error: &&FieldError| self.faults.is_empty() || !error.message.starts_with("Paddock starts the runner");
        faults.extend(
            review.errors.iter().filter(is_news).map(|error| format!("mend this before you apply it: {error}")),
        );
        Imported { source: self.source, pool: Some(pool), notes: self.notes, faults: [self.faults, faults].concat() }
    }

    fn pool_name(&mut self) -> String {
        let plain = self.name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let mut name = plain.trim_matches(['-', '.']).to_owned();
        if name.len() > MAX_POOL_NAME {
            name = format!("{}-{}", name[..MAX_POOL_NAME - 5].trim_end_matches(['-', '.']), fingerprint(&[&name], 4));
        }
        if name != self.name {
            self.note(format!("the pool is named {name}, because a pool's name is lower-case and has at most {MAX_POOL_NAME} characters"));
        }
        name
    }
}

fn not_carried(fields: &mut Fields, keys: &[&str]) -> Option<String> {
    let taken: Vec<String> = keys.iter().filter_map(|key| fields.take(key).map(|_| fields.path_of(key))).collect();
    let verb = if taken.len() == 1 { "is" } else { "are" };
    (!taken.is_empty()).then(|| format!("{} {verb} not carried over", taken.join(", ")))
}

/// A pod may repeat a variable, and the last one counts. A pool may not. Containers that become one can repeat a mount.
fn remove_repeats(spec: &mut Value) {
    let pod = spec.pointer_mut("/template/spec").and_then(Value::as_object_mut);
    for container in pod.into_iter().flat_map(Map::values_mut).filter_map(Value::as_array_mut).flatten() {
        for list in ["env", "volumeMounts"] {
            let Some(Value::Array(items)) = container.get_mut(list) else { continue };
            let mut seen = HashSet::new();
            items.reverse();
            items.retain(|item| seen.insert(if list == "env" { item["name"].to_string() } else { item.to_string() }));
            items.reverse();
        }
    }
}

pub fn own(marks: &Value) -> Option<Map<String, Value>> {
    let mut marks = marks.as_object()?.clone();
    marks.retain(|key, _| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)));
    Some(marks).filter(|marks| !marks.is_empty())
}
