//! `paddock validate`: the checks of the API server and the webhook, with no cluster.

mod object;
mod pod;
mod pod_values;
mod report;

use std::{collections::HashMap, path::Path};

use anyhow::{Context, ensure};
use paddock_api::{
    RunnerPool,
    names::system::POLICY_KEY,
    policy::{Decision, Policy, PolicyInForce, evaluate},
    review::{FieldError, Review},
};

use self::report::{Entry, Severity};
pub use self::{
    object::{review, typed},
    report::Format,
};
use super::{
    cluster::{Cluster, resolved},
    documents::{self, Document, SyntaxError},
    input::{Input, Unreadable},
    lines::Lines,
    outcome::Outcome,
};

/// Reads `policy.yaml`, or its ConfigMap. The inner error says why the policy is invalid.
fn read_policy(path: &Path) -> anyhow::Result<Result<PolicyInForce, Entry>> {
    let text = documents::text(path)?;
    let wrapped = documents::parse(&text)
        .unwrap_or_default()
        .iter()
        .find_map(|it| Some(it["data"][POLICY_KEY].as_str()?.to_owned()));
    let policy = Policy::parse(&wrapped.unwrap_or(text)).map_err(|cause| Entry::new(Severity::Fault, cause).of(path));
    Ok(policy.map(|policy| PolicyInForce { policy: Some(policy), error: None }))
}

pub fn files(input: Input, policy: Option<&Path>, namespace: Option<&str>, format: Format) -> anyhow::Result<Outcome> {
    let policy = match policy.map(read_policy).transpose()?.transpose() {
        Ok(policy) => policy,
        Err(fault) => return Ok(format.print(&[fault])),
    };
    let mut entries = objects(&input.documents, policy.as_ref(), namespace);
    ensure!(
        !entries.is_empty() || !input.unreadable.is_empty() || !input.skipped.is_empty(),
        "there is nothing of paddock.dev in the input; for ARC's or meows' resources, see paddock import"
    );
    // A folder that was not checked must not pass for one that was.
    let skipped =
        Entry::new(Severity::Fault, "this folder has manifests, and was not read; pass -R, or -k for a kustomization");
    let severity = if entries.is_empty() { Severity::Fault } else { Severity::Note };
    entries.extend(input.skipped.iter().map(|folder| Entry { severity, ..skipped.clone().of(folder) }));
    for Unreadable { path, error, .. } in &input.unreadable {
        let line = error.downcast_ref::<SyntaxError>().and_then(|error| error.line);
        entries.push(Entry {
            line,
            ..Entry::new(Severity::Fault, format!("cannot be read: {}", error.root_cause())).of(path)
        });
    }
    let outcome = format.print(&entries);
    Ok(if input.unreadable.is_empty() { outcome } else { Outcome::Exit(3) })
}

fn objects(documents: &[Document], policy: Option<&PolicyInForce>, namespace: Option<&str>) -> Vec<Entry> {
    let (mut entries, mut defined_in, mut lines) = (Vec::new(), HashMap::new(), HashMap::new());
    let classes: Vec<_> = documents.iter().filter_map(|it| object::read_class(&it.content)).collect();
    let around = object::Surroundings { policy, namespace, classes: &classes };
    for Document { file, content, place, .. } in documents {
        let Some(Review { mut errors, warnings }) = review(content.clone(), around) else { continue };
        let [kind, name] = [&content["kind"], &content["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
        let namespace = content["metadata"]["namespace"].as_str().or(namespace);
        if let Some(earlier) = defined_in.insert((kind, namespace, name), file).filter(|_| !name.is_empty()) {
            let cure = format!(
                "{earlier} defines it too, and the last to be applied wins; rename one, or pass -k if this is a patch"
            );
            errors.push(FieldError::new("metadata.name", cure));
        }
        let about =
            Entry { file: Some(file.clone()), object: Some(format!("{kind} {name}")), ..Entry::new(Severity::Ok, "") };
        entries.extend(errors.is_empty().then(|| about.clone()));
        let found = errors
            .into_iter()
            .map(|it| (Severity::Fault, it))
            .chain(warnings.into_iter().map(|it| (Severity::Note, it)));
        for (severity, FieldError { field, message }) in found {
            let line = place
                .as_ref()
                .and_then(|place| lines.entry(file).or_insert_with(|| Lines::of(&place.text)).find(place, &field));
            entries.push(Entry { severity, line, field: Some(field), message, ..about.clone() });
        }
    }
    entries
}

/// Lists the live pools that the policy would drain.
pub async fn live_pools(policy: &Path, format: Format, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let policy = match read_policy(policy)? {
        Ok(policy) => policy,
        Err(fault) => return Ok(format.print(&[fault])),
    };
    let namespace = cluster.namespace_was_given.then_some(cluster.namespace.as_str());
    let pools = resolved(cluster.list(namespace, &Default::default()).await.context("the pools cannot be listed")?);
    let effect = |pool: &RunnerPool| match evaluate(pool, &policy) {
        Decision::Denied(errors) => Some(Entry::new(
            Severity::Fault,
            format!("pool {} would be drained: {}", pool.key(), FieldError::join(&errors)),
        )),
        other => other
            .clamp(pool)
            .map(|limit| Entry::new(Severity::Note, format!("pool {} would be limited to {limit} pods", pool.key()))),
    };
    let effects: Vec<_> = pools.iter().filter_map(effect).collect();
    let unaffected = Entry::new(
        Severity::Ok,
        format!("the policy is valid, and leaves {} pools as they are", pools.len() - effects.len()),
    );
    Ok(format.print(&[effects, vec![unaffected]].concat()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::input::Flags;

    const POOL: &str =
        "apiVersion: paddock.dev/v1alpha1\nkind: RunnerPool\nmetadata: {name: a}\nspec:\n  organization: acme\n";

    #[tokio::test]
    async fn each_format_has_the_file_the_line_the_field_and_the_cure() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(folder.path().join("team/a,b")).unwrap();
        std::fs::write(folder.path().join("a.yaml"), POOL).unwrap();
        std::fs::write(folder.path().join("team/a,b/b.yml"), format!("# 100%\n{POOL}  drainTimeout: 5%\n")).unwrap();
        let read =
            async |recursive| Flags { files: vec![folder.path().into()], recursive, ..Flags::default() }.read().await;
        assert_eq!(read(false).await.unwrap().skipped, [folder.path().join("team")]);

        let entries = objects(&read(true).await.unwrap().documents, None, None);
        let printed = [Format::Text, Format::Json, Format::Github].map(|format| format.render(&entries));
        let printed = anstream::adapter::strip_str(&printed.join("\n")).to_string();
        insta::assert_snapshot!(printed.replace(&folder.path().display().to_string(), "pools"));
    }
}
