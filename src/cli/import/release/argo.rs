//! Argo CD's Application and ApplicationSet.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

use super::{
    described::{Described, chart_named},
    values,
};
use crate::cli::{
    documents::Document,
    import::{
        fields::{items, text},
        sources::{self, Sources},
    },
};

const MAX_APPLICATIONS: usize = 1000;

type Parameters = Map<String, Value>;

pub(super) fn describe<'a>(document: &'a Document, sources: &Sources) -> Vec<Described<'a>> {
    let content = &document.content;
    if content["kind"] == "Application" {
        return of_application(content, "Application", document, sources);
    }
    let (spec, label) =
        (&content["spec"], format!("ApplicationSet {}, Application", text(&content["metadata"]["name"])));
    let generated = items(&spec["generators"]).iter().map(generate).collect::<Option<Vec<_>>>().map(|all| all.concat());
    match generated.filter(|all| all.len() <= MAX_APPLICATIONS && spec["templatePatch"].is_null()) {
        Some(all) => all
            .iter()
            .flat_map(|it| of_application(&render(&spec["template"], it), &label, document, sources))
            .collect(),
        None => {
            let why = "only an ApplicationSet with list generators, or a matrix of them, and no templatePatch can be worked out from its file; import its Applications";
            let mut all = of_application(&spec["template"], &label, document, sources);
            all.iter_mut().for_each(|release| release.missing = Some(why.into()));
            all
        }
    }
}

/// Returns `None` for a generator that asks a cluster or a server.
fn generate(generator: &Value) -> Option<Vec<Parameters>> {
    if let [first, second] = items(&generator["matrix"]["generators"]) {
        let (first, second) = (generate(first)?, generate(second)?);
        let pairs = first
            .iter()
            .flat_map(|one| second.iter().map(|other| other.clone().into_iter().chain(one.clone()).collect()));
        return Some(pairs.take(MAX_APPLICATIONS + 1).collect());
    }
    let list = generator["list"].as_object().filter(|list| list.len() == 1 && generator["selector"].is_null())?;
    items(list.get("elements")?).iter().map(|element| element.as_object().cloned()).collect()
}

/// Fills in `{{name}}` and `{{ .name }}`. Anything more is left, and is reported as a placeholder.
fn render(template: &Value, parameters: &Parameters) -> Value {
    static PARAMETER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{ *\.?([\w.-]+) *}}").expect("it is fixed"));
    let value = |found: &Captures| {
        let mut steps = found[1].split('.');
        let nested =
            steps.next().and_then(|first| parameters.get(first)).map(|first| steps.fold(first, |map, key| &map[key]));
        match parameters.get(&found[1]).or(nested) {
            Some(Value::String(text)) => text.clone(),
            Some(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
            _ => found[0].into(),
        }
    };
    match template {
        Value::String(text) => PARAMETER.replace_all(text, value).into(),
        Value::Array(all) => all.iter().map(|item| render(item, parameters)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, inner)| (key.clone(), render(inner, parameters))).collect(),
        other => other.clone(),
    }
}

fn of_application<'a>(
    application: &Value,
    label: &str,
    document: &'a Document,
    sources: &Sources,
) -> Vec<Described<'a>> {
    let (spec, name) = (&application["spec"], text(&application["metadata"]["name"]));
    // Argo CD ignores `source` if there are `sources`.
    let all =
        Some(items(&spec["sources"])).filter(|all| !all.is_empty()).unwrap_or(std::slice::from_ref(&spec["source"]));
    let describe = |source: &Value| {
        let helm = &source["helm"];
        let path = source["path"]
            .as_str()
            .filter(|path| !matches!(*path, "" | ".") || !text(&source["repoURL"]).starts_with("oci:"));
        let chart = source["chart"].as_str().or(path).unwrap_or(text(&source["repoURL"]));
        let own_name = helm["releaseName"].as_str().unwrap_or(name);
        let label =
            if own_name == name { format!("{label} {name}") } else { format!("{label} {name}, release {own_name}") };
        let mut release = Described::new(label, document, own_name, chart);
        release.namespace = helm["namespace"].as_str().or(spec["destination"]["namespace"].as_str()).map(Into::into);
        match path.map(|path| (path, sources::in_repository(document, path))) {
            Some((_, Some(folder))) => release.start_from(&folder, sources),
            Some((path, None)) if chart_named(path).is_none() => {
                release.layer(Err(format!("its source {path} is not at hand; run this in that repository")))
            }
            _ => {}
        }
        add_values(&mut release, helm, path, sources);
        release
    };
    all.iter()
        .filter(|source| source["ref"].is_null() || !source["path"].is_null() || !source["chart"].is_null())
        .map(describe)
        .collect()
}

/// Adds the values in Argo CD's order of precedence.
fn add_values(release: &mut Described, helm: &Value, folder: Option<&str>, sources: &Sources) {
    for file in items(&helm["valueFiles"]).iter().map(text) {
        let from_the_root = match (file.strip_prefix('$').and_then(|rest| rest.split_once('/')), folder) {
            (Some((_, path)), _) => Some(path.to_owned()),
            _ if file.starts_with('/') => Some(file.into()),
            (None, Some(folder)) => Some(format!("{folder}/{file}")),
            // This is the published chart's own file, which has only the defaults.
            (None, None) if file == "values.yaml" => continue,
            (None, None) => None,
        };
        let path = from_the_root.and_then(|path| sources::in_repository(release.document, &path));
        let path = path.ok_or(format!("its values are in {file}, which is not at hand; run this in that repository"));
        if path.is_ok() || helm["ignoreMissingValueFiles"] != true || release.definition.is_null() {
            release.layer(path.and_then(|path| sources.values_in(&path)));
        }
    }
    release.layer(match &helm["valuesObject"] {
        object @ Value::Object(_) => Ok(object.clone()),
        _ => sources::parse_map(text(&helm["values"]), "helm.values"),
    });
    for parameter in items(&helm["parameters"]) {
        let value = match &parameter["value"] {
            Value::String(text) if parameter["forceString"] != true => values::typed(text),
            other => other.clone(),
        };
        let outcome = values::set(&mut release.values, text(&parameter["name"]), value);
        release.layer(outcome.map(|()| Value::Null));
    }
    if !items(&helm["fileParameters"]).is_empty() {
        release.layer(Err("its fileParameters are not read; import the output of argocd app manifests".into()));
    }
}
