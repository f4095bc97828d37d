//! Flux's HelmRelease.

use serde_json::Value;

use super::{described::Described, values};
use crate::cli::{
    documents::Document,
    import::{
        fields::{items, text},
        sources::{self, Sources},
    },
};

/// No pool gets these values, so it does not matter that the Secret with them is not in the input.
const CREDENTIALS: [&str; 2] = ["githubConfigSecret.", "agentToken"];

pub(super) fn describe<'a>(document: &'a Document, sources: &Sources) -> Described<'a> {
    let (spec, metadata) = (&document.content["spec"], &document.content["metadata"]);
    let (name, namespace, target) =
        (text(&metadata["name"]), metadata["namespace"].as_str(), spec["targetNamespace"].as_str());
    let referred =
        sources.object(text(&spec["chartRef"]["kind"]), text(&spec["chartRef"]["name"]), None).unwrap_or(&Value::Null);
    let charts = [
        &spec["chart"]["spec"]["chart"],
        &referred["spec"]["url"],
        &referred["spec"]["chart"],
        &spec["chartRef"]["name"],
    ];
    let chart = charts.into_iter().find_map(Value::as_str).unwrap_or("unknown");
    let prefixed = target.map_or(name.into(), |target| format!("{target}-{name}"));
    let mut release = Described::new(
        format!("HelmRelease {name}"),
        document,
        spec["releaseName"].as_str().unwrap_or(&prefixed),
        chart,
    );
    release.namespace = target.or(namespace).map(Into::into);
    if spec["chart"]["spec"]["sourceRef"]["kind"] == "GitRepository" {
        sources::in_repository(document, chart).inspect(|folder| release.start_from(folder, sources));
    }
    for file in items(&spec["chart"]["spec"]["valuesFiles"]).iter().map(text) {
        let path = sources::in_repository(document, file)
            .ok_or(format!("its values are in {file}, which is not at hand; run this in that repository"));
        release.layer(path.and_then(|path| sources.values_in(&path)));
    }

    let read = |from: &Value| {
        let (kind, name, key) =
            (text(&from["kind"]), text(&from["name"]), from["valuesKey"].as_str().unwrap_or("values.yaml"));
        let found = sources.object(kind, name, namespace).and_then(|object| sources::entry(object, key));
        found.ok_or(format!("valuesFrom needs {key} of {kind} {name}; add that to the input once and unencrypted"))
    };
    let (whole, single): (Vec<_>, Vec<_>) =
        items(&spec["valuesFrom"]).iter().partition(|from| from["targetPath"].is_null());
    whole
        .into_iter()
        .for_each(|from| release.layer(read(from).and_then(|it| sources::parse_map(&it, text(&from["name"])))));
    release.layer(Ok(spec["values"].clone()));
    for from in single {
        let path = text(&from["targetPath"]);
        let value = if CREDENTIALS.iter().any(|it| path.contains(it)) { Ok("withheld".into()) } else { read(from) };
        let outcome = value.and_then(|value| values::set(&mut release.values, path, values::typed(&value)));
        release.layer(outcome.map(|()| Value::Null));
    }
    if !items(&spec["postRenderers"]).is_empty() {
        release
            .layer(Err("its postRenderers change what the chart makes; import the output of helm get manifest".into()));
    }
    release
}
