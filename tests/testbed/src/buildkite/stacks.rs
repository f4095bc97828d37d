//! The Stacks API, with its documented limits.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    error, lifetime,
    world::{Caller, Holder, Job, JobState, World, has_queue},
};
use crate::{
    control::Fault,
    github::wire::{Handled, Reply, Request},
};

const MOST_STACKS: usize = 30;
const MOST_IN_A_CALL: usize = 1000;

#[derive(Deserialize)]
struct Jobs {
    job_uuids: Vec<String>,
    #[serde(alias = "reservation_expiry_seconds")]
    token_lifetime_seconds: Option<i64>,
}

type Handler = fn(&mut World, &Call) -> Handled;

struct Call<'a> {
    request: &'a Request,
    caller: &'a Caller,
    key: &'a str,
    /// The job in the path, if there is one.
    job: &'a str,
}

pub fn serve(world: &mut World, request: &Request, route: &[&str], caller: &Caller) -> Handled {
    if !matches!(caller.holder, Holder::Cluster) {
        return Err(error(401, "A cluster token is required"));
    }
    let (key, rest) = match route {
        ["register"] if request.method == "POST" => return register(world, request, caller),
        [key, rest @ ..] if world.stacks.contains_key(*key) => (*key, rest),
        _ => return Err(error(404, "No stack found")),
    };
    let (scope, limit, handler, job): (_, u32, Handler, _) = match (request.method.as_str(), rest) {
        ("POST", ["deregister"]) => ("deregister", 10, deregister, ""),
        ("GET", ["scheduled-jobs"]) => ("list-scheduled-jobs", 10, list, ""),
        ("PUT", ["scheduled-jobs", "batch-reserve"]) => ("batch-reserve", 10, reserve, ""),
        ("POST", ["jobs", "get-states"]) => ("batch-load-job-states", 20, states, ""),
        ("POST", ["job-acquisition-tokens"]) => ("job-acquisition-tokens", 100, issue_tokens, ""),
        ("POST", ["notifications"]) => ("stack-notification", 200, notify, ""),
        ("GET", ["jobs", job]) => ("show-job", 1000, show, *job),
        ("POST", ["jobs", job, "finish"]) => ("finish-job", 100, finish, *job),
        _ => return Err(error(404, "Not Found")),
    };
    let exhausted_for = world.fault_ends_in(Fault::RateLimit, Some(caller.account));
    let (second, usage) = (crate::now().timestamp(), world.usage.entry((key.into(), scope)).or_default());
    *usage = (second, if usage.0 == second { usage.1 + 1 } else { 1 });
    let remaining = limit.checked_sub(usage.1).filter(|_| exhausted_for.is_none());
    let reply = match remaining {
        Some(_) => handler(world, &Call { request, caller, key, job }).unwrap_or_else(|refusal| refusal),
        None => error(429, "You have exceeded your API rate limit"),
    };
    let reset = exhausted_for.map_or(1, |left| left.num_seconds().clamp(1, 60));
    let reply = reply.with("ratelimit-scope", scope).with("ratelimit-limit", limit).with("ratelimit-reset", reset);
    Ok(reply.with("ratelimit-remaining", remaining.unwrap_or_default()))
}

