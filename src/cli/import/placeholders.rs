//! Placeholders such as `${SITE}`, which Flux or another tool fills in before the cluster sees a file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use serde_json::Value;

use super::{
    draft::Draft,
    fields::{items, text},
    sources::{self, FROM_CLUSTER, Sources},
};
use crate::cli::documents::Document;

/// The groups are the `$` that escapes a placeholder, the variable's name, and its default.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(\$)?\$\{([A-Za-z_][\w.]*)(?::?[-=]([^}]*)|[^}]*)}").expect("it is fixed"));
static TEMPLATE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|[^$])(\{\{[^}]{0,60}}})").expect("it is fixed"));

/// No pool gets these fields, so what they hold does not matter.
const UNUSED: [&str; 5] = ["listenerTemplate", "controllerServiceAccount", "agentToken", "graphqlToken", "global"];
/// In these fields, `${NAME}` is usually the shell's.
const SCRIPTS: [&str; 3] = ["command", "args", "setupCommand"];

#[derive(Default)]
struct Variables {
    values: BTreeMap<String, String>,
    /// Whether these are all that Flux has, so that any other variable takes its default.
    are_all: bool,
}

/// Fills in the `given` variables, and the variables and the namespace of the Flux Kustomization whose path has the document.
pub fn fill(documents: &mut [Document], given: &[(String, String)]) {
    let sources = Sources::new(documents);
    let of_flux = sources
        .all()
        .map(|it| &it.content)
        .filter(|it| it["kind"] == "Kustomization" && it["spec"]["postBuild"].is_object());
    let mut of_flux: Vec<(String, Variables)> = of_flux.map(|it| (folder_of(it), variables_of(it, &sources))).collect();
    // Two that apply one folder make two sets of runners, and neither is the answer.
    let folders: Vec<String> = of_flux.iter().map(|(folder, _)| folder.clone()).collect();
    of_flux.retain(|(folder, _)| folders.iter().filter(|other| *other == folder).count() == 1);
    let target =
        |it: &Document| Some((folder_of(&it.content), it.content["spec"]["targetNamespace"].as_str()?.to_owned()));
    let targets: Vec<_> = sources.all().filter(|it| it.content["kind"] == "Kustomization").filter_map(target).collect();
    for document in documents.iter_mut().filter(|it| !is_live(it)) {
        let path =
            std::path::absolute(document.path.as_deref().unwrap_or(Path::new(&document.file))).unwrap_or_default();
        let path = format!("{}/", path.components().collect::<std::path::PathBuf>().display());
        let target = targets.iter().filter(|(folder, _)| path.contains(folder)).max_by_key(|(folder, _)| folder.len());
        let is_the_only =
            |(folder, namespace): &&(String, String)| targets.iter().all(|it| it.0 != *folder || it.1 == *namespace);
        if let Some(((_, namespace), metadata)) =
            target.filter(is_the_only).zip(document.content.get_mut("metadata").and_then(Value::as_object_mut))
        {
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        let own = of_flux.iter().filter(|(folder, _)| path.contains(folder)).max_by_key(|(folder, _)| folder.len());
        let values = own.iter().flat_map(|(_, own)| own.values.clone()).chain(given.iter().cloned()).collect();
        substitute(&mut document.content, &Variables { values, are_all: own.is_some_and(|(_, own)| own.are_all) });
    }
}

fn is_live(document: &Document) -> bool {
    !document.content["metadata"]["uid"].is_null()
}

fn folder_of(kustomization: &Value) -> String {
    let parts = text(&kustomization["spec"]["path"]).split('/').filter(|part| !matches!(*part, "" | "."));
    parts.fold("/".into(), |path, part| format!("{path}{part}/"))
}

fn variables_of(kustomization: &Value, sources: &Sources) -> Variables {
    let (settings, mut all) =
        (&kustomization["spec"]["postBuild"], Variables { are_all: true, ..Variables::default() });
    let keys = |map: &Value| map.as_object().into_iter().flat_map(|map| map.keys().cloned()).collect::<Vec<_>>();
    for from in items(&settings["substituteFrom"]) {
        let found =
            sources.object(text(&from["kind"]), text(&from["name"]), kustomization["metadata"]["namespace"].as_str());
        let Some(object) = found.filter(|object| object["sops"].is_null()) else {
            all.are_all = false;
            continue;
        };
        // A Secret's values stay placeholders, so that none is printed.
        if object["kind"] == "Secret" {
            all.are_all = false;
            continue;
        }
        all.values.extend(
            keys(&object["data"]).into_iter().filter_map(|key| Some((key.clone(), sources::entry(object, &key)?))),
        );
    }
    let own = settings["substitute"].as_object().into_iter().flatten();
    all.values
        .extend(own.map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))));
    all
}

