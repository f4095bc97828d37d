//! Hands a starting pod what it needs to become a runner, if the policy allows that runner.

use std::{collections::BTreeMap, time::Duration};

use chrono::{TimeDelta, Utc};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use secrecy::ExposeSecret;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use super::{Denial, identity::Member, jit, record};
use crate::{
    api::{GithubUrl, RegistrationKind, RunnerPool, policy::judge, validate::has_valid_labels},
    pool::Stage,
    protocol::{Applicant, Caller, Configure, Registration},
    runtime::Context,
    token::Shelf,
};

/// What must be left of a token's life for `configure` to get through with it.
const TOKEN_MARGIN: TimeDelta = TimeDelta::seconds(2);
const LONGEST_WAIT: Duration = Duration::from_secs(12);
/// A look at a refusal that is remembered costs no call.
const AFTER_REFUSAL: Duration = Duration::from_millis(500);
/// Each holds a connection, and other pools' agents need those too.
static WAITING_ROOM: Semaphore = Semaphore::const_new(256);

/// A pod's. They say which labels, group and way of registering its template has.
pub type Annotations = BTreeMap<String, String>;

pub async fn await_for(caller: &Caller, applicant: Applicant, context: &Context) -> Result<Registration, Denial> {
    let member = Member::known_as(caller, context)?;
    may_register(&member)?;
    // The labels can be long, so no cache keeps them.
    let pods = Api::<Pod>::namespaced(context.hello_client.clone(), &member.pool.key().namespace);
    let annotations = pods.get_metadata(&member.pod.name).await?.metadata.annotations.unwrap_or_default();
    let registration = obtain(caller, &annotations, applicant, context).await?;
    record::registration(&member, context).await.map(|()| registration)
}

/// While there is no registration to give, the call is held open, so that pods neither poll nor lag.
async fn obtain(
    caller: &Caller,
    annotations: &Annotations,
    applicant: Applicant,
    context: &Context,
) -> Result<Registration, Denial> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let token_changed = context.token_secret_changed.notified();
        let member = Member::known_as(caller, context)?;
        let (original, github) = authorize(&member, annotations, context)?;
        let (kind, seat) = (original.spec.registration, WAITING_ROOM.try_acquire());
        let why = match kind {
            RegistrationKind::Token => match with_token(&member, &original, &github, context).await? {
                Some(arguments) => return Ok(Registration::Token(arguments)),
                None => format!("pool {} has no registration token; its conditions say why", member.pool.key()),
            },
            _ if seat.is_err() => "too many pods are waiting".into(),
            RegistrationKind::ScaleSet if member.pool.scale_set_id().is_none() => {
                "the pool has no scale set yet".into()
            }
            RegistrationKind::Jit | RegistrationKind::ScaleSet => {
                match jit::generate(&member, annotations, caller, applicant, deadline, context).await? {
                    Ok(config) => return Ok(Registration::Jit { jit_config: config.expose_secret().into() }),
                    Err(problem) => record::refusal(&member, &problem, context).await.map(|()| problem.message)?,
                }
            }
        };
        let news = async {
            match kind {
                RegistrationKind::Token => token_changed.await,
                RegistrationKind::Jit | RegistrationKind::ScaleSet => sleep(AFTER_REFUSAL).await,
            }
        };
        if seat.is_err() || timeout_at(deadline, news).await.is_err() {
            return Err(Denial::NotNow(why));
        }
    }
}

fn may_register(Member { pool, pod }: &Member) -> Result<(), Denial> {
    let is_starting = pod.stage() == Stage::Starting && pod.is_warm() && !pool.is_deleting();
    is_starting.then_some(()).ok_or(Denial::Forbidden("only a starting pod of a living pool may register"))
}

/// Returns the pool as it was when the pod was made, and its GitHub.
pub(super) fn authorize(
    member: &Member,
    annotations: &Annotations,
    context: &Context,
) -> Result<(RunnerPool, GithubUrl), Denial> {
    may_register(member)?;
    // A tenant may be able to edit the annotations, so they are judged as a spec would be.
    let original = member.pool.as_annotated(annotations);
    let github = |pool| judge(pool, &context.policy()).permit()?.github.clone();
    let is_valid = member.pool.uses(original.spec.registration) && has_valid_labels(&original);
    let github = github(&member.pool).and(github(&original)).filter(|_| is_valid);
    Ok((original, github.ok_or(Denial::Forbidden("the policy does not allow this runner"))?))
}

/// The token administers every runner of its scope.
async fn with_token(
    member: &Member,
    original: &RunnerPool,
    github: &GithubUrl,
    context: &Context,
) -> Result<Option<Configure>, Denial> {
    let Member { pool, pod } = member;
    let shelf = match Shelf::open(pool, context).await {
        Err(problem) if problem.reason.is_transient() => return Err(Denial::NotNow(problem.message)),
        opened => opened.ok(),
    };
    let stored = shelf.and_then(|shelf| shelf.stored()).filter(|stored| stored.expires_at > Utc::now() + TOKEN_MARGIN);
    Ok(stored.zip(pool.spec.scope()).map(|(stored, scope)| Configure {
        url: scope.web_url(github),
        token: stored.token.expose_secret().into(),
        name: pod.name.clone(),
        labels: [original.runner_labels(), vec![context.owner_label(&pool.key()).as_str().into()]].concat(),
        default_labels: original.spec.default_labels,
        runner_group: original.spec.runner_group.clone(),
    }))
}
