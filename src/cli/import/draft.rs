//! A RunnerPool that is being built by an import, with notes on how it differs from its source.

use paddock_api::names::MAX_POOL_NAME;
use paddock_protocol::text::{fingerprint, one_line};
use serde_json::{Map, Value, json};

use super::{fields::Fields, secrets};
use crate::cli::validate;

/// The result of importing one object.
pub struct Imported {
    pub source: String,
    /// The pool's namespace and name.
    pub key: Option<(Option<String>, String)>,
    pub manifest: Option<String>,
    pub notes: Vec<String>,
    /// Why there is no manifest, or why it would be refused.
    pub errors: Vec<String>,
}

/// The labels and annotations that tools put on objects that they manage. They are not copied to the new pool.
const BOOKKEEPING: [&str; 9] = [
    "kubectl.kubernetes.io/",
    "helm.sh/",
    "meta.helm.sh/",
    "app.kubernetes.io/",
    "actions.github.com/",
    "argocd.argoproj.io/",
    "helm.toolkit.fluxcd.io/",
    "kustomize.toolkit.fluxcd.io/",
    "runner-scale-set-id",
];

pub struct Draft {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Map<String, Value>,
    notes: Vec<String>,
    failure: Option<String>,
}

impl Draft {
    pub fn new(name: &str, namespace: Option<&str>) -> Self {
        Self {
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

    pub fn note(&mut self, text: impl AsRef<str>) {
        self.notes.push(one_line(text.as_ref(), 600));
    }

    /// Takes a field that cannot be carried over, and says what to do instead.
    pub fn cannot_carry(&mut self, fields: &mut Fields, key: &str, cure: &str) {
        fields.take(key).inspect(|_| self.note(format!("{} is not carried over: {cure}", fields.path_of(key))));
    }

    pub fn note_leftovers(&mut self, all: impl IntoIterator<Item = Fields>) {
        all.into_iter()
            .flat_map(Fields::leftovers)
            .for_each(|path| self.note(format!("{path} is not carried over: Paddock has no such setting")));
    }

    pub fn give_up(&mut self, why: &str) {
        self.failure.get_or_insert(why.into());
    }

    pub fn is_given_up(&self) -> bool {
        self.failure.is_some()
    }

    /// `theirs` is the source's metadata.
    pub fn finish(mut self, source: String, theirs: &Value) -> Imported {
        let pod = self.spec.get("template").map_or(&Value::Null, |template| &template["spec"]);
        if pod["nodeSelector"]["kubernetes.io/os"] == "windows" || pod["os"]["name"] == "windows" {
            self.give_up("its runners are for Windows, and Paddock runs only on Linux; keep it where it is");
        }
        if let Some(why) = self.failure {
            return Imported { source, key: None, manifest: None, notes: Vec::new(), errors: vec![why] };
        }
        if self.spec.contains_key("repository") && self.spec.remove("runnerGroup").is_some() {
            self.note("its runner group is not carried over: a repository has no groups");
        }
        let name = self.pool_name();
        let mut spec = Value::Object(std::mem::take(&mut self.spec));
        let mut errors = secrets::withhold(&mut spec, &format!("{name}-env"));
        let mut metadata = json!({"name": name, "namespace": self.namespace, "labels": own(&theirs["labels"]), "annotations": own(&theirs["annotations"])});
        errors.extend(secrets::withhold(&mut metadata, ""));
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));

        let pool =
            json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": metadata, "spec": spec});
        let review = validate::review(pool.clone(), None, None).unwrap_or_default();
        review.warnings.iter().for_each(|warning| self.note(warning.to_string()));
        errors.extend(review.errors.iter().map(|fault| format!("mend this before you apply it: {fault}")));
        let comments: String =
            self.notes.iter().chain(&errors).map(|note| format!("# {}\n", one_line(note, 700))).collect();
        Imported {
            source,
            key: Some((self.namespace, name)),
            manifest: serde_saphyr::to_string(&pool).ok().map(|yaml| comments + &yaml),
            notes: self.notes,
            errors,
        }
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

fn own(marks: &Value) -> Option<Map<String, Value>> {
    let mut marks = marks.as_object()?.clone();
    marks.retain(|key, _| !BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix)));
    Some(marks).filter(|marks| !marks.is_empty())
}
