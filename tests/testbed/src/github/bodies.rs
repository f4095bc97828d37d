//! The REST API's 2xx bodies. `tests/contract.rs` checks them against GitHub's OpenAPI description.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{FixedOffset, SecondsFormat};
use serde_json::{Value, json};

use super::{
    runs::Run,
    world::{Job, ORGANIZATION, Runner, Scope, Time},
};
use crate::{control::AccountId, rsa_parameters::RsaParameters};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const ORGANIZATION_ID: u64 = 1;

pub fn installation_id(app: AccountId) -> u64 {
    app.0 + 5_000_000
}

fn permissions() -> Value {
    json!({"organization_self_hosted_runners": "write", "administration": "write", "actions": "write", "metadata": "read"})
}

fn simple_user(url: &str) -> Value {
    let api = format!("{url}/api/v3/users/{ORGANIZATION}");
    let mut user = json!({
        "login": ORGANIZATION, "id": ORGANIZATION_ID, "node_id": "O_1", "type": "Organization", "site_admin": false,
        "gravatar_id": "", "url": api, "html_url": format!("{url}/{ORGANIZATION}"),
    });
    for link in [
        "avatar",
        "followers",
        "following",
        "gists",
        "starred",
        "subscriptions",
        "organizations",
        "repos",
        "events",
        "received_events",
    ] {
        user[format!("{link}_url")] = format!("{api}/{link}").into();
    }
    user
}

pub fn public_user(url: &str) -> Value {
    let mut user = simple_user(url);
    let fields = [
        (&["name", "company", "blog", "location", "email", "hireable", "bio"][..], Value::Null),
        (&["public_repos", "public_gists", "followers", "following"], 0.into()),
        (&["created_at", "updated_at"], LONG_AGO.into()),
    ];
    for (names, value) in fields {
        names.iter().for_each(|name| user[name] = value.clone());
    }
    user
}

pub fn installation(url: &str, app: AccountId) -> Value {
    let (id, mut account) = (installation_id(app), simple_user(url));
    // The description wants an account to be a user and an enterprise at once.
    for (field, value) in
        [("name", ORGANIZATION), ("slug", ORGANIZATION), ("created_at", LONG_AGO), ("updated_at", LONG_AGO)]
    {
        account[field] = value.into();
    }
    json!({
        "id": id, "app_id": app.0, "app_slug": "paddock", "account": account,
        "target_id": ORGANIZATION_ID, "target_type": "Organization", "repository_selection": "all",
        "permissions": permissions(), "events": [], "single_file_name": null, "suspended_by": null, "suspended_at": null,
        "access_tokens_url": format!("{url}/api/v3/app/installations/{id}/access_tokens"),
        "repositories_url": format!("{url}/api/v3/installation/repositories"),
        "html_url": format!("{url}/organizations/{ORGANIZATION}/settings/installations/{id}"),
        "created_at": LONG_AGO, "updated_at": LONG_AGO,
    })
}

pub fn access_token(token: &str, expires_at: Time) -> Value {
    let expires_at = expires_at.to_rfc3339_opts(SecondsFormat::Secs, true);
    json!({"token": token, "expires_at": expires_at, "permissions": permissions(), "repository_selection": "all"})
}

/// Unlike every other time in the API, this one has a fraction and an offset.
pub fn registration_token(token: &str, expires_at: Time) -> Value {
    let pacific = FixedOffset::west_opt(8 * 3600).expect("eight hours is a valid offset");
    json!({"token": token, "expires_at": expires_at.with_timezone(&pacific).to_rfc3339_opts(SecondsFormat::Millis, false)})
}

pub fn runner_group(url: &str, id: usize, name: &str) -> Value {
    json!({
        "id": id, "name": name, "default": id == 1, "inherited": false, "visibility": "all", "allows_public_repositories": false,
        "runners_url": format!("{url}/api/v3/orgs/{ORGANIZATION}/actions/runner-groups/{id}/runners"),
    })
}

/// Versions before the newest have a date to go by.
pub fn deprecation(version: &str) -> Value {
    let at = |date| Some(date).filter(|_| version < "2.336.0");
    json!({
        "runner_version": version,
        "registration_deprecates_at": at("2099-01-01T00:00:00Z"),
        "runtime_deprecates_at": at("2099-02-01T00:00:00Z"),
    })
}

/// The runner's three files. Here `.runner` is in PascalCase, and every value in it is a string.
pub fn jit_config(url: &str, runner: &Runner, key: &RsaParameters) -> Value {
    let broker = format!("{url}/broker/");
    let settings = json!({
        "AgentId": runner.id.to_string(), "AgentName": runner.name, "PoolId": "1", "PoolName": null, "Ephemeral": "True",
        "DisableUpdate": "True", "ServerUrl": broker, "ServerUrlV2": broker, "UseV2Flow": "True", "WorkFolder": "_work",
    });
    let data = json!({"ClientId": runner.client_id, "AuthorizationUrl": format!("{url}/oauth/token")});
    let encode = |json: Value| BASE64_STANDARD.encode(json.to_string());
    let files = json!({
        ".runner": encode(settings),
        ".credentials": encode(json!({"Scheme": "OAuth", "Data": data})),
        ".credentials_rsaparams": encode(json!(key)),
    });
    json!({"runner": self::runner(runner), "encoded_jit_config": encode(files)})
}

