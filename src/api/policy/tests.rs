use std::env;

use proptest::prelude::*;

use super::*;
use crate::{RunnerPoolStatus, fixtures::pool_from_yaml};

fn refusals(policy: &str, spec: &str) -> String {
    FieldError::join(&Policy::parse(policy).unwrap().violations(&pool_from_yaml(spec)))
}

#[test]
fn rules_match_whole_names_in_any_case() {
    let both = "organizationRule: acme\nrepositoryRule: acme/a-.*";
    for (policy, spec, refused_by) in [
        ("{}", "organization: anyone", None),
        ("organizationRule: acme|labs", "organization: ACME", None),
        ("organizationRule: acme|labs", "organization: acme-evil", Some("organizationRule")),
        ("organizationRule: acme|labs", "organization: evil-labs", Some("organizationRule")),
        ("organizationRule: acme", "repository: acme/app", None),
        ("organizationRule: acme", "repository: evil/acme", Some("organizationRule")),
        (both, "repository: acme/A-1", None),
        (both, "repository: acme/b-1", Some("repositoryRule")),
        ("repositoryRule: acme/.*", "organization: acme", Some("no organizationRule")),
        ("organizationRule: acme", "enterprise: acme", Some("no enterpriseRule")),
        ("enterpriseRule: acme", "enterprise: ACME", None),
        ("enterpriseRule: acme", "repository: acme/app", Some("no repositoryRule")),
        ("queueRule: ci-.*", "buildkite: {queue: ci-a}", None),
        ("queueRule: ci-.*", "buildkite: {queue: deploy}", Some("queueRule")),
        ("queueRule: ci-.*", "organization: acme", Some("no organizationRule")),
        ("organizationRule: acme", "buildkite: {queue: a}", Some("no queueRule")),
        ("labelRule: os=.*", "{buildkite: {queue: a}, labels: [os=linux, deploy=true]}", Some("spec.labels[1]")),
        ("{}", "buildkite: {queue: a, endpoint: 'https://agent.buildkite.com/v3/'}", None),
        ("{}", "buildkite: {queue: a, endpoint: 'https://evil.example/v3'}", Some("buildkiteEndpoints")),
        ("runnerGroupRule: a", "{organization: acme, runnerGroup: A}", None),
        ("runnerGroupRule: a", "organization: acme", Some("\"Default\" does not match")),
        ("runnerGroupRule: a", "repository: acme/app", None),
        ("labelRule: gpu", "{organization: acme, defaultLabels: false, labels: [GPU, ci/build]}", None),
        ("labelRule: ci-.*", "{organization: acme, registration: ScaleSet}", None),
        ("labelRule: gpu", "{organization: acme, registration: ScaleSet}", Some("spec.scaleSetName")),
        ("labelRule: gpu", "organization: acme", Some("spec.defaultLabels")),
        ("{}", "{organization: acme, sharedCredential: app}", Some("sharedCredentials")),
        ("{}", "{organization: acme, githubUrl: 'https://GitHub.com/'}", None),
        ("{}", "{organization: acme, githubUrl: 'https://github.com.evil.example'}", Some("githubUrls")),
    ] {
        let text = refusals(policy, spec);
        assert!(refused_by.map_or(text.is_empty(), |rule| text.contains(rule)), "{policy} / {spec}: {text}");
    }
}

const TEAMS: &str = "
organizationRule: acme
namespaces:
- {match: other, sharedCredentials: [theirs]}
- {match: c., repositoryRule: '.*/a-.*', labelRule: a-.*|self-hosted, maxRunnerPods: 5, sharedCredentials: [app]}
- {match: .*}
";

