//! `paddock import`: converts other operators' resources into RunnerPools.
//!
//! Each importer takes the fields that it understands out of its input, and whatever is left is named, so nothing is
//! dropped silently. A change under which the same jobs pass is a note, and any other is a fault. No message quotes
//! a value that could be a secret.

mod agent_stack;
pub mod arc;
mod draft;
mod fields;
pub mod live;
mod meows;
mod placeholders;
mod release;
mod secrets;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};

use anyhow::ensure;
use serde_json::Value;

pub use self::draft::Imported;
use self::{
    arc::{autoscaler, legacy, scale_set},
    draft::Draft,
    fields::{Fields, text},
    release::{Chart, Release},
    sources::Sources,
};
use super::{
    cluster,
    documents::{self, Document},
    findings::Finding,
    input::{self, Input, Unreadable},
    outcome::{Outcome, say},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    #[command(flatten)]
    input: input::Flags,
    /// Read what runs in the cluster, in every namespace unless -n names one
    #[arg(long, group = "input")]
    from_cluster: bool,
    /// The Helm release that bare values belong to. Several files of values are then merged, and later ones win
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// What Flux or envsubst puts in place of ${NAME}
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable)]
    variables: Vec<(String, String)>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub async fn run(flags: &Flags, cluster: &cluster::Flags) -> anyhow::Result<Outcome> {
    let Input { mut documents, unreadable, skipped } = flags.input.read().await?;
    let mut findings = Vec::new();
    for Unreadable { path, is_named, error } in unreadable {
        if is_named {
            let is_a_template = path.is_file() && documents::text(&path).is_ok_and(|text| text.contains("{{"));
            anyhow::ensure!(
                !is_a_template,
                "{error:#}; it seems to be a template, so render it first, or {}",
                sources::FROM_CLUSTER
            );
            return Err(error);
        }
        // A repository also has files that are no YAML until a tool has filled them in.
        if documents::text(&path).map_or(true, |text| sources::mentions_runners(&text)) {
            findings.push(Finding::Fault(format!("{error:#}; if it is a template, {}", sources::FROM_CLUSTER)));
        }
    }
    let not_read =
        |folder: &std::path::PathBuf| format!("folder {} was not read; pass -R to read it", folder.display());
    findings.extend(skipped.iter().map(not_read).map(Finding::Note));
    if flags.from_cluster {
        let cluster = cluster.connect().await?;
        documents.extend(live::read(&cluster, cluster.namespace_was_given.then_some(&cluster.namespace)).await?);
    }
    placeholders::fill(&mut documents, &flags.variables);
    let (all, others) = import(&documents, flags.release.as_deref(), cluster.namespace.as_deref());
    findings.extend(all.iter().flat_map(Imported::findings));
    if !others.is_empty() && !flags.from_cluster {
        let others: Vec<String> = others.into_iter().collect();
        findings.push(Finding::Note(format!("these describe no runners, and give no pool: {}", others.join(", "))));
    }
    findings.iter().for_each(|finding| anstream::eprintln!("{finding}"));
    all.iter().filter_map(Imported::manifest).for_each(|manifest| say!("---\n{}", manifest.trim_end()));
    let has_faults = findings.iter().any(|finding| matches!(finding, Finding::Fault(_)));
    let (place, cure) = match flags.from_cluster {
        true => ("the cluster", "check --context and --namespace".into()),
        false => ("the input", format!("if they are installed, {}", sources::FROM_CLUSTER)),
    };
    ensure!(
        has_faults || all.iter().any(|it| it.pool.is_some()),
        "{place} has no runners of ARC, meows or agent-stack-k8s; {cure}"
    );
    Ok(Outcome::of(!has_faults))
}

