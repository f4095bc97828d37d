//! What a registered runner talks to: OAuth, the message broker, the run service and log upload.

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use uuid::Uuid;

use super::{
    job_tokens,
    wire::{Handled, Reply, Request, claims, jwt_shaped},
    world::{Job, ORGANIZATION, Runner, Time, Work, World},
};
use crate::control::{Conclusion, Fault, Status};

/// Older runners register and listen, and are then refused.
const OLDEST_VERSION: [u32; 3] = [2, 333, 0];

pub fn serve(world: &mut World, request: &Request) -> Reply {
    let segments: Vec<&str> = request.path.split('/').skip(1).collect();
    let handled = match (request.method.as_str(), &segments[..]) {
        ("POST", ["oauth", "token"]) => access_token(world, request),
        ("POST", ["broker", "session"]) => open_session(world, request),
        ("DELETE", ["broker", "session"]) => {
            caller(world, request).map(|runner| runner.session = None).map(|()| Reply::empty(200))
        }
        ("POST", ["broker", "acknowledge"]) => caller(world, request).map(|_| Reply::empty(200)),
        ("POST", ["run", action]) => run_service(world, request, action),
        ("POST", ["results", "twirp", _, method]) => results(request, method),
        ("PUT", ["logs", job, part]) => {
            let job = world.jobs.values_mut().rfind(|known| known.guid.to_string() == *job && *part == "job");
            job.into_iter().for_each(|job| job.view.log.push_str(&String::from_utf8_lossy(&request.body)));
            Ok(Reply::empty(201))
        }
        _ => Err(Reply::not_found()),
    };
    handled.unwrap_or_else(|refusal| refusal)
}

fn broker_error(status: u16, kind: &str, message: &str) -> Reply {
    Reply::json(
        status,
        json!({"source": "actions-broker-listener", "errorKind": kind, "statusCode": status, "errorMessage": message}),
    )
}

fn subject(token: &str) -> Option<Uuid> {
    claims(token)?["sub"].as_str()?.parse().ok()
}

fn bearer(request: &Request) -> Result<Uuid, Reply> {
    request
        .authorization()
        .and_then(|(_, token)| subject(token))
        .ok_or_else(|| Reply::error(401, "Requires authentication"))
}

fn with_client_id(world: &mut World, client_id: Uuid) -> Result<Option<&mut Runner>, Reply> {
    let account = world.runner_with(client_id).and_then(|runner| runner.account);
    if world.suffers(Fault::Outage, account) {
        return Err(Reply::empty(503));
    }
    let Some(runner) = world.runner_with(client_id) else { return Ok(None) };
    runner.last_heard = crate::now();
    Ok(Some(runner))
}

fn caller<'a>(world: &'a mut World, request: &Request) -> Result<&'a mut Runner, Reply> {
    with_client_id(world, bearer(request)?)?
        .ok_or_else(|| broker_error(404, "RunnerNotFound", "The runner was not found"))
}

fn access_token(world: &mut World, request: &Request) -> Handled {
    let form = String::from_utf8_lossy(&request.body);
    let client_id =
        form.split('&').find_map(|pair| subject(pair.strip_prefix("client_assertion=")?)).unwrap_or_default();
    match with_client_id(world, client_id)? {
        Some(_) => Ok(Reply::json(
            200,
            json!({"access_token": jwt_shaped(&client_id.to_string()), "token_type": "JWT", "expires_in": 3000}),
        )),
        None => Err(Reply::json(
            400,
            json!({"error": "invalid_client", "error_description": "Registration was not found."}),
        )),
    }
}

fn open_session(world: &mut World, request: &Request) -> Handled {
    let runner = caller(world, request)?;
    if runner.session.is_some() {
        return Err(Reply::error(409, "A session for this runner already exists."));
    }
    runner.online_since = Some(crate::now());
    Ok(Reply::json(200, json!({"sessionId": runner.session.insert(Uuid::new_v4())})))
}

/// Returns what tells a poll to look again, or `None` if the runner has been deleted.
pub fn wake_ups(world: &mut World, request: &Request) -> Option<watch::Receiver<()>> {
    Some(world.runner_with(bearer(request).ok()?)?.wake_up.subscribe())
}

/// One look for a message. A job goes only to a runner that is asking at this moment.
pub fn poll(world: &mut World, request: &Request) -> Result<Option<Reply>, Reply> {
    if world.ghosts.contains(&bearer(request)?) {
        return Ok(None);
    }
    let runner = caller(world, request)?;
    // A runner that was made just in time has no version until it connects.
    request.query.get("runnerVersion").inspect(|version| runner.version.clone_from(version));
    if runner.version.split('.').map(|part| part.parse().unwrap_or(0)).lt(OLDEST_VERSION) {
        let message = format!("Runner version v{} is deprecated and cannot receive messages.", runner.version);
        return Err(broker_error(403, "RunnerVersionTooOld", &message));
    }
    let (id, account) = (runner.id, runner.account);
    let free = runner.work == Work::None && request.query.get("status").is_some_and(|status| status == "Online");
    let held = world.suffers(Fault::HeldDispatch, account);
    let job = free.then(|| world.take_job_for(id)).flatten().and_then(|job| world.jobs.get(&job));
    let runner = world.runners.get_mut(&id).ok_or_else(Reply::not_found)?;
    if let Some(job) = job {
        runner.work = Work::Assigned { job: job.view.id, at: crate::now() };
        runner.inbox.push_back(message(
            "RunnerJobRequest",
            &json!({"runner_request_id": job.guid, "run_service_url": format!("{}/run/", request.web())}),
        ));
    }
    Ok(runner.inbox.pop_front_if(|_| !held).map(|message| Reply::json(200, message)))
}

