//! The input of an import, in which one object can refer to another or to a file.

use std::{
    cell::RefCell,
    collections::HashSet,
    path::{Path, PathBuf},
};

use k8s_openapi::ByteString;
use paddock_protocol::text::decoded;
use serde_json::Value;

use super::{draft::Draft, fields::text};
use crate::cli::documents::{self, Document};

pub const FROM_CLUSTER: &str = "use paddock import --from-cluster, which reads what runs";

/// What a kustomization can do to the objects that it lists.
const TRANSFORMERS: [&str; 11] = [
    "patches",
    "patchesStrategicMerge",
    "patchesJson6902",
    "images",
    "replicas",
    "replacements",
    "transformers",
    "namePrefix",
    "nameSuffix",
    "configMapGenerator",
    "secretGenerator",
];

pub struct Sources<'a> {
    documents: &'a [Document],
    used: RefCell<HashSet<*const Document>>,
}

pub fn mentions_runners(text: &str) -> bool {
    ["githubConfigUrl", "gha-runner-scale-set", "actions.summerwind.dev", "meows.cybozu.com", "agent-stack-k8s"]
        .iter()
        .any(|word| text.contains(word))
}

pub fn is_kustomization(document: &Document) -> bool {
    document.path.as_deref().and_then(Path::file_stem).is_some_and(|name| name == "kustomization")
}

/// The value of one key of a ConfigMap or a Secret, unless SOPS has encrypted it.
pub fn entry(object: &Value, key: &str) -> Option<String> {
    let data = &object["data"][key];
    let value = match object["kind"] == "Secret" && !data.is_null() {
        true => serde_json::from_value(data.clone()).ok().map(|bytes: ByteString| decoded(&bytes.0)),
        false => data.as_str().or(object["stringData"][key].as_str()).map(Into::into),
    };
    value.filter(|_| object["sops"].is_null())
}

/// Parses text that holds one map, such as a chart's values.
pub fn parse_map(text: &str, what: &str) -> Result<Value, String> {
    let mut all = documents::parse(text).map_err(|error| format!("{what} cannot be read: {error}"))?;
    Ok(all.pop().filter(Value::is_object).unwrap_or_else(|| Value::Object(Default::default())))
}

impl<'a> Sources<'a> {
    pub fn new(documents: &'a [Document]) -> Self {
        Self { documents, used: RefCell::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Document> + Clone + use<'a> {
        self.documents.iter()
    }

    pub fn mark_used(&self, document: &Document) {
        self.used.borrow_mut().insert(document);
    }

    pub fn is_used(&self, document: &Document) -> bool {
        self.used.borrow().contains(&std::ptr::from_ref(document))
    }

    pub fn unused(&self) -> impl Iterator<Item = &'a Document> {
        self.all().filter(|document| !self.is_used(document))
    }

    /// An object or a reference with no namespace matches any, because a later tool sets that. Returns `None` if the
    /// input has several that differ, as a repository for several clusters does.
    pub fn object(&self, kind: &str, name: &str, namespace: Option<&str>) -> Option<&'a Value> {
        let mut found = self.all().filter(|Document { content, .. }| {
            let own = content["metadata"]["namespace"].as_str();
            (text(&content["kind"]), text(&content["metadata"]["name"])) == (kind, name)
                && own.zip(namespace).is_none_or(|(own, wanted)| own == wanted)
        });
        let first = found.next().inspect(|document| self.mark_used(document))?;
        found.all(|other| other.content == first.content).then_some(&first.content)
    }

    /// Reads a file of values. If the input has that file too, it is not imported by itself.
    pub fn values_in(&self, path: &Path) -> Result<Value, String> {
        let canonical = path.canonicalize().ok().filter(|path| path.is_file());
        let canonical = canonical.ok_or(format!("there is no file {}", path.display()))?;
        let is_it = |it: &&Document| {
            it.path.as_ref().is_some_and(|it| {
                it.file_name() == path.file_name() && it.canonicalize().is_ok_and(|it| it == canonical)
            })
        };
        match self.all().filter(is_it).inspect(|document| self.mark_used(document)).last() {
            Some(document) => Ok(document.content.clone()),
            None => {
                parse_map(&documents::text(path).map_err(|error| format!("{error:#}"))?, &path.display().to_string())
            }
        }
    }

    /// A file alone does not say what runs if a kustomization beside or above it changes its objects.
    pub fn check_kustomizations(&self, document: &Document, draft: &mut Draft) {
        let Some(path) = &document.path else { return };
        for kustomization in self.all().filter(|it| is_kustomization(it)) {
            let Some(folder) = kustomization.path.as_deref().and_then(Path::parent) else { continue };
            let content = &kustomization.content;
            let lists = ["resources", "bases"].iter().flat_map(|key| super::fields::items(&content[key]));
            let is_listed = |it: &Value| {
                folder
                    .join(text(it))
                    .canonicalize()
                    .ok()
                    .zip(path.canonicalize().ok())
                    .is_some_and(|(it, path)| path.starts_with(it))
            };
            if !path.starts_with(folder) && !lists.into_iter().any(is_listed) {
                continue;
            }
            self.mark_used(kustomization);
            if draft.namespace.is_none() {
                draft.namespace = content["namespace"].as_str().map(Into::into);
            }
            if let Some(key) = TRANSFORMERS.iter().find(|key| !content[key].is_null()) {
                let why = format!(
                    "{} may change it with {key}; import the result with -k {}",
                    kustomization.file,
                    folder.display()
                );
                draft.give_up_above_all(&why);
            }
        }
    }
}

/// Finds a path that starts at the root of the repository which has `near`.
pub fn in_repository(near: &Document, relative: &str) -> Option<PathBuf> {
    let near = std::path::absolute(near.path.as_ref()?).ok()?;
    let folders = near.ancestors().skip(1);
    let depth = folders.clone().position(|folder| folder.join(".git").exists()).map_or(usize::MAX, |index| index + 1);
    folders.take(depth).map(|folder| folder.join(relative.trim_start_matches('/'))).find(|path| path.exists())
}