fn register(world: &mut World, request: &Request, caller: &Caller) -> Handled {
    #[derive(Deserialize)]
    struct Stack {
        key: String,
        r#type: String,
        queue_key: String,
        metadata: Map<String, Value>,
    }
    let Stack { key, r#type, queue_key, metadata } = request.json()?;
    let is_key = (1..=80).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_key || !["custom", "kubernetes", "elastic"].contains(&r#type.as_str()) {
        return Err(error(422, "The key or the type is invalid"));
    } else if !has_queue(&queue_key) {
        return Err(error(404, "No cluster queue found"));
    }
    // Scenarios share the simulator, so the quota is for each account.
    let of_account = world.stacks.iter().filter(|(other, account)| **other != key && **account == caller.account);
    if of_account.count() >= MOST_STACKS {
        return Err(error(403, "The organization has reached its limit of stacks"));
    }
    let status = if world.stacks.insert(key.clone(), caller.account).is_some() { 200 } else { 201 };
    Ok(Reply::json(status, json!({"key": key, "type": r#type, "cluster_queue_key": queue_key, "metadata": metadata})))
}

fn deregister(world: &mut World, call: &Call) -> Handled {
    world.stacks.remove(call.key);
    Ok(Reply::empty(204))
}

/// A paused queue still lists its jobs, and a stack must leave them alone.
fn list(world: &mut World, Call { request, .. }: &Call) -> Handled {
    let queue = request.query.get("queue_key").filter(|queue| has_queue(queue));
    let queue = queue.ok_or_else(|| error(404, "No cluster queue found"))?;
    let number =
        |name| request.query.get(name).map(|text| text.parse::<u64>().map_err(|_| error(422, "Invalid number")));
    let (limit, after) = (number("limit").unwrap_or(Ok(100))?, number("after").unwrap_or(Ok(0))?);
    let mut scheduled = world
        .jobs
        .range(after + 1..)
        .map(|(_, job)| job)
        .filter(|job| job.queue == *queue && job.state == JobState::Scheduled);
    let page: Vec<&Job> = scheduled.by_ref().take(MOST_IN_A_CALL.min(limit as usize)).collect();
    let listed = |job: &&Job| {
        json!({
            "id": job.uuid, "priority": job.step.priority, "agent_query_rules": job.rules, "scheduled_at": job.scheduled_at,
            "pipeline": {"slug": "app"}, "build": {"number": job.build + 1, "branch": "main"}, "step": {"key": job.step.key},
        })
    };
    let page_info =
        json!({"has_next_page": scheduled.next().is_some(), "end_cursor": page.last().map(|job| job.id.to_string())});
    let cluster_queue = json!({"id": queue, "dispatch_paused": world.paused.contains(queue)});
    let jobs: Vec<Value> = page.iter().map(listed).collect();
    Ok(Reply::json(200, json!({"jobs": jobs, "page_info": page_info, "cluster_queue": cluster_queue})))
}

impl Call<'_> {
    fn jobs(&self) -> Result<Jobs, Reply> {
        let jobs = Some(self.request.json::<Jobs>()?).filter(|it| (1..=MOST_IN_A_CALL).contains(&it.job_uuids.len()));
        jobs.ok_or_else(|| error(422, "job_uuids must have between 1 and 1000 items"))
    }
}

fn reserve(world: &mut World, call: &Call) -> Handled {
    let Jobs { job_uuids, token_lifetime_seconds } = call.jobs()?;
    let reservation =
        JobState::Reserved { stack: call.key.into(), until: crate::now() + lifetime(token_lifetime_seconds)? };
    let (reserved, not_reserved): (Vec<_>, Vec<_>) = job_uuids.into_iter().partition(|uuid| {
        let job = world.job(uuid).filter(|job| job.state == JobState::Scheduled || job.is_reserved_by(call.key));
        job.map(|job| job.state = reservation.clone()).is_some()
    });
    Ok(Reply::json(200, json!({"reserved": reserved, "not_reserved": not_reserved})))
}

fn states(world: &mut World, call: &Call) -> Handled {
    let state = |uuid: String| world.job(&uuid).map(|job| (uuid, job.state_name().into()));
    Ok(Reply::json(200, json!({"states": call.jobs()?.job_uuids.into_iter().filter_map(state).collect::<Map<_, _>>()})))
}

fn issue_tokens(world: &mut World, call: &Call) -> Handled {
    let Jobs { job_uuids, token_lifetime_seconds } = call.jobs()?;
    let (expires_at, mut issued, mut not_issued) =
        (crate::now() + lifetime(token_lifetime_seconds)?, Vec::new(), Vec::new());
    for uuid in job_uuids {
        match world.job(&uuid).filter(|job| job.is_reserved_by(call.key)).map(|job| job.id) {
            Some(job) => {
                let token = world.issue("bkjat", call.caller.account, Holder::Acquisition { job, expires_at });
                issued.push(json!({"job_uuid": uuid, "job_acquisition_token": token, "expires_at": expires_at}));
            }
            None => not_issued.push(uuid),
        }
    }
    Ok(Reply::json(200, json!({"job_acquisition_tokens": issued, "not_issued": not_issued})))
}

fn show(world: &mut World, call: &Call) -> Handled {
    let job = world.jobs.values().find(|job| job.uuid == call.job).ok_or_else(|| error(404, "No job found"))?;
    Ok(Reply::json(200, json!({"id": job.uuid, "env": world.variables(job), "command": job.step.command})))
}

fn finish(world: &mut World, call: &Call) -> Handled {
    #[derive(Deserialize)]
    struct Finish {
        exit_status: i32,
        detail: String,
    }
    let Finish { exit_status, detail } = call.request.json()?;
    let job = world.job(call.job).ok_or_else(|| error(404, "No job found"))?;
    if matches!(job.state, JobState::Over(_)) || detail.len() > 4096 {
        return Err(error(422, "The job has finished, or the detail is too long"));
    }
    job.record.notifications.push(detail);
    job.finish(exit_status, Some("stack_error".into()));
    Ok(Reply::json(200, json!({})))
}

fn notify(world: &mut World, call: &Call) -> Handled {
    #[derive(Deserialize)]
    struct Notifications {
        notifications: Vec<Notification>,
    }
    #[derive(Deserialize)]
    struct Notification {
        job_uuid: String,
        detail: String,
    }
    let mut errors = Vec::new();
    for (index, Notification { job_uuid, detail }) in
        call.request.json::<Notifications>()?.notifications.into_iter().enumerate()
    {
        match world.job(&job_uuid).filter(|job| job.record.notifications.len() < 100 && detail.chars().count() <= 256) {
            Some(job) => job.record.notifications.push(detail),
            None => errors.push(json!({"error": "The notification is invalid", "indexes": [index]})),
        }
    }
    Ok(Reply::json(200, json!({"errors": errors})))
}