pub fn message(kind: &str, body: &Value) -> Value {
    json!({"messageId": fastrand::u32(1..), "messageType": kind, "body": body.to_string()})
}

fn run_service(world: &mut World, request: &Request, action: &str) -> Handled {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct About {
        #[serde(alias = "jobMessageId")]
        job_id: Uuid,
        conclusion: Option<String>,
        first_step_at: Option<Time>,
    }
    let (about, url): (About, _) = (request.json()?, request.web());
    let id = world.jobs.values().rfind(|job| job.guid == about.job_id).ok_or_else(Reply::not_found)?.view.id;
    let runner = caller(world, request)?;
    match (action, runner.work) {
        ("acquirejob", Work::Assigned { job, .. }) if job == id => {
            runner.work = Work::Running { job };
            let (name, client_id) = (runner.name.clone(), runner.client_id);
            let job = world.jobs.get_mut(&id).ok_or_else(Reply::not_found)?;
            let mut claims = job_tokens::claims(&url, &job.repository, &job.origin);
            claims["sub"] = json!(client_id);
            let token = job.token.insert(job_tokens::sign(&claims)).clone();
            (job.view.status, job.view.runner, job.view.started_at) =
                (Status::InProgress, Some(name), Some(crate::now()));
            let message = job_message(job, &url, &token);
            world.announce(id);
            Ok(Reply::json(200, message))
        }
        ("acquirejob", _) => Err(Reply::error(409, "The job is not assigned to this runner")),
        ("renewjob", Work::Running { job }) if job == id => {
            Ok(Reply::json(200, json!({"lockedUntil": crate::now() + TimeDelta::minutes(10)})))
        }
        ("completejob", Work::Running { job }) if job == id => {
            let conclusion = match about.conclusion.unwrap_or_default().to_lowercase().as_str() {
                "succeeded" | "succeededwithissues" => Conclusion::Success,
                "canceled" => Conclusion::Cancelled,
                _ => Conclusion::Failure,
            };
            world.jobs.get_mut(&id).ok_or_else(Reply::not_found)?.view.first_step_at = about.first_step_at;
            world.conclude(id, conclusion);
            Ok(Reply::empty(200))
        }
        _ => Err(Reply::not_found()),
    }
}

fn job_message(job: &Job, url: &str, token: &str) -> Value {
    let (repository, run_id) = (&job.repository.0, job.view.run_id.to_string());
    let github = [
        ("repository", repository.as_str()),
        ("repository_owner", ORGANIZATION),
        ("run_id", &run_id),
        ("run_number", "1"),
        ("run_attempt", &job.view.run_attempt.to_string()),
        ("workflow", &job.origin.workflow),
        ("ref", &job.origin.git_ref),
        ("ref_name", job.origin.git_ref.splitn(3, '/').last().unwrap_or_default()),
        ("head_ref", &job.origin.head_ref),
        ("sha", &"a".repeat(40)),
        ("actor", "octocat"),
        ("event_name", "push"),
        ("server_url", url),
        ("api_url", &format!("{url}/api/v3")),
    ]
    .map(|(key, value)| json!({"k": key, "v": value}));
    let mut message = json!({
        "messageType": "RunnerJobRequest", "jobId": job.guid, "jobName": "__default", "jobDisplayName": job.view.name,
        "plan": {"planId": job.guid}, "timeline": {"id": job.guid},
        "contextData": {"github": {"t": 2, "d": github}},
        "variables": {"system.github.job": {"value": "build"}, "system.github.results_endpoint": {"value": format!("{url}/results/")}},
        "resources": {"endpoints": [{
            "name": "SystemVssConnection", "url": format!("{url}/run/"), "data": {"ResultsServiceUrl": format!("{url}/")},
            "authorization": {"scheme": "OAuth", "parameters": {"AccessToken": token}},
        }]},
    });
    job.workflow.to_message().into_iter().for_each(|(field, value)| message[field] = value);
    message
}

fn results(request: &Request, method: &str) -> Handled {
    let part = match method {
        "GetJobLogsSignedBlobURL" => "job",
        "GetStepLogsSignedBlobURL" => "step",
        _ => return Ok(Reply::json(200, json!({"ok": true}))),
    };
    let body: Value = request.json()?;
    let url =
        format!("{}/logs/{}/{part}", request.web(), body["workflow_job_run_backend_id"].as_str().unwrap_or_default());
    Ok(Reply::json(200, json!({"logs_url": url, "blob_storage_type": "BLOB_STORAGE_TYPE_AZURE"})))
}