fn substitute(value: &mut Value, variables: &Variables) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(|item| substitute(item, variables)),
        Value::Object(fields) => fields.values_mut().for_each(|field| substitute(field, variables)),
        Value::String(before) => {
            let after = VARIABLE.replace_all(before, |found: &Captures| {
                let default = found.get(3).map(|it| it.as_str());
                let is_plain = default.is_some() || found[0].len() == found[2].len() + 3;
                let value =
                    variables.values.get(&found[2]).map(String::as_str).or(default.filter(|_| variables.are_all));
                value.filter(|_| is_plain && found.get(1).is_none()).unwrap_or(&found[0]).to_owned()
            });
            // Flux substitutes in the text of the YAML, so a value can become a number.
            if after != *before {
                *value = after
                    .parse::<u32>()
                    .map(Value::from)
                    .or(after.parse::<bool>().map(Value::from))
                    .unwrap_or(after.into());
            }
        }
        _ => {}
    }
}

#[derive(Default)]
struct Found {
    in_fields: BTreeSet<String>,
    in_scripts: BTreeSet<String>,
}

/// Gives up if `settings` or the draft's names still have a placeholder.
pub fn check(settings: &Value, document: &Document, draft: &mut Draft) {
    if is_live(document) && document.content["kind"] != "ApplicationSet" {
        return;
    }
    let mut found = Found::default();
    collect(&serde_json::json!([settings, draft.name, draft.namespace]), "", &mut found);
    let list = |names: BTreeSet<String>| names.into_iter().take(12).collect::<Vec<_>>().join(", ");
    if !found.in_fields.is_empty() {
        draft.give_up_above_all(&format!(
            "it has placeholders that nothing in the input fills in: {}; give each ${{NAME}} with --var NAME=VALUE, add Flux's Kustomization to the input, or {FROM_CLUSTER}",
            list(found.in_fields)
        ));
    } else if !found.in_scripts.is_empty() && document.content["kind"] == "HelmRelease" {
        draft.note(format!(
            "its scripts keep {} for the shell; if Flux fills one in, give it with --var",
            list(found.in_scripts)
        ));
    }
}

fn collect(value: &Value, key: &str, found: &mut Found) {
    match value {
        _ if UNUSED.contains(&key) || key == "githubConfigSecret" && value.is_object() => {}
        Value::Array(all) => all.iter().for_each(|item| collect(item, key, found)),
        // Vault's injector has templates of its own in annotations.
        Value::Object(fields) => {
            fields.iter().for_each(|(inner, it)| collect(it, if key == "annotations" { key } else { inner }, found))
        }
        Value::String(text) => {
            let variables =
                VARIABLE.captures_iter(text).filter(|it| it.get(1).is_none()).map(|it| format!("${{{}}}", &it[2]));
            if SCRIPTS.contains(&key) {
                return found.in_scripts.extend(variables);
            }
            let before = found.in_fields.len();
            found.in_fields.extend(variables);
            found
                .in_fields
                .extend(TEMPLATE.captures_iter(text).filter(|_| key != "annotations").map(|it| it[1].to_owned()));
            if key == "image"
                && found.in_fields.len() == before
                && text.contains(['$', '<', '%'])
                && !text.contains("${")
            {
                found.in_fields.insert(format!("the image {text}"));
            }
        }
        _ => {}
    }
}