/// Also returns the kinds of the other objects, and the other files. `namespace` is for objects that name none.
pub fn import(
    documents: &[Document],
    release: Option<&str>,
    namespace: Option<&str>,
) -> (Vec<Imported>, BTreeSet<String>) {
    let sources = Sources::new(documents);
    let of_releases = release::find(&sources, release).into_iter().map(|it| import_release(it, &sources, namespace));
    let of_resources = documents.iter().filter_map(|document| import_resource(document, &sources, namespace));
    let (mut imported, mut keys): (Vec<Imported>, _) = (of_releases.chain(of_resources).collect(), HashSet::new());
    for twin in &mut imported {
        let key = twin.pool.as_ref().map(|pool| ["namespace", "name"].map(|key| pool["metadata"][key].to_string()));
        if key.is_some_and(|key| !keys.insert(key)) {
            twin.faults.push("its pool has the name of an earlier one, and would replace it; rename one, or import only one of the files".into());
        }
    }
    let kind_or_file = |it: &Document| it.content["kind"].as_str().unwrap_or(&it.file).to_owned();
    (imported, sources.unused().map(kind_or_file).collect())
}

fn import_release(release: Release, sources: &Sources, namespace: Option<&str>) -> Imported {
    let mut draft = Draft::new(release.source, &release.name, release.namespace.as_deref().or(namespace));
    match release.chart {
        Err(why) => draft.give_up(&why),
        Ok((Chart::Disabled, _)) => return draft.leave_out("it is not enabled, and gives no pool"),
        Ok((chart, values)) => {
            placeholders::check(&values, release.document, &mut draft);
            let values = Fields::new("values", values);
            match chart {
                Chart::AgentStack => agent_stack::import(values, &mut draft),
                _ => scale_set::import_values(values, sources, &mut draft),
            }
        }
    }
    sources.check_kustomizations(release.document, &mut draft);
    draft.finish(&release.document.content["metadata"])
}

fn import_resource(document: &Document, sources: &Sources, namespace: Option<&str>) -> Option<Imported> {
    let content = &document.content;
    let [version, kind, name] = [&content["apiVersion"], &content["kind"], &content["metadata"]["name"]].map(text);
    let mut draft = Draft::new(format!("{kind} {name}"), name, content["metadata"]["namespace"].as_str().or(namespace));
    let spec = || Fields::new("spec", content["spec"].clone());
    let mut all = sources.all().map(|it| &it.content);
    match (version.split('/').next()?, kind) {
        ("meows.cybozu.com", "RunnerPool") => meows::import(spec(), &mut draft),
        ("actions.github.com", "AutoscalingRunnerSet") => scale_set::import_resource(content, sources, &mut draft),
        ("actions.summerwind.dev", "RunnerDeployment" | "RunnerSet") => {
            let autoscaler = all.find(|it| autoscaler::scales(it, content));
            autoscaler.inspect(|it| placeholders::check(&it["spec"], document, &mut draft));
            legacy::import(kind == "RunnerSet", spec(), autoscaler, sources, &mut draft)
        }
        ("actions.summerwind.dev", _) if all.any(|target| autoscaler::scales(content, target)) => {
            sources.mark_used(document);
            return None;
        }
        ("actions.summerwind.dev", "HorizontalRunnerAutoscaler") => {
            draft.give_up("the input lacks what its scaleTargetRef names; import the two together")
        }
        // ARC's controller makes these of the resources above.
        ("actions.summerwind.dev", _) if !content["metadata"]["ownerReferences"].is_null() => return None,
        ("actions.summerwind.dev", _) => draft.give_up("write it as a RunnerDeployment, and import that"),
        _ => return None,
    }
    sources.mark_used(document);
    placeholders::check(&content["spec"], document, &mut draft);
    sources.check_kustomizations(document, &mut draft);
    Some(draft.finish(&content["metadata"]))
}

/// Imports one object that [`live::read`] has returned.
pub fn import_live(object: &Value, among: &[Document]) -> Option<Imported> {
    import_resource(among.iter().find(|it| it.content == *object)?, &Sources::new(among), None)
}
