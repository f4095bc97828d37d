//! The gateway: where agents prove who they are, fetch their registration, report, and retire.
//!
//! Every replica serves it, and what it learns goes onto the pod. Jobs
//! can reach it, so a caller that is not known from the cache costs no call to anything.

mod allowance;
mod identity;
mod jit;
mod record;
mod registration;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    response::{IntoResponse, Response},
    routing::post,
};
use chrono::Utc;
use http::StatusCode;
use tracing::debug;

use self::identity::Member;
pub use self::{allowance::Allowances, jit::Turns};
use crate::{
    api::{Problem, Reason, RunnerPoolStatus, time::until},
    github::{Deletion, Refusal},
    pool::retirement,
    protocol::{self, Applicant, Call, Hello, Network, Registration, Report, Verdict, Welcome},
    runtime::Context,
};

pub const PORT: u16 = 8443;
const MAX_BODY: usize = 16 * 1024;

pub fn routes(context: Arc<Context>) -> Router {
    Router::new()
        .route(protocol::HELLO, post(hello))
        .route(protocol::REGISTER, post(register))
        .route(protocol::REPORT, post(report))
        .route(protocol::RETIRE, post(retire))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(context)
}

/// An agent tries again after any of these but the last.
#[derive(Debug)]
pub enum Denial {
    /// Also what a true agent hears while this replica's cache catches up.
    Stranger,
    NotNow(String),
    Forbidden(&'static str),
    AlreadyGreeted,
}

impl IntoResponse for Denial {
    fn into_response(self) -> Response {
        debug!(denial = ?self);
        match self {
            Self::Stranger => (StatusCode::UNAUTHORIZED, "the caller is not known as a pod of any pool".into()),
            Self::NotNow(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, why.into()),
            Self::AlreadyGreeted => (StatusCode::CONFLICT, "another agent has said hello for this pod".into()),
        }
        .into_response()
    }
}

impl From<kube::Error> for Denial {
    fn from(error: kube::Error) -> Self {
        Self::NotNow(Problem::from(error).message)
    }
}

type Answer<T> = Result<Json<T>, Denial>;

async fn hello(State(context): State<Arc<Context>>, Json(call): Json<Call<Hello>>) -> Answer<Welcome> {
    let member = Member::claimed_by(&call.caller, &context)?;
    if member.pod.agent.is_none() {
        member.prove(&call.body.service_account_token, &context).await?;
    }
    record::greeting(&member, &call.caller, &context).await?;
    Ok(Json(Welcome { probation_seconds: probation_seconds(&member), network: Network::clone(&context.network()) }))
}

fn probation_seconds(Member { pool, pod }: &Member) -> u8 {
    let trusted = |status: &RunnerPoolStatus| {
        status.proven_revision.as_ref() == Some(&pod.revision) && status.setback(&pod.revision).is_none()
    };
    match pod.warm_label {
        // Working runners are replaced on a trial pod's word.
        false => 3,
        true if pool.status.as_ref().is_some_and(trusted) => 0,
        true => 1,
    }
}

async fn register(
    State(context): State<Arc<Context>>,
    Json(call): Json<Call<Option<Applicant>>>,
) -> Answer<Registration> {
    registration::await_for(&call.caller, call.body.unwrap_or_default(), &context).await.map(Json)
}

async fn report(State(context): State<Arc<Context>>, Json(call): Json<Call<Report>>) -> Answer<()> {
    let member = Member::known_as(&call.caller, &context)?;
    record::report(&member, &call.body.bounded(), &context).await.map(Json)
}

/// GitHub refuses to delete a runner that has a job, so a deletion that works closes the race.
async fn retire(State(context): State<Arc<Context>>, Json(call): Json<Call<()>>) -> Answer<Verdict> {
    let Member { pool, pod } = Member::known_as(&call.caller, &context)?;
    // A job that has got hold of its agent's secret must not be able to spend the quota.
    if pod.report.job.is_some() {
        return Ok(Json(Verdict::Busy));
    }
    if pod.is_retired {
        return Ok(Json(Verdict::Retired));
    }
    match context.allowances.spend(&pod.uid, retirement::delete_runner(&pool, &pod, &context)).await? {
        Ok(None | Some(Deletion::Gone)) => Ok(Json(Verdict::Retired)),
        Ok(Some(Deletion::Busy)) => Ok(Json(Verdict::Busy)),
        Err(Refusal { problem: Problem { reason: Reason::RateLimited, .. }, not_before: Some(at) }) => {
            Ok(Json(Verdict::Wait { seconds: until(at, Utc::now()).as_secs() + 1 }))
        }
        Err(refusal) => Err(Denial::NotNow(refusal.problem.message)),
    }
}
