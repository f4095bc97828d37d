//! A stateful, strict stand-in for GitHub: the REST API that Paddock calls ([`rest`]), and the
//! services that a runner talks to ([`broker`]).
//!
//! Where GitHub's behaviour is undocumented, it takes the reported one that is hardest on a client.

pub(crate) mod actions;
mod bodies;
mod broker;
mod deliveries;
mod dispatch;
mod git;
mod job_tokens;
mod orders;
mod quota;
mod registration;
mod rest;
mod results;
mod runners;
mod runs;
mod scale_set;
mod service;
mod shapes;
pub mod tls;
pub(crate) mod wire;
mod world;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

pub(crate) use self::wire::jwt_shaped;
pub use self::{bodies::installation_id, deliveries::signature, dispatch::DELAY_IN_MILLISECONDS};
use self::{
    wire::{Reply, Request},
    world::World,
};
use crate::control::{Fault, Order};

const TICK: Duration = Duration::from_millis(200);
const RUNNERS_POLL: Duration = Duration::from_secs(50);
const SCALE_SETS_POLL: Duration = Duration::from_secs(51);

#[derive(Clone)]
pub struct Simulator(Arc<Shared>);

struct Shared {
    world: Mutex<World>,
    /// Wakes the long polls of scale sets.
    changed: Notify,
}

impl Simulator {
    pub fn start() -> Self {
        let simulator = Self(Arc::new(Shared { world: Mutex::new(World::new()), changed: Notify::new() }));
        let shared = Arc::downgrade(&simulator.0);
        tokio::spawn(async move {
            while let Some(shared) = shared.upgrade() {
                shared.world.lock().let_time_pass();
                shared.world.lock().wake_runners();
                sleep(TICK).await;
            }
        });
        simulator
    }

    pub fn routes(&self) -> Router {
        let simulator = self.clone();
        Router::new().fallback(async move |request: Request| simulator.serve(request).await)
    }

    pub fn obey(&self, order: Order) -> anyhow::Result<serde_json::Value> {
        let reads = matches!(order, Order::State { .. } | Order::Census | Order::RequestShapes { .. });
        let answer = orders::obey(&self.0.world, order);
        if !reads {
            self.tell_of_a_change();
        }
        answer
    }

    async fn serve(&self, request: Request) -> Response {
        let world = &self.0.world;
        if let Some((repository, rest)) = git::target(&request) {
            if let Err(status) = git::admit(&world.lock(), &request, repository) {
                return (status, [("www-authenticate", "Basic realm=\"GitHub\"")]).into_response();
            }
            let failed = |error: std::io::Error| (http::StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
            return git::serve(&request, repository, rest).await.map_err(failed).into_response();
        }
        let Some(route) = request.route() else {
            let for_a_job = {
                let world = &mut world.lock();
                results::serve(world, &request).or_else(|| actions::serve(world, &request))
            };
            if let Some(response) = for_a_job.or_else(|| Some(job_tokens::serve(&request)?.send(crate::now()))) {
                return response;
            }
            let of_sets = [service::BASE, service::QUEUES].iter().any(|base| request.path.starts_with(base));
            if of_sets {
                world.lock().operator_calls += 1;
                shapes::record_service(&mut world.lock(), &request);
            }
            let reply = match request.path.as_str() {
                "/broker/message" => long_poll(RUNNERS_POLL, self.poll_for_a_runner(&request)).await,
                path if path.starts_with(service::QUEUES) && request.method == "GET" => {
                    long_poll(SCALE_SETS_POLL, self.poll_for_a_scale_set(&request)).await
                }
                _ if of_sets => service::serve(&mut world.lock(), &request).unwrap_or_else(|refusal| refusal),
                _ => broker::serve(&mut world.lock(), &request),
            };
            if of_sets && request.method != "GET" || request.path.ends_with("job") {
                self.tell_of_a_change();
            }
            return reply.send(crate::now());
        };
        let caller = rest::identify(&world.lock(), &request);
        if world.lock().suffers(Fault::Latency, caller.account()) {
            sleep(Duration::from_secs(2)).await;
        }
        let reply = rest::serve(&mut world.lock(), &request, route, &caller);
        if request.method == http::Method::DELETE || request.path.ends_with("/rerun") {
            self.tell_of_a_change();
        }
        reply.send(world.lock().clock(caller.account()))
    }

    fn tell_of_a_change(&self) {
        self.0.world.lock().wake_runners();
        self.0.changed.notify_waiters();
    }

    async fn poll_for_a_runner(&self, request: &Request) -> Reply {
        let mut wake_ups = broker::wake_ups(&mut self.0.world.lock(), request);
        loop {
            if let Some(reply) = broker::poll(&mut self.0.world.lock(), request).unwrap_or_else(Some) {
                return reply;
            }
            let Some(receiver) = &mut wake_ups else { return std::future::pending().await };
            // The channel closes when the runner is deleted, which the next look finds.
            if receiver.changed().await.is_err() {
                wake_ups = None;
            }
        }
    }

    async fn poll_for_a_scale_set(&self, request: &Request) -> Reply {
        loop {
            let changed = self.0.changed.notified();
            if let Some(reply) = service::poll(&mut self.0.world.lock(), request).unwrap_or_else(Some) {
                return reply;
            }
            // Either way there may be news, and each look tells the world that the listener is alive.
            let _ = timeout(TICK, changed).await;
        }
    }
}

async fn long_poll(limit: Duration, reply: impl Future<Output = Reply>) -> Reply {
    timeout(limit, reply).await.unwrap_or_else(|_| Reply::empty(202))
}
