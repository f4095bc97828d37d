//! The gateway, which agents call to authenticate, fetch their registration or their job, report their state, start their
//! job's containers, get access to the cache, and retire.
//!
//! Every replica serves the gateway, and stores what agents report on their pods. Jobs can reach it, so a
//! caller that is not in the cache is rejected without a call to Kubernetes or GitHub.

mod assignment;
mod cache;
mod containers;
#[cfg(test)]
mod fuzz_tests;
mod identity;
mod registration;
mod rejection;
mod reports;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{DefaultBodyLimit, State},
    routing::post,
};
use paddock_api::RunnerPoolStatus;
use paddock_protocol::{
    Assignment, Call, ContainerAnswer, ContainerCall, Grace, Hello, HelloResponse, Network, RegisterRequest,
    Registration, Report, RetireAnswer,
    cache::{Access, Action, Archive, GrantRequest, Granted},
};
use paddock_runtime::{Caller, Live};

use self::{identity::AuthenticatedPod, rejection::Rejection};

pub use self::{
    assignment::Assignments, cache::CacheAccess, containers::JobContainers, identity::Authenticator,
    registration::Registrar, reports::ReportWriter,
};

const MAX_BODY: usize = 16 * 1024;
const MAX_CONTAINER_BODY: usize = MAX_BODY + paddock_protocol::MAX_CONTAINER_CALL;

pub struct Gateway {
    pub authenticator: Authenticator,
    pub reports: ReportWriter,
    pub registrar: Registrar,
    pub assignments: Assignments,
    pub containers: JobContainers,
    pub cache: CacheAccess,
    pub network: Live<Network>,
}

impl Gateway {
    pub fn routes(self) -> Router {
        Router::new()
            .route(paddock_protocol::HELLO, post(hello))
            .route(paddock_protocol::REGISTER, post(register))
            .route(paddock_protocol::REPORT, post(report))
            .route(paddock_protocol::RETIRE, post(retire))
            .route(paddock_protocol::GRACE, post(grace))
            .route(paddock_protocol::ASSIGNMENT, post(assignment))
            .route(paddock_protocol::cache::GRANT, post(grant))
            .route(paddock_protocol::cache::ACTION, post(archive))
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .route(paddock_protocol::CONTAINERS, post(containers).layer(DefaultBodyLimit::max(MAX_CONTAINER_BODY)))
            .with_state(Arc::new(self))
    }
}

type Answer<T> = Result<Json<T>, Rejection>;
/// This answer also tells the server who called, from which it learns the addresses that pods share.
type AnswerTo<T> = Result<(Extension<Caller>, Json<T>), Rejection>;

async fn hello(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<Hello>>) -> AnswerTo<HelloResponse> {
    let sender = gateway.authenticator.authenticate_hello(&call.caller, &call.body.service_account_token).await?;
    let secret = (call.body.binds_later && sender.pod.agent.is_none())
        .then(|| gateway.authenticator.signed_secret(&call.caller));
    if secret.is_none() {
        gateway.reports.bind_agent(&sender).await?;
    }
    let network = Network::clone(&gateway.network.load());
    Ok((
        Extension(Caller(sender.pod.uid.clone())),
        Json(HelloResponse { probation_seconds: probation_seconds(&sender), network, secret }),
    ))
}

fn probation_seconds(AuthenticatedPod { pool, pod, .. }: &AuthenticatedPod) -> u8 {
    let trusted = |status: &RunnerPoolStatus| {
        status.proven_revision.as_ref() == Some(&pod.revision) && status.backoff(&pod.revision).is_none()
    };
    match pod.warm_label {
        // A trial pod's probation is the longest, because its success replaces working runners.
        false => 3,
        true if pool.status.as_ref().is_some_and(trusted) => 0,
        true => 1,
    }
}

async fn register(
    State(gateway): State<Arc<Gateway>>,
    Json(call): Json<Call<RegisterRequest>>,
) -> Answer<Registration> {
    gateway.registrar.register(&call.caller, call.body).await.map(Json)
}

async fn report(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<Report>>) -> AnswerTo<()> {
    let sender = gateway.authenticator.authenticate(&call.caller)?;
    gateway
        .reports
        .report(&sender, call.body.bounded())
        .await
        .map(|()| (Extension(Caller(sender.pod.uid.clone())), Json(())))
}

async fn retire(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<()>>) -> Answer<RetireAnswer> {
    gateway.registrar.retire(&gateway.authenticator.authenticate(&call.caller)?).await.map(Json)
}

async fn grace(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<()>>) -> Answer<Grace> {
    gateway.registrar.grace(&gateway.authenticator.authenticate(&call.caller)?.pod).await.map(Json)
}

async fn assignment(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<()>>) -> Answer<Assignment> {
    gateway.assignments.next(&call.caller).await.map(Json)
}

async fn containers(
    State(gateway): State<Arc<Gateway>>,
    Json(call): Json<Call<ContainerCall>>,
) -> Answer<ContainerAnswer> {
    gateway.containers.answer(&gateway.authenticator.authenticate(&call.caller)?.pod, call.body).await.map(Json)
}

async fn grant(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<GrantRequest>>) -> Answer<Granted<Access>> {
    gateway.cache.grant(&gateway.authenticator.authenticate(&call.caller)?, &call.body.job_token).await.map(Json)
}

async fn archive(State(gateway): State<Arc<Gateway>>, Json(call): Json<Call<Action>>) -> Answer<Granted<Archive>> {
    gateway.cache.archive(&gateway.authenticator.authenticate(&call.caller)?, &call.body).await.map(Json)
}
