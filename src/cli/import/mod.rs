//! `paddock import`: converts other operators' resources into RunnerPools.
//!
//! Each importer takes the fields that it understands out of its input. Whatever is left is named in
//! a note, so nothing can be dropped silently. No note quotes a value that could be a secret.

mod agent_stack;
mod draft;
mod fields;
mod legacy;
mod meows;
mod release;
mod scale_set;
mod secrets;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, path::PathBuf};

use anyhow::ensure;
use paddock_protocol::text::one_line;
use serde_json::Value;

use self::{
    draft::{Draft, Imported},
    fields::Fields,
    release::Chart,
};
use super::{
    documents::{self, Document},
    outcome::{Outcome, say},
    output::{BAD, DOUBTFUL},
};

pub fn run(paths: &[PathBuf], release: Option<&str>, namespace: Option<&str>) -> anyhow::Result<Outcome> {
    let all = import(&documents::read(paths)?, release, namespace);
    for Imported { source, manifest, notes, errors, .. } in &all {
        for (word, style, text) in
            notes.iter().map(|it| ("note", DOUBTFUL, it)).chain(errors.iter().map(|it| ("fault", BAD, it)))
        {
            anstream::eprintln!("{style}{word:5}{style:#}  {}", one_line(&format!("{source}: {text}"), 1000));
        }
        manifest.iter().for_each(|manifest| say!("---\n{}", manifest.trim_end()));
    }
    ensure!(
        all.iter().any(|it| it.manifest.is_some() || !it.errors.is_empty()),
        "the input has no RunnerPool of meows, AutoscalingRunnerSet, RunnerDeployment, or values of gha-runner-scale-set or agent-stack-k8s"
    );
    Ok(Outcome::of(all.iter().all(|it| it.errors.is_empty())))
}

fn import(documents: &[Document], release: Option<&str>, namespace: Option<&str>) -> Vec<Imported> {
    let all: Vec<&Value> = documents.iter().map(|document| &document.content).collect();
    let one = |Document { file, content }: &Document| {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (version, kind, name) =
            (text(&content["apiVersion"]), text(&content["kind"]), text(&content["metadata"]["name"]));
        let mut draft = Draft::new(&name, content["metadata"]["namespace"].as_str().or(namespace));
        let spec = Fields::new("spec", content["spec"].clone());
        let source = if kind.is_empty() { file.clone() } else { format!("{kind} {name}") };
        match (version.split('/').next().unwrap_or_default(), kind.as_str()) {
            ("meows.cybozu.com", "RunnerPool") => meows::import(spec, &mut draft),
            ("actions.github.com", "AutoscalingRunnerSet") => scale_set::import(spec, &mut draft),
            ("actions.summerwind.dev", "RunnerDeployment") => {
                legacy::import(spec, all.iter().copied().find(|it| legacy::scales(it, content)), &mut draft)
            }
            ("actions.summerwind.dev", _) if all.iter().any(|target| legacy::scales(content, target)) => return None,
            ("actions.summerwind.dev", _) => draft.give_up(match kind.as_str() {
                "HorizontalRunnerAutoscaler" => {
                    "the input has no RunnerDeployment that its scaleTargetRef names; import the two together"
                }
                _ => "of this API, only RunnerDeployments can be imported; write this pool by hand",
            }),
            _ => match release::unwrap(content, release, &mut draft) {
                Some((Chart::ScaleSet, values)) => scale_set::import(Fields::new("values", values), &mut draft),
                Some((Chart::AgentStack, values)) => agent_stack::import(Fields::new("values", values), &mut draft),
                None if draft.is_given_up() => {}
                None => {
                    return Some(Imported {
                        source,
                        key: None,
                        manifest: None,
                        notes: vec!["describes no runners, and is left out".into()],
                        errors: Vec::new(),
                    });
                }
            },
        }
        Some(draft.finish(source, &content["metadata"]))
    };
    let (mut imported, mut keys): (Vec<Imported>, _) = (documents.iter().filter_map(one).collect(), HashSet::new());
    for twin in imported.iter_mut().filter(|it| it.key.clone().is_some_and(|key| !keys.insert(key))) {
        twin.errors.push("its pool has the name of an earlier one, and would replace it; rename one".into());
    }
    imported
}