pub fn runner(runner: &Runner) -> Value {
    // A label's `id` and `type` are optional, and a client must cope without them.
    let labels: Vec<Value> =
        runner.labels.iter().filter(|_| runner.scale_set.is_none()).map(|name| json!({"name": name})).collect();
    json!({
        "id": runner.id, "name": runner.name, "os": "Linux", "status": runner.presence(), "busy": runner.is_busy(),
        "ephemeral": runner.ephemeral, "version": runner.version, "labels": labels,
    })
}

pub fn repository_id(Scope(full_name): &Scope) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(full_name) >> 33
}

pub fn repository(url: &str, scope @ Scope(full_name): &Scope) -> Value {
    const LINKS: &str = "archive assignees blobs branches collaborators comments commits compare contents contributors \
        deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys \
        labels languages merges milestones notifications pulls releases stargazers statuses subscribers subscription \
        tags teams trees";
    let (api, id) = (format!("{url}/api/v3/repos/{full_name}"), repository_id(scope));
    let mut repository = json!({
        "id": id, "node_id": format!("R_{id}"), "name": full_name.rsplit('/').next(), "full_name": full_name,
        "owner": simple_user(url), "private": true, "fork": false, "description": null,
        "url": api, "html_url": format!("{url}/{full_name}"),
    });
    LINKS.split(' ').for_each(|link| repository[format!("{link}_url")] = format!("{api}/{link}").into());
    repository
}

pub fn full_repository(url: &str, scope: &Scope) -> Value {
    let mut repository = repository(url, scope);
    for (names, value) in [
        ("clone_url git_url ssh_url svn_url", repository["html_url"].clone()),
        ("default_branch", "main".into()),
        ("homepage language license mirror_url", Value::Null),
        ("archived disabled has_discussions has_issues has_pages has_projects has_wiki", false.into()),
        ("forks forks_count network_count open_issues open_issues_count size", 0.into()),
        ("stargazers_count subscribers_count watchers watchers_count", 0.into()),
        ("created_at pushed_at updated_at", LONG_AGO.into()),
    ] {
        names.split(' ').for_each(|name| repository[name] = value.clone());
    }
    repository
}

pub fn run(url: &str, run: &Run) -> Value {
    let Job { view, origin, repository, .. } = run.first;
    let (id, created_at) = (view.run_id, view.created_at.to_rfc3339_opts(SecondsFormat::Secs, true));
    let api = format!("{url}/api/v3/repos/{}/actions/runs/{id}", repository.0);
    let mut body = json!({
        "id": id, "node_id": format!("WFR_{id}"), "run_number": 1, "run_attempt": view.run_attempt,
        "status": run.status(), "conclusion": run.conclusion(), "event": "push", "pull_requests": [],
        "name": origin.workflow, "display_title": origin.workflow, "workflow_id": 1, "path": ".github/workflows/ci.yml",
        "head_sha": "a".repeat(40), "head_branch": null, "head_commit": null,
        "repository": self::repository(url, repository), "head_repository": self::repository(url, repository),
        "created_at": created_at, "updated_at": created_at,
        "url": api, "html_url": format!("{url}/{}/actions/runs/{id}", repository.0),
    });
    for link in ["jobs", "logs", "check_suite", "cancel", "rerun", "artifacts", "workflow"] {
        body[format!("{link}_url")] = format!("{api}/{link}").into();
    }
    body
}

pub fn job(url: &str, Job { view, origin, repository, .. }: &Job) -> Value {
    let (api, second) =
        (format!("{url}/api/v3/repos/{}", repository.0), |at: Time| at.to_rfc3339_opts(SecondsFormat::Secs, true));
    json!({
        "id": view.id, "run_id": view.run_id, "run_attempt": view.run_attempt, "node_id": format!("CR_{}", view.id), "name": view.name,
        "status": view.status, "conclusion": view.conclusion, "labels": view.labels, "workflow_name": origin.workflow,
        "head_sha": "a".repeat(40), "head_branch": null, "html_url": null,
        "runner_id": null, "runner_name": view.runner, "runner_group_id": null, "runner_group_name": null,
        "created_at": second(view.created_at), "started_at": second(view.started_at.unwrap_or(view.created_at)),
        "completed_at": view.completed_at.map(second),
        "url": format!("{api}/actions/jobs/{}", view.id), "run_url": format!("{api}/actions/runs/{}", view.run_id),
        "check_run_url": format!("{api}/check-runs/{}", view.id),
    })
}
