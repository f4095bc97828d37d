//! The Actions service: the routes by which scale sets are managed and listened to.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    bodies, registration,
    scale_set::{ScaleSet, Session},
    wire::{Handled, Reply, Request, jwt_shaped},
    world::World,
};
use crate::control::{AccountId, Fault};

pub const BASE: &str = "/broker/_apis/";
pub const QUEUES: &str = "/queues/";
const SESSION_TIMEOUT: TimeDelta = TimeDelta::seconds(60);

fn ok(body: Value) -> Handled {
    Ok(Reply::json(200, body).with_byte_order_mark())
}

fn list(items: impl Iterator<Item = Value>) -> Handled {
    let items: Vec<Value> = items.collect();
    ok(json!({"count": items.len(), "value": items}))
}

fn exception(status: u16, kind: &str) -> Reply {
    let body = json!({"typeName": format!("GitHub.Actions.Runtime.WebApi.{kind}Exception, GitHub.Actions.Runtime.WebApi"), "message": kind});
    Reply::json(status, body).with_byte_order_mark()
}

fn available(world: &World, account: Option<AccountId>) -> Result<(), Reply> {
    if world.suffers(Fault::Outage, account) || world.suffers(Fault::ApiOutage, account) {
        Err(Reply::empty(503))
    } else {
        Ok(())
    }
}

/// The web server in front of the service refuses a write that does not say what it carries, even an empty one.
fn check_content(request: &Request) -> Result<(), Reply> {
    let is_json = request.header("content-type").is_some_and(|kind| kind.split(';').next() == Some("application/json"));
    match request.method.as_str() {
        "POST" | "PATCH" | "PUT" if request.header("content-length").is_none() => Err(Reply::empty(411)),
        "POST" | "PATCH" | "PUT" if !is_json => Err(Reply::empty(415)),
        _ => Ok(()),
    }
}

pub fn serve(world: &mut World, request: &Request) -> Handled {
    check_content(request)?;
    if let Some((set, message)) = request.path.strip_prefix(QUEUES).and_then(|rest| rest.split_once('/')) {
        let set = listener(world, request, set)?;
        let taken = set.unacknowledged.take_if(|(id, _)| request.method == "DELETE" && id.to_string() == message);
        return taken.map(|_| Reply::empty(204)).ok_or_else(Reply::not_found);
    }
    if request.query.get("api-version").is_none_or(|version| version != "6.0-preview") {
        return Err(exception(400, "VssInvalidPreviewVersion"));
    }
    let segments: Vec<&str> = request.path.trim_start_matches(BASE).split('/').collect();
    if let ["runtime", "runnerscalesets", set, "acquirejobs"] = segments[..] {
        let (id, wanted) = (listener(world, request, set)?.id, request.json::<Vec<u64>>()?);
        let set = world.scale_sets.get_mut(&id).filter(|set| set.offers_first).ok_or_else(Reply::not_found)?;
        let won: Vec<_> =
            wanted.iter().filter(|job| set.offered.remove(job)).filter_map(|job| world.jobs.get(job)).collect();
        won.iter().for_each(|job| set.assign(job));
        return list(won.iter().map(|job| job.view.id.into()));
    }

    let token = request.authorization().and_then(|(_, token)| world.tenant_tokens.get(token));
    let (grant, scope) =
        token.filter(|(grant, _)| grant.expires_at > crate::now()).cloned().ok_or(Reply::empty(401))?;
    available(world, Some(grant.account))?;
    let asked = |name: &str| request.query.get(name).cloned().unwrap_or_default();
    match (request.method.as_str(), &segments[..]) {
        ("GET", ["runtime", "runnergroups", ""]) => {
            let named = (1..).zip(scope.groups()).filter(|(_, name)| name.eq_ignore_ascii_case(&asked("groupName")));
            list(named.map(|(id, name)| json!({"id": id, "name": name, "size": 0, "isDefaultGroup": id == 1})))
        }
        ("GET", ["runtime", "runnerscalesets"]) => {
            let is_it = |set: &&ScaleSet| {
                set.scope == scope && set.name == asked("name") && set.group.to_string() == asked("runnerGroupId")
            };
            list(world.scale_sets.values().filter(is_it).map(ScaleSet::body))
        }
        ("POST", ["runtime", "runnerscalesets"]) => {
            let mut set = ScaleSet::new(world.new_id(), scope.clone(), Some(grant.account));
            (set.name, set.group) = name_and_group(world, request, &set)?;
            set.set_labels(labels(request)?, world.suffers(Fault::OldEnterpriseServer, Some(grant.account)));
            ok(world.scale_sets.entry(set.id).or_insert(set).body())
        }
        (_, ["runtime", "runnerscalesets", id, rest @ ..]) => {
            let set = id.parse().ok().and_then(|id| world.scale_sets.get(&id)).filter(|set| set.scope == scope);
            of_set(set.ok_or_else(|| exception(404, "RunnerScaleSetNotFound"))?.id, world, request, rest, grant.account)
        }
        ("GET", ["distributedtask", "pools", "0", "agents"]) => {
            let named =
                world.runners.values().filter(|runner| runner.scope == scope && runner.name == asked("agentName"));
            list(named.map(|runner| json!({"id": runner.id, "name": runner.name, "runnerScaleSetId": runner.scale_set.unwrap_or(0)})))
        }
        ("DELETE", ["distributedtask", "pools", "0", "agents", id]) => {
            let found = id.parse().ok().and_then(|id| world.runners.get(&id)).filter(|runner| runner.scope == scope);
            match found.map(|runner| (runner.id, runner.is_busy())) {
                Some((_, true)) => return Err(exception(400, "JobStillRunning")),
                found => found.and_then(|(id, _)| world.runners.remove(&id)),
            };
            Ok(Reply::empty(204))
        }
        _ => Err(Reply::not_found()),
    }
}

