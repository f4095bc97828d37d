//! Records what each account's requests of the scale set protocol look like, so that two clients can be compared.

use std::collections::BTreeSet;

use serde_json::Value;
use uuid::Uuid;

use super::{
    service::{BASE, QUEUES},
    wire::Request,
    world::World,
};
use crate::control::{AccountId, RequestShape};

/// The REST calls by which a client comes to the Actions service.
const TOKEN_EXCHANGE: [&str; 3] = ["/access_tokens", "/registration-token", "/runner-registration"];

pub fn record_rest(world: &mut World, request: &Request, route: &str, account: Option<AccountId>) {
    if TOKEN_EXCHANGE.iter().any(|end| route.ends_with(end)) {
        record(world, request, route, account);
    }
}

pub fn record_service(world: &mut World, request: &Request) {
    let route = request.path.trim_start_matches(BASE);
    let admin = request.authorization().and_then(|(_, token)| world.tenant_tokens.get(token));
    // A queue's token belongs to the set in the path.
    let set = || route.trim_start_matches(QUEUES).split('/').find_map(|part| world.scale_sets.get(&part.parse().ok()?));
    let account = admin.map(|(grant, _)| grant.account).or_else(|| set()?.account);
    record(world, request, route, account);
}

fn record(world: &mut World, request: &Request, route: &str, account: Option<AccountId>) {
    let Some(account) = account.and_then(|id| world.accounts.get_mut(&id)) else { return };
    let is_id = |part: &str| part.parse::<u64>().is_ok_and(|id| id > 0) || part.parse::<Uuid>().is_ok();
    let path: Vec<&str> = route.split('/').map(|part| if is_id(part) { "{id}" } else { part }).collect();
    let route = format!("{} {}", request.method, path.join("/").trim_start_matches('/'));
    account.shapes.insert(RequestShape { route, parts: parts(request) });
}

fn parts(request: &Request) -> BTreeSet<String> {
    let query = |(name, value): (&String, &String)| match name.as_str() {
        "api-version" => format!("query {name}={value}"),
        _ => format!("query {name}"),
    };
    let mut parts: BTreeSet<String> = request.query.iter().map(query).collect();
    parts.extend(request.authorization().map(|(scheme, _)| format!("header authorization: {scheme}")));
    for name in ["content-type", "accept"] {
        parts.extend(request.header(name).map(|value| format!("header {name}: {value}")));
    }
    for name in ["content-length", "x-scalesetmaxcapacity"] {
        parts.extend(request.header(name).map(|_| format!("header {name}")));
    }
    if let Ok(body) = request.json() {
        add_keys(&body, "", &mut parts);
    }
    parts
}

fn add_keys(json: &Value, path: &str, parts: &mut BTreeSet<String>) {
    match json {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| add_keys(value, &format!("{path}.{key}"), parts))
        }
        Value::Array(items) => items.iter().for_each(|item| add_keys(item, &format!("{path}[]"), parts)),
        _ => drop(parts.insert(format!("body {}", path.trim_start_matches('.')))),
    }
}
