//! A stateful, strict stand-in for Buildkite: the Stacks API that Paddock calls ([`stacks`]), and the Agent API that
//! the real `buildkite-agent` calls ([`agents`]). There is one cluster. It has every queue whose name does not start
//! with `no-`.

mod agents;
mod artifacts;
mod stacks;
mod step;
mod world;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::any,
};
use chrono::TimeDelta;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::world::{Holder, World};
use crate::{
    control::{self, AccountId, BuildkiteOrder, Fault, State},
    github::wire::{Reply, Request},
};

const BASE: &str = "/buildkite/v3/";
/// This stands for a round trip to Buildkite's region from a nearby one.
const LATENCY: Duration = Duration::from_millis(20);
const MOST_REQUESTS_KEPT: usize = 5000;

#[derive(Clone, Default)]
pub struct Buildkite(Arc<Mutex<World>>);

impl Buildkite {
    pub fn routes(&self) -> Router {
        let (api, store) = (self.clone(), self.clone());
        Router::new().route(&format!("{BASE}{{*route}}"), any(async move |request| api.serve(request).await)).route(
            &format!("{}{{*id}}", artifacts::STORE),
            any(async move |request| artifacts::serve_store(&store.0, request).await.into_response()),
        )
    }

    pub fn obey(&self, order: BuildkiteOrder) -> anyhow::Result<Value> {
        let world = &mut *self.0.lock();
        Ok(match order {
            BuildkiteOrder::NewToken { account } => json!(world.issue("bkct", account, Holder::Cluster)),
            BuildkiteOrder::Queue { queue, step, repository, count } => {
                ensure!(world::has_queue(&queue), "there is no queue {queue}");
                let step: step::Step = serde_json::from_value(step)?;
                (0..count).map(|_| world.start_build(&queue, &step, repository.clone())).collect()
            }
            BuildkiteOrder::Pause { queue, paused } => {
                world.paused.retain(|other| *other != queue);
                world.paused.extend(paused.then_some(queue));
                Value::Null
            }
            BuildkiteOrder::Cancel { job } => {
                world.jobs.get_mut(&job).context("there is no such job")?.cancel();
                Value::Null
            }
        })
    }

    pub fn misbehave(&self, fault: Fault, account: Option<AccountId>, lasting: Option<Duration>) {
        let until = crate::now() + lasting.unwrap_or(Duration::from_hours(24 * 365));
        self.0.lock().faults.push((fault, account, until));
    }

    pub fn behave(&self, account: Option<AccountId>) {
        self.0.lock().faults.retain(|(_, towards, _)| account.is_some() && *towards != account);
    }

    pub fn queued_rules(&self) -> Vec<String> {
        let world = self.0.lock();
        let is_queued = |job: &&world::Job| job.started_at.is_none() && !matches!(job.state, world::JobState::Over(_));
        world.jobs.values().filter(is_queued).flat_map(|job| job.rules.clone()).collect()
    }

    /// Adds the jobs that have `label` and the requests of `account`, or all of them.
    pub fn add_to(&self, state: &mut State, label: Option<&String>, account: Option<AccountId>) {
        let world = &mut *self.0.lock();
        world.let_time_pass();
        let jobs = world.jobs.values().filter(|job| label.is_none_or(|label| job.rules.contains(label)));
        state.jobs.extend(jobs.map(world::Job::view));
        state.requests.extend(world.requests.iter().filter(|it| account.is_none() || it.account == account).cloned());
        state.stacks.extend(
            world.stacks.iter().filter(|it| account.is_none_or(|wanted| wanted == *it.1)).map(|it| it.0.clone()),
        );
    }

    async fn serve(&self, request: Request) -> Response {
        let token = request.authorization().filter(|(scheme, _)| scheme == "token");
        let caller = token.and_then(|(_, token)| self.0.lock().tokens.get(token).cloned());
        let account = caller.as_ref().map(|caller| caller.account);
        let is_slow = self.0.lock().fault_ends_in(Fault::Latency, account).is_some();
        sleep(if is_slow { Duration::from_secs(2) } else { LATENCY }).await;

        let world = &mut *self.0.lock();
        world.let_time_pass();
        let route: Vec<&str> = request.path[BASE.len()..].split('/').collect();
        let is_of_stack = route[0] == "stacks";
        let suffers = |fault| world.fault_ends_in(fault, account).is_some();
        let reply = match &caller {
            _ if suffers(Fault::Outage) || is_of_stack && suffers(Fault::ApiOutage) => {
                Err(error(503, "Service Unavailable"))
            }
            None => Err(error(401, "Invalid access token")),
            Some(caller) if is_of_stack => stacks::serve(world, &request, &route[1..], caller),
            Some(caller) => agents::serve(world, &request, &route, caller),
        };
        let reply = reply.unwrap_or_else(|refusal| refusal);
        if is_of_stack {
            let Request { method, origin, path, .. } = request;
            let (at, method, status) = (crate::now(), method.to_string(), reply.status);
            world.requests.push_back(control::Request { at, method, origin, path, status, account });
            world.requests.drain(..world.requests.len().saturating_sub(MOST_REQUESTS_KEPT));
        }
        reply.send(crate::now())
    }
}

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({"message": message}))
}

/// A lifetime that a caller asks for.
fn lifetime(seconds: Option<i64>) -> Result<TimeDelta, Reply> {
    let seconds = Some(seconds.unwrap_or(900)).filter(|seconds| (1..=3600).contains(seconds));
    seconds.map(TimeDelta::seconds).ok_or_else(|| error(422, "The lifetime must be between 1 and 3600 seconds"))
}
