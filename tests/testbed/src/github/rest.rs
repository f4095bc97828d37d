//! The REST API: who is calling, whether they may, and where to.

use std::hash::{DefaultHasher, Hash, Hasher};

use chrono::TimeDelta;
use jsonwebtoken::Algorithm;

use super::{
    bodies,
    quota::Resource,
    registration, runners, runs, shapes,
    wire::{Handled, Reply, Request, claims, jwt_shaped},
    world::{ORGANIZATION, Scope, World},
};
use crate::control::{self, AccountId, Fault};

/// The simulator under another of the node's addresses, which no policy lists.
const ELSEWHERE: &str = "http://10.244.0.1";
const REQUESTS_KEPT: usize = 200_000;

pub enum Caller {
    Anonymous,
    /// With its JWT.
    App(AccountId),
    /// With an installation token or a personal one.
    Token(AccountId),
    /// With a registration token.
    Runner(AccountId, Scope),
    Rejected(Option<AccountId>, &'static str),
    /// With a registration token that is unknown or has expired.
    RejectedRunner,
}

impl Caller {
    pub fn account(&self) -> Option<AccountId> {
        match self {
            Self::App(account) | Self::Token(account) | Self::Runner(account, _) => Some(*account),
            Self::Rejected(account, _) => *account,
            Self::Anonymous | Self::RejectedRunner => None,
        }
    }
}

pub fn identify(world: &World, request: &Request) -> Caller {
    let Some((scheme, token)) = request.authorization() else { return Caller::Anonymous };
    let now = crate::now();
    if scheme == "remoteauth" {
        let valid = world.registration_tokens.get(token).filter(|(grant, _)| grant.expires_at > now);
        return valid.map_or(Caller::RejectedRunner, |(grant, scope)| Caller::Runner(grant.account, scope.clone()));
    }
    let Some(grant) = world.access_tokens.get(token) else { return identify_app(world, token) };
    let suffers = |fault| world.suffers(fault, Some(grant.account));
    let cold = suffers(Fault::ColdTokens) && now - grant.issued_at < TimeDelta::seconds(2);
    match grant.expires_at <= now || cold || suffers(Fault::Uninstalled) {
        true => Caller::Rejected(Some(grant.account), "Bad credentials"),
        false => Caller::Token(grant.account),
    }
}

fn identify_app(world: &World, token: &str) -> Caller {
    let Some(claims) = claims(token).filter(|_| !token.starts_with("gh")) else {
        return Caller::Rejected(None, "Bad credentials");
    };
    let issuer = claims["iss"]
        .as_u64()
        .or_else(|| claims["iss"].as_str()?.trim_start_matches("Iv23li").parse().ok())
        .map(AccountId);
    let verify = |key| {
        let (message, signature) = token.rsplit_once('.')?;
        let rs256 = jsonwebtoken::decode_header(token).ok()?.alg == Algorithm::RS256;
        Some(rs256 && jsonwebtoken::crypto::verify(signature, message.as_bytes(), key, Algorithm::RS256).ok()?)
    };
    let Some(app) = issuer
        .filter(|app| world.accounts.get(app).and_then(|account| verify(account.public_key.as_ref()?)) == Some(true))
    else {
        return Caller::Rejected(issuer, "A JSON web token could not be decoded");
    };
    let now = world.clock(issuer).timestamp();
    let fault = match (claims["iat"].as_i64(), claims["exp"].as_i64()) {
        (Some(issued), Some(expires)) if issued <= now && now < expires && expires <= now + 600 => {
            return Caller::App(app);
        }
        (Some(issued), Some(expires)) if issued <= now && now < expires => {
            "'Expiration time' claim ('exp') is too far in the future"
        }
        (Some(issued), _) if issued <= now => {
            "'Expiration time' claim ('exp') must be a numeric value representing the future time at which the assertion expires"
        }
        _ => "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued",
    };
    Caller::Rejected(issuer, fault)
}

pub fn serve(world: &mut World, request: &Request, route: &str, caller: &Caller) -> Reply {
    shapes::record_rest(world, request, route, caller.account());
    let reply = admit(world, request, caller)
        .and_then(|()| dispatch(world, request, route, caller))
        .map(|reply| unless_unchanged(world, request, caller, reply))
        .unwrap_or_else(|refusal| refusal);
    if matches!(caller, Caller::App(_) | Caller::Token(_) | Caller::Rejected(..)) {
        world.operator_calls += 1;
        let (method, path) = (request.method.to_string(), route.to_owned());
        world.requests.push_back(control::Request {
            at: crate::now(),
            method,
            origin: request.origin.clone(),
            path,
            status: reply.status,
            account: caller.account(),
        });
        world.requests.drain(..world.requests.len().saturating_sub(REQUESTS_KEPT));
    }
    match caller {
        _ if reply.status == 401 => Resource::describe_anonymous(reply, world.clock(caller.account())),
        Caller::Token(account) if reply.status < 500 => Resource::of(request).describe(world, *account, reply),
        _ => reply,
    }
}

/// An ETag depends on the token as well as the body, and a 304 costs no quota.
fn unless_unchanged(world: &mut World, request: &Request, caller: &Caller, reply: Reply) -> Reply {
    let (Caller::Token(account), Some(body), true) = (caller, &reply.body, request.method == "GET") else {
        return reply;
    };
    let mut hasher = DefaultHasher::new();
    (request.header("authorization"), body.to_string()).hash(&mut hasher);
    let etag = format!("W/\"{:x}\"", hasher.finish());
    if request.header("if-none-match") != Some(&etag) {
        return reply.with("etag", etag);
    }
    Resource::of(request).refund(world, *account);
    Reply::empty(304).with("etag", etag)
}

/// All that can refuse a call whatever it asks for.
fn admit(world: &mut World, request: &Request, caller: &Caller) -> Result<(), Reply> {
    let account = caller.account();
    if world.suffers(Fault::Outage, account) || world.suffers(Fault::ApiOutage, account) {
        return Err(Reply::error(503, "No server is currently available to service your request."));
    }
    if request.header("user-agent").is_none() {
        return Err(Reply::error(403, "Please make sure your request has a User-Agent header."));
    }
    if request.header("x-github-api-version").is_some_and(|version| !matches!(version, "2022-11-28" | "2026-03-10")) {
        return Err(Reply::error(400, "Bad Request"));
    }
    match caller {
        Caller::Rejected(_, why) => Err(Reply::error(401, why)),
        Caller::RejectedRunner => Err(Reply::not_found()),
        Caller::Token(id) => {
            if let Some(until) = world.suffers_until(Fault::SecondaryRateLimit, account) {
                let seconds = ((until - crate::now()).num_seconds() + 1).min(60);
                return Err(Reply::error(429, "You have exceeded a secondary rate limit.").with("retry-after", seconds));
            }
            Resource::of(request).charge(world, *id)
        }
        _ => Ok(()),
    }
}

fn dispatch(world: &mut World, request: &Request, route: &str, caller: &Caller) -> Handled {
    let segments: Vec<&str> = route.split('/').skip(1).collect();
    let scope = |name: &str| Scope::find(name).ok_or_else(Reply::not_found);
    let is_app = |account: &AccountId| world.accounts.get(account).is_some_and(|account| account.public_key.is_some());
    let moved = |to: &str| {
        let query: Vec<String> = request.query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let status = if request.method == "GET" { 301 } else { 307 };
        Err(Reply::error(status, "Moved Permanently").with("location", format!("{to}?{}", query.join("&"))))
    };
    match (request.method.as_str(), &segments[..], caller) {
        (_, _, Caller::Token(account))
            if world.suffers(Fault::MovedAway, Some(*account)) && request.origin != ELSEWHERE =>
        {
            moved(&format!("{ELSEWHERE}{}", request.path))
        }
        (_, ["repos", ORGANIZATION, "old-name", ..], Caller::App(_) | Caller::Token(_)) => {
            moved(&format!("{}{}", request.origin, request.path.replacen("/repos/acme/old-name", "/repositories/1", 1)))
        }
        ("GET", ["users", name], Caller::Anonymous | Caller::Token(_)) => {
            scope(name).map(|_| Reply::json(200, bodies::public_user(&request.web())))
        }
        ("POST", ["app", "installations", id, "access_tokens"], Caller::App(app)) => {
            access_token(world, request, *app, id)
        }
        ("POST", ["actions", "runner-registration"], Caller::Runner(account, scope)) => {
            registration::greet(world, request, *account, scope)
        }
        ("POST", ["actions", "runners", "register"], Caller::Runner(account, scope)) => {
            registration::with_token(world, request, *account, scope)
        }
        (_, ["enterprises", ..], Caller::Token(account)) if is_app(account) => Err(no_permission()),
        (_, ["enterprises", name, rest @ ..], _) => {
            in_scope(world, request, scope(&format!("enterprises/{name}"))?, rest, caller)
        }
        (_, ["orgs", name, rest @ ..], _) => in_scope(world, request, scope(name)?, rest, caller),
        (_, ["repositories", "1", rest @ ..], _) => in_scope(world, request, scope("acme/app")?, rest, caller),
        (_, ["repos", owner, name, rest @ ..], _) if owner.eq_ignore_ascii_case(ORGANIZATION) => {
            in_scope(world, request, scope(&format!("{owner}/{name}"))?, rest, caller)
        }
        _ => Err(Reply::not_found()),
    }
}

fn no_permission() -> Reply {
    Reply::error(403, "Resource not accessible by integration")
}

fn in_scope(world: &mut World, request: &Request, scope: Scope, rest: &[&str], caller: &Caller) -> Handled {
    let account = match (caller, rest) {
        (Caller::App(app), ["installation"]) if !world.suffers(Fault::Uninstalled, Some(*app)) => {
            let mut installation = bodies::installation(&request.web(), *app);
            if world.suffers(Fault::ReadOnlyActions, Some(*app)) {
                installation["permissions"]["actions"] = "read".into();
            }
            if world.suffers(Fault::NoActionsPermission, Some(*app)) {
                installation["permissions"].as_object_mut().and_then(|granted| granted.remove("actions"));
            }
            return Ok(Reply::json(200, installation));
        }
        (Caller::App(_), ["installation"]) => return Err(Reply::not_found()),
        (Caller::Token(account), _) if world.suffers(Fault::NoPermission, Some(*account)) => {
            return Err(no_permission());
        }
        (Caller::Token(account), _) => *account,
        (Caller::Runner(account, its), _) if *its == scope && request.method == "GET" => *account,
        (Caller::Runner(..), _) => return Err(Reply::not_found()),
        _ => return Err(Reply::error(401, "Requires authentication")),
    };
    match (request.method.as_str(), rest, caller) {
        ("GET", ["repos"], Caller::Token(_)) if scope.0 == ORGANIZATION => Ok(runs::repositories(world, request)),
        ("GET", [], Caller::Token(_)) if scope.is_repository() => {
            match world.suffers(Fault::NoRepositories, Some(account)) {
                true => Err(Reply::not_found()),
                false => Ok(Reply::json(200, bodies::full_repository(&request.web(), &scope))),
            }
        }
        (_, ["actions", "runs" | "jobs", ..], _) if world.suffers(Fault::NoActionsPermission, Some(account)) => {
            Err(no_permission())
        }
        ("GET", ["actions", "runs"], Caller::Token(_)) if scope.is_repository() => {
            Ok(runs::of_repository(world, request, &scope))
        }
        ("GET", ["actions", "runs", run], Caller::Token(_)) => runs::show(world, request, &scope, run),
        ("GET", ["actions", "runs", run, "jobs"], Caller::Token(_)) => runs::list(world, request, &scope, run),
        ("POST", ["actions", "jobs", _, "rerun"] | ["actions", "runs", _, "force-cancel"], _)
            if world.suffers(Fault::ReadOnlyActions, Some(account)) =>
        {
            Err(no_permission())
        }
        ("POST", ["actions", "runs", run, "force-cancel"], _) => runs::force_cancel(world, &scope, run),
        ("POST", ["actions", "jobs", job, "rerun"], _) => runs::rerun(world, &scope, job),
        _ => runners::serve(world, request, scope, rest, account),
    }
}

fn access_token(world: &mut World, request: &Request, app: AccountId, installation: &str) -> Handled {
    if installation != bodies::installation_id(app).to_string() || world.suffers(Fault::Uninstalled, Some(app)) {
        return Err(Reply::not_found());
    }
    // The long form: some 520 characters, with dots and hyphens.
    let (token, grant) = (format!("ghs_{}_{}", app.0, jwt_shaped(&"-".repeat(300))), world.grant(app));
    let asked: serde_json::Value = request.json().unwrap_or_default();
    match serde_json::from_value(asked["repositories"].clone()) {
        Ok(names) if asked["permissions"] == serde_json::json!({"contents": "read"}) => {
            drop(world.read_only_tokens.insert(token.clone(), names))
        }
        _ => drop(world.access_tokens.insert(token.clone(), grant)),
    }
    Ok(Reply::json(201, bodies::access_token(&token, grant.expires_at + world.skew(Some(app)))))
}
