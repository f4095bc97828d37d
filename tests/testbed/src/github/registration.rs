//! The two ways in which a runner comes to be: by `configure` with a token, or just in time.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    bodies,
    wire::{Handled, Reply, Request, jwt_claiming},
    world::{Runner, Scope, World},
};
use crate::control::AccountId;

/// On github.com one was dead within 17 minutes.
const ADMIN_TOKEN_LIFE: TimeDelta = TimeDelta::minutes(16);

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

pub fn greet(world: &mut World, request: &Request, account: AccountId, scope: &Scope) -> Handled {
    check_url(request, scope)?;
    let mut grant = world.grant(account);
    grant.expires_at = grant.expires_at.min(grant.issued_at + ADMIN_TOKEN_LIFE);
    let token = jwt_claiming(json!({"exp": (grant.expires_at + world.skew(Some(account))).timestamp()}));
    world.tenant_tokens.insert(token.clone(), (grant, scope.clone()));
    let url = format!("{}/broker/", request.web());
    let tenant = json!({"url": url, "token_schema": "OAuthAccessToken", "token": token, "use_v2_flow": true});
    Ok(Reply::json(200, tenant))
}

pub fn with_token(world: &mut World, request: &Request, account: AccountId, scope: &Scope) -> Handled {
    #[derive(Deserialize)]
    struct Applicant {
        name: String,
        group_id: usize,
        version: String,
        ephemeral: bool,
        labels: Vec<Label>,
        #[serde(default)]
        replace: bool,
    }
    check_url(request, scope)?;
    let (applicant, url): (Applicant, _) = (request.json()?, request.web());
    world.runners.retain(|_, runner| !(applicant.replace && runner.scope == *scope && runner.name == applicant.name));
    let labels = applicant.labels.into_iter().map(|label| label.name).collect();
    let runner = add(world, scope, &applicant.name, applicant.group_id, labels)?;
    (runner.version, runner.ephemeral, runner.account) = (applicant.version, applicant.ephemeral, Some(account));
    let authorization = json!({"authorization_url": format!("{url}/oauth/token"), "server_url": format!("{url}/broker/"), "client_id": runner.client_id});
    Ok(Reply::json(200, json!({"id": runner.id, "name": runner.name, "authorization": authorization})))
}

pub fn just_in_time(world: &mut World, request: &Request, account: AccountId, scope: &Scope) -> Handled {
    #[derive(Deserialize)]
    struct Wanted {
        name: String,
        runner_group_id: usize,
        labels: Vec<String>,
    }
    let wanted: Wanted = request.json()?;
    if !(1..=100).contains(&wanted.labels.len()) {
        return Err(Reply::error(422, "Invalid request. labels must have 1 to 100 items"));
    }
    let key = world.runner_key.clone();
    let runner = add(world, scope, &wanted.name, wanted.runner_group_id, wanted.labels)?;
    (runner.ephemeral, runner.account) = (true, Some(account));
    Ok(Reply::json(201, bodies::jit_config(&request.web(), runner, &key)))
}

pub fn add<'a>(
    world: &'a mut World,
    scope: &Scope,
    name: &str,
    group: usize,
    labels: Vec<String>,
) -> Result<&'a mut Runner, Reply> {
    let group = scope.groups().into_iter().nth(group.wrapping_sub(1)).ok_or_else(Reply::not_found)?;
    if name.len() > 64 {
        return Err(Reply::error(422, "The runner's name is longer than 64 characters"));
    }
    if world.runners.values().any(|runner| runner.scope == *scope && runner.name == name) {
        return Err(Reply::error(409, "Already exists - A runner with the name *** already exists."));
    }
    let runner = world.add_runner(name, scope.clone(), labels);
    runner.group = group;
    Ok(runner)
}

/// A registration token is good for its own scope alone.
fn check_url(request: &Request, scope: &Scope) -> Result<(), Reply> {
    let body: Value = request.json()?;
    let path = body["url"].as_str().and_then(|url| url.strip_prefix(&request.web()));
    let named = path.and_then(|path| Scope::find(path.trim_matches('/')));
    if named.as_ref() == Some(scope) { Ok(()) } else { Err(Reply::not_found()) }
}