#[test]
fn the_first_matching_namespace_narrows_the_rules() {
    for (spec, refused_by) in [
        ("{repository: acme/a-1, labels: [a-gpu], sharedCredential: app}", None),
        ("repository: evil/a-1", Some("organizationRule")),
        ("repository: acme/b-1", Some("for namespaces \"c.\"")),
        ("organization: acme", Some("no organizationRule")),
        ("{repository: acme/a-1, labels: [a-gpu, b-gpu]}", Some("spec.labels[1]")),
        ("{repository: acme/a-1, sharedCredential: theirs}", Some("sharedCredentials")),
    ] {
        let text = refusals(TEAMS, spec);
        assert!(refused_by.map_or(text.is_empty(), |rule| text.contains(rule)), "{spec}: {text}");
    }
    assert!(refusals("namespaces: [{match: c}]", "organization: acme").contains("metadata.namespace"));
}

/// A pool as it is stored once `TEAMS` has allowed it.
fn admitted() -> RunnerPool {
    let mut pool = pool_from_yaml("{repository: acme/a-1, sharedCredential: app}");
    let permit = evaluate(&pool, &PolicyInForce::default().after(Some(TEAMS))).permit().unwrap().clone();
    pool.status
        .insert(RunnerPoolStatus { grant: Some(permit.grant), ..Default::default() })
        .pin(&permit.server.unwrap());
    pool
}

#[test]
fn with_no_policy_a_pool_keeps_what_it_was_granted_and_gets_no_more() {
    let none = PolicyInForce::default().after(None);
    let edited = |edit: fn(&mut RunnerPool)| {
        let mut pool = admitted();
        edit(&mut pool);
        evaluate(&pool, &none).clamp(&pool)
    };
    assert_eq!(edited(|pool| pool.spec.replicas = 50), Some(5));
    assert_eq!(edited(|pool| pool.spec.labels.push("b-gpu".into())), None);
    assert_eq!(edited(|pool| pool.spec.runner_group = Some("b".into())), None);
    assert_eq!(edited(|pool| pool.spec.shared_credential = Some("theirs".into())), None);
}

#[test]
fn a_withdrawn_loan_serves_only_the_pool_that_had_it() {
    let (withdrawn, mut pool) = (PolicyInForce::default().after(Some("{}")), admitted());
    assert!(withdrawn.allows_shared_credential(&pool) && evaluate(&pool, &withdrawn).permit().is_none());
    pool.spec.shared_credential = Some("paddock-ca".into());
    assert!(!withdrawn.allows_shared_credential(&pool));
}

proptest! {
    #[test]
    fn a_mistyped_key_is_always_an_error(key in 0usize..7, at in 0usize..5, letter in "[x-z]") {
        let keys = ["organizationRule", "namespaces", "match", "repositoryRule", "labelRule", "maxRunnerPods", "sharedCredentials"];
        let mut typo = keys[key].to_owned();
        typo.replace_range(at..=at, &letter.to_uppercase());
        prop_assert!(Policy::parse(&TEAMS.replacen(keys[key], &typo, 1)).is_err());
    }

    #[test]
    fn no_text_panics_the_parser(at in 0..TEAMS.len(), junk in any::<String>()) {
        let outcome = Policy::parse(&format!("{}{junk}{}", &TEAMS[..at], &TEAMS[at..]));
        prop_assert!(outcome.err().is_none_or(|error| error.len() <= 400 && !error.contains('\n')));
    }
}

#[test]
fn reads_a_policy_as_editors_save_it() {
    for policy in [
        "\u{feff}organizationRule: acme\r\n",
        "---\norganizationRule: >\n  acme\n\n",
        r#"{"organizationRule": "acme"}"#,
    ] {
        assert_eq!(refusals(policy, "organization: acme"), "");
        assert_ne!(refusals(policy, "organization: evil"), "");
    }
}

