//! The snapshots show what each of `tests/import` becomes.

use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::json;

use super::*;

const SAMPLES: [&str; 6] = ["meows", "scale-sets", "releases", "legacy", "agent-stack", "kubernetes-mode"];

fn path(name: &str) -> PathBuf {
    format!("tests/import/{name}").into()
}

fn sample(name: &str) -> Vec<Document> {
    documents::read(&path(&format!("{name}.yaml"))).unwrap()
}

fn output(documents: &[Document], release: Option<&str>) -> String {
    let print = |it: Imported| {
        it.manifest().unwrap_or_else(|| format!("# {}: {}\n", it.source, [it.notes, it.faults].concat().join("; ")))
    };
    let (pools, others) = import(documents, release, None);
    let others = others.into_iter().map(|other| format!("# left out: {other}\n"));
    pools.into_iter().map(print).chain(others).collect::<Vec<_>>().join("---\n")
}

#[test]
fn each_sample_becomes_valid_pools_with_no_secret_in_them() {
    for name in SAMPLES {
        let output = output(&sample(name), None);
        assert!(!output.contains("hunter2") && !output.contains("mend this"), "{output}");
        insta::assert_snapshot!(name, output);
    }
}

/// Gives each pool as `namespace/name replicas..maxRunnerPods`, and each fault as `!` and its text.
async fn summary(files: &str, release: Option<&str>, variables: &[(&str, &str)]) -> String {
    let files = files.split(' ').map(|file| path(&format!("repository/{file}"))).collect();
    let mut documents = input::Flags { files, recursive: true, ..Default::default() }.read().await.unwrap().documents;
    let variables: Vec<_> = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    placeholders::fill(&mut documents, &variables);
    let pool = |pool: &Value| {
        let [namespace, name] = ["namespace", "name"].map(|key| text(&pool["metadata"][key]));
        format!("{namespace}/{name} {}..{}", pool["spec"]["replicas"], pool["spec"]["maxRunnerPods"])
    };
    let all = import(&documents, release, None).0;
    let lines =
        all.iter().flat_map(|it| it.pool.iter().map(pool).chain(it.faults.iter().map(|fault| format!("!{fault}"))));
    lines.collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn each_form_gives_the_pools_that_would_run_or_a_fault() {
    let site = [("SITE", "west"), ("LEAST", "2"), ("MOST", "3")];
    for (files, release, variables, expected) in [
        ("values/base.yaml values/more.yaml", Some("ci"), &[][..], "/ci 1..9"),
        (
            "values/base.yaml values/small.yaml values/large.yaml values/more.yaml",
            None,
            &[],
            "/small 1..2, /large 1..9",
        ),
        ("values/base.yaml values/small.yaml values/large.yaml", Some("ci"), &[], "/large 1..30"),
        ("values/base.yaml", None, &[], "/arc-runner-set 1..5, !the values do not name the scale set"),
        ("values/small.yaml", None, &[], "!its values have no githubConfigUrl"),
        ("umbrella/values.yaml", Some("ci"), &[], "/intel 0..4"),
        ("umbrella", Some("ci"), &[], "/intel 0..40, /arm 0..6, /intel 0..4, !its pool has the name of an earlier one"),
        ("umbrella/production.yaml", Some("ci"), &[], "/intel 0..40, /arm 0..6"),
        ("argo/files.yaml", None, &[], "ci/small 3..2, ci/intel 0..40, ci/arm 0..6"),
        ("argo/matrix.yaml", None, &[], "red/small 1..2, red/large 1..30, blue/small 1..2, blue/large 1..30"),
        ("argo/clusters.yaml", None, &[], "!only an ApplicationSet with list generators"),
        ("argo/elsewhere.yaml", None, &[], "!its values are in $other/absent.yaml"),
        ("flux", None, &[], "ci/ci-east 1..7"),
        ("targeted", None, &[], "builds/small 0..3"),
        ("values/one-account.yaml", Some("ci"), &[], "/ci 0..3, !service account hook has the hook's right"),
        ("flux/runners", None, &site, "ci/ci-west 2..3"),
        (
            "flux/runners",
            None,
            &[],
            "!it has placeholders that nothing in the input fills in: ${LEAST}, ${MOST}, ${SITE}",
        ),
        ("flux/runners/release.yaml", None, &site, "!valuesFrom needs values.yaml of ConfigMap shared"),
        ("kustomize/chart", None, &[], "ci/inflated 1..11"),
        (
            "kustomize/patched",
            None,
            &[],
            "!tests/import/repository/kustomize/patched/kustomization.yaml may change it with patches",
        ),
    ] {
        let found = summary(files, release, variables).await;
        assert!(found == expected || expected.contains('!') && found.starts_with(expected), "{files}: {found}");
    }
}

/// These tie one of ARC's objects to another, and say nothing of the runners.
const BOOKKEEPING: [&str; 4] = ["selector", "effectiveTime", "scaleTargetRef.kind", "scaleTargetRef.name"];

#[test]
fn every_field_of_each_source_is_carried_over_or_named() {
    let resource = |group: &str, kind: &str, spec: Value| json!({"apiVersion": format!("{group}/v1alpha1"), "kind": kind, "metadata": {"name": "base"}, "spec": spec});
    let legacy = |kind, spec| resource("actions.summerwind.dev", kind, spec);
    let deployment = legacy("RunnerDeployment", json!({"template": {"spec": {"organization": "acme"}}}));
    let address = json!({"githubConfigUrl": "https://github.com/acme"});
    let mut silent = Vec::new();
    for (list, base, prefix, beside) in [
        ("scale-set-values", address.clone(), "", None),
        ("autoscaling-runner-set", resource("actions.github.com", "AutoscalingRunnerSet", address), "spec.", None),
        ("runner-deployment", deployment.clone(), "spec.", None),
        ("runner-set", legacy("RunnerSet", json!({"organization": "acme"})), "spec.", None),
        (
            "horizontal-runner-autoscaler",
            legacy("HorizontalRunnerAutoscaler", json!({"scaleTargetRef": {"name": "base"}})),
            "spec.",
            Some(deployment),
        ),
        ("meows", resource("meows.cybozu.com", "RunnerPool", json!({"organization": "acme"})), "spec.", None),
        ("agent-stack-values", json!({"config": {"queue": "base"}}), "", None),
    ] {
        let fields = sample(&format!("fields/{list}")).remove(0).content;
        let fields: Vec<(&String, &Value)> = fields.as_object().unwrap().iter().collect();
        let with = |fields: &[(&String, &Value)]| {
            let mut content = base.clone();
            fields.iter().for_each(|(path, value)| {
                release::values::set(&mut content, &format!("{prefix}{path}"), (*value).clone()).unwrap()
            });
            let all =
                [content].into_iter().chain(beside.clone()).map(|content| Document { content, ..Document::default() });
            output(&all.collect::<Vec<_>>(), Some("base"))
        };
        let plain = with(&[]);
        for &(path, value) in fields.iter().filter(|(path, _)| !BOOKKEEPING.contains(&path.as_str())) {
            // Some fields count only together with those beside them, such as a proxy's password with its address.
            let parent = |path: &str| path.rsplit_once('.').map(|(parent, _)| parent.to_owned());
            let siblings = fields
                .iter()
                .copied()
                .filter(|(other, _)| *other != path && parent(path).is_some_and(|it| other.starts_with(&it)));
            let (siblings, alone) = (siblings.collect::<Vec<_>>(), with(&[(path, value)]));
            let counts = alone != plain || with(&siblings) != with(&[&siblings[..], &[(path, value)]].concat());
            if !counts || alone.contains(draft::UNKNOWN) || alone.contains("wrong type") {
                silent.push(format!("{list}: {path}"));
            }
        }
    }
    assert_eq!(silent, [""; 0]);
}

#[test]
fn fuzz_import() {
    fuzz::each_input("import", |bytes| {
        let Ok(values) = documents::parse(&paddock_protocol::text::decoded(bytes)) else { return false };
        let mut all: Vec<_> = values.into_iter().map(|content| Document { content, ..Document::default() }).collect();
        placeholders::fill(&mut all, &[("SITE".into(), "west".into())]);
        let imported = import(&all, None, Some("ci")).0;
        // No text of the input may get out of a comment, and become a field or another object.
        for (manifest, pool) in imported.iter().filter_map(|it| it.manifest().zip(it.pool.as_ref())) {
            assert_eq!(documents::parse(&manifest).ok().as_deref(), Some(std::slice::from_ref(pool)), "{manifest}");
        }
        !imported.is_empty()
    });
}

fn places(value: &Value, path: String) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, inner)| (key.replace('/', "~1"), inner));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, inner)| (index.to_string(), inner));
    fields.chain(items).flat_map(|(key, inner)| places(inner, format!("{path}/{key}"))).chain([path.clone()]).collect()
}

proptest! {
    #[test]
    fn a_value_of_the_wrong_type_anywhere_causes_no_panic(name in 0..SAMPLES.len(), picks: [prop::sample::Index; 3]) {
        let mut documents = sample(SAMPLES[name]);
        let content = &mut picks[0].get_mut(&mut documents).content;
        let place = picks[1].get(&places(content, String::new())).clone();
        *content.pointer_mut(&place).unwrap() = picks[2].get(&[json!(null), json!(-1), json!("é"), json!([[]]), json!({"a": 1})]).clone();
        prop_assert!(!output(&documents, None).is_empty());
    }
}
