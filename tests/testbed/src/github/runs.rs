//! The jobs of a run, and re-running one of them.

use serde_json::json;
use uuid::Uuid;

use super::{
    bodies, runners,
    wire::{Handled, Reply, Request},
    world::{Job, Scope, World},
};
use crate::control::{self, Conclusion, Status};

fn of_run<'a>(world: &'a World, repository: &Scope, run: u64, every_attempt: bool) -> Vec<&'a Job> {
    let mut jobs: Vec<_> =
        world.jobs.values().filter(|job| job.view.run_id == run && job.repository == *repository).collect();
    let latest = jobs.iter().map(|job| job.view.run_attempt).max();
    jobs.retain(|job| every_attempt || Some(job.view.run_attempt) == latest);
    jobs
}

/// Only the fields that say how far the run is.
pub fn show(world: &World, repository: &Scope, run: &str) -> Handled {
    let jobs = of_run(world, repository, run.parse().unwrap_or_default(), false);
    let first = &jobs.first().ok_or_else(Reply::not_found)?.view;
    let ends: Option<Vec<Conclusion>> = jobs.iter().map(|job| job.view.conclusion).collect();
    let worst = ends.and_then(|ends| {
        [Conclusion::Cancelled, Conclusion::Failure, Conclusion::Success].into_iter().find(|end| ends.contains(end))
    });
    let status = if worst.is_some() { Status::Completed } else { Status::InProgress };
    Ok(Reply::json(
        200,
        json!({"id": first.run_id, "run_attempt": first.run_attempt, "status": status, "conclusion": worst}),
    ))
}

pub fn list(world: &World, request: &Request, repository: &Scope, run: &str) -> Handled {
    let every_attempt = request.query.get("filter").is_some_and(|filter| filter == "all");
    let jobs = of_run(world, repository, run.parse().unwrap_or_default(), every_attempt);
    jobs.first().ok_or_else(Reply::not_found)?;
    Ok(runners::page(request, "jobs", &jobs, |job| bodies::job(&request.web(), job)))
}

/// Starts a new attempt, in which the run's other jobs appear as copies with new ids.
pub fn rerun(world: &mut World, repository: &Scope, id: &str) -> Handled {
    let asked = id.parse().ok().and_then(|id| world.jobs.get(&id)).ok_or_else(Reply::not_found)?.view.clone();
    let latest: Vec<Job> = of_run(world, repository, asked.run_id, false).into_iter().cloned().collect();
    if latest.iter().any(|job| job.view.status != Status::Completed) {
        return Err(Reply::error(403, "The workflow run containing this job is already running"));
    }
    if latest.iter().all(|job| job.view.id != asked.id) {
        return Err(Reply::error(403, "Only jobs from the current attempt can be re-run"));
    }
    let (run_id, run_attempt) = (asked.run_id, asked.run_attempt + 1);
    for old in latest {
        let fresh = world.new_job(repository, &old.view.labels, &old.script).view;
        let (id, guid) = (fresh.id, Uuid::new_v4());
        if old.view.id == asked.id {
            world.enqueue(Job {
                view: control::Job { run_id, run_attempt, name: old.view.name, ..fresh },
                guid,
                ..old
            });
        } else {
            world.jobs.insert(id, Job { view: control::Job { id, run_attempt, ..old.view }, guid, ..old });
        }
    }
    Ok(Reply::json(201, json!({})))
}
