//! The endpoints below an organisation, a repository or an enterprise.

use serde_json::{Value, json};

use super::{
    bodies, registration,
    wire::{Handled, Reply, Request},
    world::{Scope, World},
};
use crate::control::{AccountId, Fault};

pub fn serve(world: &mut World, request: &Request, scope: Scope, rest: &[&str], account: AccountId) -> Handled {
    match (request.method.as_str(), rest) {
        ("POST", ["actions", "runners", "registration-token"]) => {
            let random = std::iter::repeat_with(fastrand::uppercase).take(25);
            let (token, grant) = ("AREG".chars().chain(random).collect::<String>(), world.grant(account));
            world.registration_tokens.insert(token.clone(), (grant, scope));
            Ok(Reply::json(201, bodies::registration_token(&token, grant.expires_at + world.skew(Some(account)))))
        }
        ("POST", ["actions", "runners", "generate-jitconfig"]) => {
            let reply = registration::just_in_time(world, request, account, &scope)?;
            if world.suffers(Fault::LostAnswers, Some(account)) {
                Err(Reply::error(502, "Server Error"))
            } else {
                Ok(reply)
            }
        }
        ("GET", ["actions", "runners", "deprecations", version])
            if !world.suffers(Fault::NoDeprecations, Some(account)) =>
        {
            Ok(Reply::json(200, bodies::deprecation(version)))
        }
        ("GET", ["actions", "runner-groups"]) => {
            let groups: Vec<_> = (1..).zip(scope.groups()).collect();
            Ok(page(request, "runner_groups", &groups, |(id, name)| bodies::runner_group(&request.web(), *id, name)))
        }
        ("GET", ["actions", "runners"]) => {
            let name = request.query.get("name");
            let mut runners: Vec<_> = world.runners.values().collect();
            runners.retain(|runner| runner.scope == scope && name.is_none_or(|name| *name == runner.name));
            Ok(page(request, "runners", &runners, |runner| bodies::runner(runner)))
        }
        (method @ ("GET" | "DELETE"), ["actions", "runners", id]) => {
            let runner = id.parse().ok().and_then(|id| world.runners.get(&id)).filter(|runner| runner.scope == scope);
            match (method, runner.ok_or_else(Reply::not_found)?) {
                ("GET", runner) => Ok(Reply::json(200, bodies::runner(runner))),
                (_, runner) if runner.is_busy() => Err(Reply::error(
                    422,
                    &format!("Bad request - Runner {} is currently running a job and cannot be deleted.", runner.name),
                )),
                (_, runner) => {
                    world.runners.remove(&runner.id.clone());
                    Ok(Reply::empty(204))
                }
            }
        }
        _ => Err(Reply::not_found()),
    }
}

pub fn page<T>(request: &Request, key: &str, all: &[T], body: impl Fn(&T) -> Value) -> Reply {
    let mut reply = bare_page(request, all, body);
    reply.body = Some(json!({"total_count": all.len(), key: reply.body}));
    reply
}

/// A page that is an array, with no count around it.
pub fn bare_page<T>(request: &Request, all: &[T], body: impl Fn(&T) -> Value) -> Reply {
    let number = |name, default: usize| {
        request.query.get(name).and_then(|text| text.parse().ok()).filter(|number| *number > 0).unwrap_or(default)
    };
    let (size, page) = (number("per_page", 30).min(100), number("page", 1));
    let listed: Vec<Value> = all.iter().skip((page - 1).saturating_mul(size)).take(size).map(body).collect();
    let reply = Reply::json(200, listed.into());
    let link = |page, relation| {
        let kept = ["filter", "sort", "status"].map(|name| Some(format!("{name}={}&", request.query.get(name)?)));
        let filter: String = kept.into_iter().flatten().collect();
        format!("<{}{}?{filter}per_page={size}&page={page}>; rel=\"{relation}\"", request.origin, request.path)
    };
    match all.len().div_ceil(size) {
        last if page < last => reply.with("link", format!("{}, {}", link(page + 1, "next"), link(last, "last"))),
        _ => reply,
    }
}