#[test]
fn a_mistake_is_an_error_and_never_allows_more() {
    for (policy, named) in [
        ("", "empty"),
        ("# nothing", "empty"),
        ("organisationRule: acme", "organisationRule"),
        ("organizationRule:", "empty"),
        ("organizationRule: 'a)|(b'", "not a regular expression"),
        ("organizationRule: a\norganizationRule: b", "duplicate"),
        ("githubUrls: []", "githubUrls"),
        ("namespaces: []", "namespaces is empty"),
        ("namespaces:", ""),
        ("namespaces: [{repositoryRule: a}]", "match"),
        ("namespaces: [{match: a, lableRule: b}]", "lableRule"),
        ("namespaces: [{match: a, labelRule: }]", "empty"),
        ("namespaces: [{match: a, maxRunnerPods: }]", ""),
        ("namespaces: [{match: a, maxRunnerPods: 0}]", "nonzero"),
        ("githubUrls: [github.com]", "such as https://github.com"),
    ] {
        let error = Policy::parse(policy).unwrap_err();
        assert!(error.contains(named), "{policy}: {error}");
    }
}

#[test]
fn a_broken_or_deleted_policy_keeps_the_last_good_one() {
    let good = PolicyInForce::default().after(Some("organizationRule: acme"));
    for in_force in [good.after(Some("oops: 1")), good.after(None)] {
        assert!(in_force.error.is_some());
        assert!(matches!(evaluate(&pool_from_yaml("organization: evil"), &in_force), Decision::Denied(_)));
        assert!(matches!(evaluate(&pool_from_yaml("organization: acme"), &in_force), Decision::Allowed(_)));
    }
}

#[test]
fn with_no_policy_only_existing_pools_run() {
    let none = PolicyInForce::default().after(None);
    let mut pool = pool_from_yaml("organization: acme");
    assert!(matches!(evaluate(&pool, &none), Decision::Unavailable(_)));
    let (github_url, grant) = (Some("https://git.example".into()), Some(grant(&pool, None)));
    pool.status = Some(RunnerPoolStatus { github_url, grant, ..Default::default() });
    assert!(matches!(evaluate(&pool, &none), Decision::Allowed(_)));
    assert!(none.destination(&pool).is_some());
    assert_eq!(none.after(Some("{}")).destination(&pool), None, "a host that is struck off gets no credential");

    let denied = "{type: Accepted, status: 'False', reason: PolicyDenied, message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}";
    pool.status.as_mut().unwrap().conditions.push(serde_saphyr::from_str(denied).unwrap());
    assert!(matches!(evaluate(&pool, &none), Decision::Unavailable(_)) && none.destination(&pool).is_none());
}

#[test]
fn the_shipped_policies_are_valid() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../webhooks/policies");
    let texts: Vec<_> = std::fs::read_dir(examples)
        .unwrap()
        .map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap())
        .collect();
    assert!(!texts.is_empty());
    texts.iter().for_each(|text| drop(Policy::parse(text).unwrap()));
}

#[test]
fn the_chart_takes_every_key_of_the_policy() {
    let chart: serde_json::Value =
        serde_json::from_str(include_str!("../../../config/chart/values.schema.json")).unwrap();
    let top = &chart["properties"]["policy"];
    for (text, schema) in [("zz: 1", top), ("namespaces: [{zz: 1}]", &top["properties"]["namespaces"]["items"])] {
        let mut keys: Vec<_> = schema["properties"].as_object().unwrap().keys().cloned().collect();
        let error = serde_json::from_value::<Policy>(serde_saphyr::from_str(text).unwrap()).unwrap_err().to_string();
        let mut known: Vec<_> = error.split('`').skip(3).step_by(2).collect();
        keys.sort();
        known.sort_unstable();
        assert_eq!(keys, known);
    }
}

#[test]
fn slack_channels_must_be_given_and_its_users_can_be_limited() {
    let policy =
        Policy::parse("namespaces: [{match: a, slackChannelRule: ci, slackUserRule: U1}, {match: b}]").unwrap();
    let channels = [("a", "#ci"), ("a", "general"), ("b", "ci")]
        .map(|(namespace, it)| policy.slack_channel(namespace, it).is_ok());
    let users = [("a", "U1"), ("a", "U2"), ("b", "U2")].map(|(namespace, id)| policy.allows_slack_user(namespace, id));
    assert_eq!([channels, users], [[true, false, false], [true, false, true]]);
}
