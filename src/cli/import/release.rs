//! Finds the values of a chart that makes runners: bare, in Flux's HelmRelease or in Argo CD's Application.

use serde_json::{Value, json};

use super::{agent_stack, draft::Draft};
use crate::cli::documents;

const CHART: &str = "gha-runner-scale-set";
const CHARTS: [&str; 2] = [CHART, agent_stack::CHART];

pub enum Chart {
    ScaleSet,
    AgentStack,
}

/// Returns the chart's values from `document`, and gives `draft` the release's name and namespace.
pub fn unwrap(document: &Value, release: Option<&str>, draft: &mut Draft) -> Option<(Chart, Value)> {
    let (spec, mut named) = (&document["spec"], None);
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let mut values = match document["kind"].as_str() {
        Some("HelmRelease") => {
            named =
                CHARTS.into_iter().find(|it| spec["chart"]["spec"]["chart"] == *it || spec["chartRef"]["name"] == *it);
            let prefixed = text(&spec["targetNamespace"]).map(|namespace| format!("{namespace}-{}", draft.name));
            draft.name = text(&spec["releaseName"]).or(prefixed).unwrap_or(draft.name.clone());
            draft.namespace = text(&spec["targetNamespace"]).or(draft.namespace.take());
            if !spec["valuesFrom"].is_null() {
                draft.note(
                    "spec.valuesFrom is not read; to have those values too, import the output of helm get values",
                );
            }
            spec["values"].clone()
        }
        Some("Application") => {
            let sources = spec["sources"].as_array().into_iter().flatten().chain([&spec["source"]]);
            let chart_of = |source: &Value| {
                let places = ["chart", "path", "repoURL"].map(|key| source[key].as_str().unwrap_or_default());
                CHARTS.into_iter().find(|chart| places.iter().any(|place| place.ends_with(chart)))
            };
            let source = sources.clone().find(|source| chart_of(source).is_some());
            named = source.and_then(chart_of);
            let helm = &source.or(sources.into_iter().find(|source| source["helm"].is_object()))?["helm"];
            draft.name = text(&helm["releaseName"]).unwrap_or(draft.name.clone());
            draft.namespace = text(&spec["destination"]["namespace"]);
            argo_values(helm, draft)
        }
        Some(_) => return None,
        None => {
            draft.name = release.unwrap_or_default().into();
            document.clone()
        }
    };
    // An umbrella chart has the values under its dependency's name.
    if let Some(chart) = CHARTS.into_iter().find(|chart| values[chart].is_object()) {
        (named, values) = (Some(chart), values[chart].take());
    }
    // Other charts have values with the same names, so only bare values are recognized by theirs.
    if named == Some(agent_stack::CHART) || document["kind"].is_null() && agent_stack::has_its_values(&values) {
        return Some((Chart::AgentStack, values));
    }
    if values["githubConfigUrl"].is_null() {
        if named.is_some() {
            draft.give_up("its own values have no githubConfigUrl; import the output of helm get values, or the AutoscalingRunnerSet itself");
        }
        return None;
    }
    if draft.name.is_empty() && values["runnerScaleSetName"].as_str().is_none_or(str::is_empty) {
        draft.name = "arc-runner-set".into();
        draft.note("the values do not name the scale set, so arc-runner-set is assumed; runs-on is the Helm release's name, so pass --release");
    }
    Some((Chart::ScaleSet, values))
}

/// Merges an Application's Helm values in Argo CD's order of precedence.
fn argo_values(helm: &Value, draft: &mut Draft) -> Value {
    for key in ["valueFiles", "fileParameters"].into_iter().filter(|key| !helm[key].is_null()) {
        draft.note(format!("helm.{key} is not read; to have those values too, import the AutoscalingRunnerSet itself"));
    }
    let inline = helm["values"].as_str().map(documents::parse).transpose();
    let inline =
        inline.inspect_err(|error| draft.give_up(&format!("helm.values cannot be read: {error}"))).ok().flatten();
    let mut values = Some(helm["valuesObject"].clone())
        .filter(Value::is_object)
        .or(inline.and_then(|mut all| all.pop()))
        .unwrap_or_default();
    for parameter in helm["parameters"].as_array().into_iter().flatten() {
        let name = parameter["name"].as_str().unwrap_or_default();
        if name.contains(['[', '\\']) || name.split('.').count() > 16 {
            draft.note(format!("parameter {name} is not carried over; set it in the pool by hand"));
            continue;
        }
        *name.split('.').fold(&mut values, |map, key| {
            if !map.is_object() {
                *map = json!({});
            }
            &mut map[key]
        }) = parameter["value"].clone();
    }
    values
}