/// Those that the request gives `set`, if no other set has them.
fn name_and_group(world: &World, request: &Request, set: &ScaleSet) -> Result<(String, usize), Reply> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Settings {
        name: Option<String>,
        runner_group_id: Option<usize>,
    }
    let asked: Settings = request.json()?;
    let (name, group) = (asked.name.unwrap_or_else(|| set.name.clone()), asked.runner_group_id.unwrap_or(set.group));
    let mut others = world.scale_sets.values().filter(|other| other.id != set.id && other.scope == set.scope);
    if others.any(|other| other.group == group && other.name == name) {
        return Err(exception(400, "RunnerScaleSetExists"));
    }
    if name.is_empty() { Err(exception(400, "ArgumentNull")) } else { Ok((name, group)) }
}

fn labels(request: &Request) -> Result<Vec<String>, Reply> {
    #[derive(Deserialize)]
    struct Labelled {
        labels: Vec<registration::Label>,
    }
    Ok(request.json::<Labelled>()?.labels.into_iter().map(|label| label.name).collect())
}

fn of_set(id: u64, world: &mut World, request: &Request, rest: &[&str], account: AccountId) -> Handled {
    let (grant, phantoms) = (world.grant(account), phantoms(world, Some(account)));
    let is_old = world.suffers(Fault::OldEnterpriseServer, Some(account));
    let set = world.scale_sets.get_mut(&id).ok_or_else(Reply::not_found)?;
    set.session.take_if(|session| session.times_out_at <= crate::now());
    let is_open = |set: &ScaleSet, id: &str| set.session.as_ref().is_some_and(|session| session.id.to_string() == id);
    let renew = |set: &mut ScaleSet| {
        let (body, statistics) = (set.body(), set.statistics(phantoms));
        let session = set.session.get_or_insert_with(|| Session::until(crate::now() + SESSION_TIMEOUT));
        (session.token, session.token_expires_at) = (jwt_shaped("queue"), grant.expires_at);
        ok(json!({
            "sessionId": session.id, "runnerScaleSet": body, "statistics": statistics,
            "messageQueueUrl": format!("{}{QUEUES}{id}?region=1", request.web()), "messageQueueAccessToken": session.token,
        }))
    };
    match (request.method.as_str(), rest) {
        ("GET", []) => ok(set.body()),
        // Any labels in it are ignored.
        ("PATCH", []) => {
            let wanted = name_and_group(world, request, world.scale_sets.get(&id).ok_or_else(Reply::not_found)?)?;
            let set = world.scale_sets.get_mut(&id).ok_or_else(Reply::not_found)?;
            (set.name, set.group) = wanted;
            ok(set.body())
        }
        ("PUT", []) => {
            set.set_labels(labels(request)?, is_old);
            ok(set.body())
        }
        ("DELETE", []) => {
            world.remove_scale_set(id);
            Ok(Reply::empty(204))
        }
        ("POST", ["sessions"]) if set.session.is_some() => Err(exception(409, "RunnerScaleSetSessionConflict")),
        ("POST", ["sessions"]) => {
            set.offered.clear();
            renew(set)
        }
        ("PATCH", ["sessions", session]) if is_open(set, session) => renew(set),
        ("DELETE", ["sessions", session]) if is_open(set, session) => {
            set.session = None;
            Ok(Reply::empty(204))
        }
        ("POST", ["generatejitconfig"]) => {
            let (name, scope, group) = (request.json::<Value>()?["name"].take(), set.scope.clone(), set.group);
            let key = world.runner_key.clone();
            let runner = registration::add(world, &scope, name.as_str().unwrap_or_default(), group, Vec::new());
            let runner = runner.map_err(|_| exception(409, "AgentExists"))?;
            (runner.ephemeral, runner.account, runner.scale_set) = (true, Some(account), Some(id));
            let config = bodies::jit_config(&request.web(), runner, &key)["encoded_jit_config"].take();
            ok(
                json!({"runner": {"id": runner.id, "name": runner.name, "runnerScaleSetId": id}, "encodedJITConfig": config}),
            )
        }
        _ => Err(Reply::not_found()),
    }
}

