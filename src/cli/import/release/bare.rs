//! Files of values, by themselves or under a kustomization's `helmCharts`.

use std::path::Path;

use super::{
    described::{Described, SCALE_SET, has_address},
    values,
};
use crate::cli::{
    documents::Document,
    import::{
        fields::{items, text},
        sources::{self, Sources},
    },
};

/// A file with one of these, and no address, is one layer of a scale set's values.
const OF_A_SCALE_SET: [&str; 6] =
    ["githubConfigSecret", "runnerScaleSetName", "minRunners", "maxRunners", "containerMode", "runnerGroup"];

pub(super) fn of_kustomization<'a>(document: &'a Document, sources: &Sources) -> Vec<Described<'a>> {
    let folder = document.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
    let describe = |chart: &serde_json::Value| {
        // This is the name that helm template gives a release that has none.
        let name = chart["releaseName"].as_str().unwrap_or("release-name");
        let mut release =
            Described::new(format!("{}, release {name}", document.file), document, name, text(&chart["name"]));
        release.namespace = document.content["namespace"].as_str().or(chart["namespace"].as_str()).map(Into::into);
        let read = |file: &serde_json::Value| {
            sources.values_in(&folder.join(text(file))).map_err(|why| why + "; correct its path")
        };
        let file = Some(&chart["valuesFile"]).filter(|it| !it.is_null() && chart["valuesMerge"] != "replace").map(read);
        let mut layers: Vec<_> = file.into_iter().chain([Ok(chart["valuesInline"].clone())]).collect();
        if chart["valuesMerge"] == "merge" {
            layers.reverse();
        }
        layers
            .into_iter()
            .chain(items(&chart["additionalValuesFiles"]).iter().map(read))
            .for_each(|it| release.layer(it));
        release
    };
    items(&document.content["helmCharts"]).iter().map(describe).collect()
}

/// Files that the user has named are layers, as for `helm -f A -f B`. Without `release`, each file that names another
/// scale set starts a release of its own, on top of the files that came before the first.
pub(super) fn describe<'a>(sources: &Sources<'a>, release: Option<&str>) -> Vec<Described<'a>> {
    let is_bare =
        |it: &&Document| it.content["kind"].is_null() && it.content["apiVersion"].is_null() && it.content.is_object();
    let bare: Vec<&Document> = sources.unused().filter(is_bare).filter(|it| !sources::is_kustomization(it)).collect();
    let is_a_layer = |it: &&Document| it.is_named && bare.iter().filter(|other| other.file == it.file).count() == 1;
    let (layers, alone): (Vec<&Document>, Vec<&Document>) = bare.iter().copied().partition(is_a_layer);
    let name_in = |it: &Document| {
        it.content["runnerScaleSetName"].as_str().map(String::from).filter(|it| !it.is_empty() && release.is_none())
    };
    let (base, rest) = layers.split_at(layers.iter().position(|it| name_in(it).is_some()).unwrap_or(layers.len()));
    let mut groups = vec![base.to_vec()];
    for &layer in rest {
        let is_complete = base.iter().chain([&layer]).any(|it| has_address(&it.content));
        match groups.last_mut() {
            Some(last)
                if !is_complete
                    || name_in(layer).is_none()
                    || last.iter().rev().find_map(|it| name_in(it)).is_none_or(|it| Some(it) == name_in(layer)) =>
            {
                last.push(layer)
            }
            _ => groups.push([base, &[layer]].concat()),
        }
    }
    groups
        .into_iter()
        .chain(alone.into_iter().map(|it| vec![it]))
        .filter_map(|files| layered(&files, sources, release))
        .collect()
}

fn layered<'a>(files: &[&'a Document], sources: &Sources, name: Option<&str>) -> Option<Described<'a>> {
    let source = files.iter().map(|it| it.file.as_str()).collect::<Vec<_>>().join(" + ");
    let mut release = Described::new(source, files.last()?, name.unwrap_or_default(), "");
    files[0].path.as_deref().and_then(Path::parent).inspect(|folder| release.start_from(folder, sources));
    files.iter().for_each(|file| values::merge(&mut release.values, file.content.clone()));
    files.iter().filter(|_| files.len() > 1).for_each(|file| sources.mark_used(file));
    let has_a_pod = release.values["template"]["spec"].is_object();
    if release.chart.is_empty() && (has_a_pod || OF_A_SCALE_SET.iter().any(|key| !release.values[key].is_null())) {
        release.chart = SCALE_SET.into();
    }
    Some(release)
}
