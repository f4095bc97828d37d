//! Runs, their jobs, the repositories that have them, and re-running a job.

use std::collections::{BTreeMap, HashSet};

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

/// The latest attempt of a run.
pub struct Run<'a> {
    pub first: &'a Job,
    jobs: Vec<&'a Job>,
}

impl<'a> Run<'a> {
    fn of(mut jobs: Vec<&'a Job>) -> Option<Self> {
        let latest = jobs.iter().map(|job| job.view.run_attempt).max()?;
        jobs.retain(|job| job.view.run_attempt == latest);
        Some(Self { first: jobs.first()?, jobs })
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        let ends: Vec<Conclusion> = self.jobs.iter().map(|job| job.view.conclusion).collect::<Option<_>>()?;
        [Conclusion::Cancelled, Conclusion::Failure, Conclusion::Success].into_iter().find(|end| ends.contains(end))
    }

    pub fn status(&self) -> Status {
        match self.conclusion() {
            Some(_) => Status::Completed,
            None if self.jobs.iter().any(|job| job.view.started_at.is_some()) => Status::InProgress,
            None => Status::Queued,
        }
    }
}

/// Those that have had jobs. A job stands for a push, so the one with the latest job comes first.
pub fn repositories(world: &World, request: &Request) -> Reply {
    // The organization has this repository before its first job.
    let first = Scope("acme/app".into());
    let (mut seen, all) = (HashSet::new(), world.jobs.values().rev().map(|job| &job.repository).chain([&first]));
    let mut repositories: Vec<&Scope> = all.filter(|repository| seen.insert(&repository.0)).collect();
    if request.query.get("sort").is_none_or(|order| order != "pushed") {
        repositories.sort_by_key(|repository| &repository.0);
    }
    runners::bare_page(request, &repositories, |repository| bodies::repository(&request.web(), repository))
}

/// The newest comes first.
pub fn of_repository(world: &World, request: &Request, repository: &Scope) -> Reply {
    let mut by_run: BTreeMap<u64, Vec<&Job>> = BTreeMap::new();
    for job in world.jobs.values().filter(|job| job.repository == *repository) {
        by_run.entry(job.view.run_id).or_default().push(job);
    }
    let is_wanted = |run: &Run| request.query.get("status").is_none_or(|status| json!(run.status()) == **status);
    let runs: Vec<Run> = by_run.into_values().rev().filter_map(Run::of).filter(is_wanted).collect();
    runners::page(request, "workflow_runs", &runs, |run| bodies::run(&request.web(), run))
}

pub fn show(world: &World, request: &Request, repository: &Scope, run: &str) -> Handled {
    let run = Run::of(of_run(world, repository, run.parse().unwrap_or_default(), false));
    Ok(Reply::json(200, bodies::run(&request.web(), &run.ok_or_else(Reply::not_found)?)))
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
        let fresh = world.new_job(repository, &old.view.labels, &old.workflow).view;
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

/// Ends the run's jobs without waiting for their runners.
pub fn force_cancel(world: &mut World, repository: &Scope, run: &str) -> Handled {
    let run =
        Run::of(of_run(world, repository, run.parse().unwrap_or_default(), false)).ok_or_else(Reply::not_found)?;
    if run.status() == Status::Completed {
        return Err(Reply::error(409, "Cannot cancel a workflow run that is completed."));
    }
    for id in run.jobs.iter().map(|job| job.view.id).collect::<Vec<_>>() {
        world.conclude(id, Conclusion::Cancelled);
    }
    Ok(Reply::json(202, json!({})))
}
