//! Grants, for tokens that the testbed's GitHub has signed.

use std::sync::Arc;

use paddock_api::Reason;
use paddock_core::{cache::Grant, pod::RunnerPod};
use paddock_protocol::{Ending, Job, Report, Run};
use paddock_providers::{Config, Providers, Quotas};
use serde_json::{Value, json};
use testbed::{
    control::{Fault, Order, Origin},
    in_process::ORIGIN,
};

use super::Grants;
use crate::in_process::{World, clock, live_pool};

fn grants(world: &World) -> Grants {
    let providers = Providers::new(Config {
        client: world.testbed.kubernetes(),
        http: world.http(),
        quotas: Quotas::new(clock(), || ()),
        policy: world.policy.clone(),
        namespace: "home".into(),
        replica: "leader".into(),
        cluster: None,
        clock: clock(),
    });
    Grants::new(world.http(), providers, &clock())
}

fn token(world: &World, repository: &str, git_ref: &str, changes: Value) -> String {
    let origin =
        Origin { git_ref: git_ref.into(), read_only_cache: git_ref == "refs/heads/untrusted", ..Origin::default() };
    world.testbed.order(Order::JobToken { github: ORIGIN.into(), repository: repository.into(), origin, changes })
}

fn busy_with(repository: &str) -> RunnerPod {
    let job = Some(Job { name: "test".into(), run: Some(Run { repository: repository.into(), ..Run::default() }) });
    RunnerPod { uid: "pod".into(), report: Report { job, ..Report::default() }, ..RunnerPod::default() }
}

fn rights(Grant { reads, writes, .. }: Grant) -> String {
    format!("reads {}; writes {}", reads.join(" "), writes.unwrap_or("nothing".into())).replace("refs/", "")
}

#[tokio::test(start_paused = true)]
async fn a_job_gets_the_scopes_of_its_own_token_and_no_other_token_gets_any() {
    let world = World::start().await;
    let (grants, now) = (grants(&world), testbed::now().timestamp());
    let of = |repository, git_ref| token(&world, repository, git_ref, json!({}));
    let changed = |changes| token(&world, "acme/app", "refs/heads/main", changes);
    let (main, pull_request) = (of("acme/app", "refs/heads/main"), of("acme/app", "refs/pull/7/merge"));
    let [header, claims, signature] =
        [(&main, 0), (&main, 1), (&pull_request, 2)].map(|(it, n)| it.split('.').nth(n).unwrap());
    let mut finished = busy_with("acme/app");
    finished.report.ending = Some(Ending::Stopped);
    let (organization, app) = ("cache: {}", busy_with("acme/app"));
    for (pool, pod, token, expected) in [
        (organization, &app, main.clone(), "reads heads/main; writes heads/main"),
        (organization, &app, of("acme/app", "refs/heads/x"), "reads heads/x heads/main; writes heads/x"),
        (organization, &app, pull_request.clone(), "reads pull/7/merge heads/main; writes pull/7/merge"),
        (
            organization,
            &app,
            of("acme/app", "refs/heads/untrusted"),
            "reads heads/untrusted heads/main; writes nothing",
        ),
        (
            organization,
            &app,
            changed(json!({"iss": format!("{ORIGIN}/_services/token/acme-corp")})),
            "writes heads/main",
        ),
        (organization, &app, of("acme/other", "refs/heads/main"), "is not for acme/app"),
        (organization, &app, of("stranger/app", "refs/heads/main"), "is not for acme/app"),
        (organization, &busy_with("stranger/app"), of("stranger/app", "refs/heads/main"), "outside organization acme"),
        ("cache: {}, repository: acme/other", &app, main.clone(), "outside repository acme/other"),
        (organization, &app, changed(json!({"exp": now - 1})), "has expired"),
        (organization, &app, changed(json!({"nbf": now + 600})), "not valid yet"),
        (organization, &app, format!("{header}.{claims}.{signature}"), "does not have its issuer's signature"),
        (organization, &app, format!("eyJhbGciOiJub25lIn0.{claims}."), "names no repository"),
        (organization, &app, changed(json!({"iss": format!("{ORIGIN}/_services/token.example")})), "was not issued by"),
        (organization, &app, changed(json!({"iss": format!("{ORIGIN}/_services/token/../x")})), "was not issued by"),
        (organization, &app, changed(json!({"ac": null})), "names no repository"),
        (organization, &app, changed(json!({"ac": "all"})), "cannot be read"),
        (organization, &finished, main.clone(), "job is over"),
        ("replicas: 1", &app, main.clone(), "no longer has spec.cache"),
    ] {
        let (Ok(said) | Err(said)) = grants.grant(&Arc::new(live_pool(pool)), pod, &token).await.unwrap().map(rights);
        assert!(said.contains(expected), "{expected}: {said}");
    }
    assert_eq!(world.statuses("/repos/acme/app"), [200]);
}

#[tokio::test(start_paused = true)]
async fn a_credential_that_cannot_see_the_repository_works_a_minute_after_it_is_mended() {
    let world = World::start().await;
    let (grants, pool, pod) = (grants(&world), Arc::new(live_pool("cache: {}")), busy_with("acme/app"));
    let token = token(&world, "acme/app", "refs/heads/main", json!({}));
    world.misbehave(Fault::ApiOutage);
    assert_eq!(grants.grant(&pool, &pod, &token).await.unwrap_err().reason, Reason::GitHubUnavailable);
    world.behave();
    world.misbehave(Fault::NoRepositories);
    assert!(grants.grant(&pool, &pod, &token).await.unwrap().unwrap_err().contains("Metadata (read)"));
    world.behave();
    tokio::time::advance(std::time::Duration::from_secs(61)).await;
    assert_eq!(grants.grant(&pool, &pod, &token).await.unwrap().unwrap().repository.name, "acme/app");
}
