//! The Agent API, for agents that acquire one job with a job acquisition token.

use std::io::Read;

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    BASE, artifacts, error,
    step::Step,
    world::{Build, Caller, Holder, Job, JobState, World},
};
use crate::github::wire::{Handled, Reply, Request};

const LARGEST_CHUNK: usize = 100 << 10;

pub fn serve(world: &mut World, request: &Request, route: &[&str], caller: &Caller) -> Handled {
    let now = crate::now();
    match (&caller.holder, request.method.as_str(), route) {
        (Holder::Acquisition { job, expires_at }, "POST", ["register"]) => {
            if *expires_at <= now || !matches!(world.jobs[job].state, JobState::Reserved { .. }) {
                return Err(error(401, "The job acquisition token has lapsed"));
            }
            #[derive(Deserialize)]
            struct Agent {
                name: String,
            }
            let Agent { name } = request.json()?;
            let token = world.issue("bkaa", caller.account, Holder::Agent { name: name.clone(), job: *job });
            let agent = json!({
                "id": uuid::Uuid::new_v4(), "name": name, "access_token": token,
                "ping_interval": 10, "heartbeat_interval": 60, "job_status_interval": 5,
            });
            Ok(Reply::json(200, agent))
        }
        (Holder::Agent { .. }, "POST", ["connect" | "disconnect"]) | (Holder::Agent { .. }, "GET", ["ping"]) => done(),
        (Holder::Agent { name, job }, "POST", ["heartbeat"]) => {
            if let Some(job) = world.jobs.get_mut(job).filter(|job| job.agent.as_ref() == Some(name)) {
                job.last_heard = now;
            }
            Ok(Reply::json(200, json!({"sent_at": request.json::<Value>()?["sent_at"], "received_at": now})))
        }
        (Holder::Agent { name, job: id }, "PUT", ["jobs", uuid, "acquire"]) => {
            let job = world
                .job(uuid)
                .filter(|job| job.id == *id)
                .ok_or_else(|| error(403, "The token is for another job"))?;
            if !matches!(job.state, JobState::Scheduled | JobState::Reserved { .. }) {
                job.record.refused_agents.extend(job.agent.is_some().then(|| name.clone()));
                return Err(error(422, "The job cannot be acquired"));
            }
            (job.state, job.agent, job.last_heard) = (JobState::Accepted, Some(name.clone()), now);
            let (token, job) = (world.issue("bkaj", caller.account, Holder::Job(*id)), &world.jobs[id]);
            let env = world.variables(job);
            let job = json!({
                "id": job.uuid, "state": job.state_name(), "env": env, "token": token,
                "chunks_max_size_bytes": LARGEST_CHUNK, "chunks_interval_seconds": 1,
            });
            Ok(Reply::json(200, job))
        }
        (Holder::Job(id), _, [kind, target, rest @ ..]) => {
            let job = &world.jobs[id];
            let is_own =
                *kind == "jobs" && *target == job.uuid || *kind == "builds" && *target == job.build.to_string();
            if is_own { serve_job(world, request, rest, *id) } else { Err(error(403, "The token is for another job")) }
        }
        _ => Err(error(401, "The token does not allow this")),
    }
}

fn done() -> Handled {
    Ok(Reply::json(200, json!({})))
}

fn serve_job(world: &mut World, request: &Request, route: &[&str], id: u64) -> Handled {
    let job = world.jobs.get_mut(&id).ok_or_else(|| error(404, "No job found"))?;
    let build = &mut world.builds[job.build];
    match (request.method.as_str(), route) {
        ("GET", []) => Ok(Reply::json(200, json!({"state": job.state_name()}))),
        _ if !job.is_with_an_agent() => Err(error(422, "The job has finished")),
        ("PUT", ["start"]) => {
            job.started_at.get_or_insert(crate::now());
            if job.state == JobState::Accepted {
                job.state = JobState::Running;
            }
            done()
        }
        ("POST", ["chunks"]) => add_chunk(job, request),
        ("POST", ["header_times"]) => done(),
        ("PUT", ["finish"]) => {
            #[derive(Deserialize)]
            struct Finish {
                exit_status: String,
                signal_reason: Option<String>,
            }
            let Finish { exit_status, signal_reason } = request.json()?;
            job.finish(exit_status.parse().map_err(|_| error(422, "The exit status is invalid"))?, signal_reason);
            done()
        }
        ("POST", ["data", action]) => meta_data(build, request, action),
        (_, ["artifacts", rest @ ..]) => artifacts::serve(build, job.build, request, rest),
        ("POST", ["pipelines"]) => upload(world, request, id),
        ("GET", ["pipelines", uuid]) if build.uploads.contains(*uuid) => {
            Ok(Reply::json(200, json!({"state": "applied"})))
        }
        _ => Err(error(404, "Not Found")),
    }
}

fn add_chunk(job: &mut Job, request: &Request) -> Handled {
    let number = |name| request.query.get(name).and_then(|text| text.parse::<u64>().ok());
    let mut text = Vec::new();
    let size = GzDecoder::new(&request.body[..]).take(LARGEST_CHUNK as u64 + 1).read_to_end(&mut text).ok();
    let sequence = number("sequence")
        .filter(|_| size.is_some_and(|size| size <= LARGEST_CHUNK && number("size") == Some(size as u64)));
    job.chunks.insert(sequence.ok_or_else(|| error(400, "The chunk is invalid"))?, text);
    done()
}

fn meta_data(build: &mut Build, request: &Request, action: &str) -> Handled {
    #[derive(Deserialize)]
    struct Item {
        key: String,
        value: Option<String>,
    }
    let Item { key, value } = request.json()?;
    match (action, build.meta_data.get(&key), value) {
        ("exists", found, _) => Ok(Reply::json(200, json!({"exists": found.is_some()}))),
        ("get", Some(value), _) => Ok(Reply::json(200, json!({"key": key, "value": value}))),
        ("set", _, Some(value)) => {
            build.meta_data.insert(key, value);
            done()
        }
        _ => Err(error(404, "No key found")),
    }
}

/// A step that names no queue gets the uploading job's, as if the pipeline's settings named that.
fn upload(world: &mut World, request: &Request, id: u64) -> Handled {
    #[derive(Deserialize)]
    struct Upload {
        uuid: String,
        pipeline: Pipeline,
    }
    #[derive(Deserialize)]
    struct Pipeline {
        steps: Vec<Value>,
    }
    let Upload { uuid, pipeline } = request.json()?;
    let command =
        |step: Value| (step != "wait" && step.get("wait").is_none()).then(|| serde_json::from_value::<Step>(step));
    let steps: Result<Vec<Option<Step>>, _> =
        pipeline.steps.into_iter().map(|step| command(step).transpose()).collect();
    let steps = steps.map_err(|why| error(422, &format!("The simulator does not know this step: {why}")))?;
    let Job { build, queue, uuid: job, .. } = &world.jobs[&id];
    let (build, queue, location) =
        (*build, queue.clone(), format!("{}{BASE}jobs/{job}/pipelines/{uuid}", request.origin));
    if world.builds[build].uploads.insert(uuid) {
        let (mut earlier, mut after) = (vec![id], Vec::new());
        for step in steps {
            match step {
                Some(step) => earlier.push(world.add_job(build, &queue, step, after.clone())),
                None => after.clone_from(&earlier),
            }
        }
    }
    Ok(Reply::json(202, json!({})).with("location", location).with("retry-after", 1))
}