fn phantoms(world: &World, account: Option<AccountId>) -> usize {
    if world.suffers(Fault::WrongStatistics, account) { 2 } else { 0 }
}

/// The set, if the caller has the token of its session.
fn listener<'a>(world: &'a mut World, request: &Request, set: &str) -> Result<&'a mut ScaleSet, Reply> {
    let gone = || exception(404, "RunnerScaleSetNotFound");
    let id = set.parse().map_err(|_| gone())?;
    available(world, world.scale_sets.get(&id).ok_or_else(gone)?.account)?;
    let set = world.scale_sets.get_mut(&id).ok_or_else(gone)?;
    let given = request.authorization().map(|(_, token)| token);
    let session = set
        .session
        .as_mut()
        .filter(|session| Some(session.token.as_str()) == given && session.token_expires_at > crate::now());
    session.ok_or(Reply::empty(401))?.times_out_at = crate::now() + SESSION_TIMEOUT;
    if request.path.starts_with(QUEUES) && !request.query.contains_key("region") {
        Err(Reply::not_found())
    } else {
        Ok(set)
    }
}

/// One look for a message. A set is given jobs only while somebody listens for it.
pub fn poll(world: &mut World, request: &Request) -> Result<Option<Reply>, Reply> {
    let capacity =
        request.header("x-scalesetmaxcapacity").and_then(|text| text.parse().ok()).ok_or(Reply::empty(400))?;
    let &mut ScaleSet { id, account, .. } = listener(world, request, request.path.trim_start_matches(QUEUES))?;
    let (phantoms, is_old) = (phantoms(world, account), world.suffers(Fault::OldEnterpriseServer, account));
    let set = world.scale_sets.get_mut(&id).ok_or_else(Reply::not_found)?;
    (set.capacity, set.offers_first) = (capacity, is_old);
    set.offered.retain(|_| is_old);
    world.queue.iter().filter_map(|job| world.jobs.get(job)).for_each(|job| set.consider(job));
    let Some((message, body)) = set.next_message() else { return Ok(None) };
    ok(json!({"messageId": message, "messageType": "RunnerScaleSetJobMessages", "body": body, "statistics": set.statistics(phantoms)})).map(Some)
}
