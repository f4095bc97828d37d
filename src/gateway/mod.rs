//! The gateway: where agents prove who they are, fetch their registration, report, and retire.
//!
//! Every replica serves it, and it keeps nothing in memory: what it learns goes onto the pod. Jobs
//! can reach it, so a caller that is not known from the cache costs no call to anything.

mod identity;
mod record;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    response::{IntoResponse, Response},
    routing::post,
};
use chrono::{TimeDelta, Utc};
use http::StatusCode;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use secrecy::ExposeSecret;
use tracing::debug;

use self::identity::Member;
use crate::{
    api::{
        Problem, Reason, names,
        policy::{Judgement, judge},
        time::until,
    },
    github::{Deletion, Refusal},
    pool::Stage,
    protocol::{self, Call, Hello, Registration, Report, Verdict, Welcome},
    runtime::Context,
    token::secret::Stored,
};

pub const PORT: u16 = 8443;
const MAX_BODY: usize = 16 * 1024;
/// What must be left of a token's life for `configure` to get through with it.
const TOKEN_MARGIN: TimeDelta = TimeDelta::seconds(2);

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
enum Denial {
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
    let status = member.pool.status.clone().unwrap_or_default();
    let trusted =
        status.proven_revision.as_ref() == Some(&member.pod.revision) && status.setback(&member.pod.revision).is_none();
    Ok(Json(Welcome { probation: !trusted }))
}

async fn register(State(context): State<Arc<Context>>, Json(call): Json<Call<()>>) -> Answer<Registration> {
    let Member { pool, pod } = Member::known_as(&call.caller, &context)?;
    if pod.stage() != Stage::Starting || pod.is_terminating() || pool.is_deleting() {
        return Err(Denial::Forbidden("only a starting pod of a living pool may register"));
    }
    let (Judgement::Allowed(Some(github)), Some(scope)) = (judge(&pool, &context.policy()), pool.spec.scope()) else {
        return Err(Denial::Forbidden("the policy does not allow this pool"));
    };
    let key = pool.key();
    let secret = Api::<Secret>::namespaced(context.client.clone(), &key.namespace)
        .get_opt(&names::token_secret(&key.name))
        .await?;
    let stored = secret
        .and_then(|secret| Stored::read(&pool, &secret))
        .filter(|stored| stored.expires_at > Utc::now() + TOKEN_MARGIN);
    let stored = stored
        .ok_or_else(|| Denial::NotNow(format!("pool {key} has no registration token; its conditions say why")))?;

    let mut labels = pool.runner_labels();
    labels.push(context.owner_label(&key).as_str().into());
    Ok(Json(Registration {
        url: format!("{github}/{}", scope.full_name()),
        token: stored.token.expose_secret().into(),
        name: pod.name.clone(),
        labels,
        default_labels: pool.spec.default_labels,
    }))
}

async fn report(State(context): State<Arc<Context>>, Json(call): Json<Call<Report>>) -> Answer<()> {
    let member = Member::known_as(&call.caller, &context)?;
    record::report(&member, &call.body.bounded(), &context).await.map(Json)
}

/// GitHub refuses to delete a runner that has a job, so a deletion that works closes the race.
async fn retire(State(context): State<Arc<Context>>, Json(call): Json<Call<()>>) -> Answer<Verdict> {
    let Member { pool, pod } = Member::known_as(&call.caller, &context)?;
    let deletion = async {
        let access = context.github.access(&pool, &context.policy()).await?;
        // By name and mark, never by an id from the pod, which could be any runner's.
        match access.runner(&pod.name, &context.owner_label(&pool.key())).await? {
            Some(runner) => access.delete(&runner).await,
            None => Ok(Deletion::Gone),
        }
    };
    match deletion.await {
        Ok(Deletion::Gone) => Ok(Json(Verdict::Retired)),
        Ok(Deletion::Busy) => Ok(Json(Verdict::Busy)),
        Err(Refusal { problem: Problem { reason: Reason::RateLimited, .. }, not_before: Some(at) }) => {
            Ok(Json(Verdict::Wait { seconds: until(at, Utc::now()).as_secs() + 1 }))
        }
        Err(refusal) => Err(Denial::NotNow(refusal.problem.message)),
    }
}
