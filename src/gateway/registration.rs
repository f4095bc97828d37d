//! Hands a starting pod what it needs to become a runner, if the policy allows that runner.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use secrecy::ExposeSecret;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep, timeout_at},
};

use super::{Denial, identity::Member, jit, record};
use crate::{
    api::{GithubUrl, RegistrationKind, RunnerPool, policy::judge},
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

/// While there is no registration to give, the call is held open, so that pods neither poll nor lag.
pub async fn await_for(caller: &Caller, applicant: Applicant, context: &Context) -> Result<Registration, Denial> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let token_changed = context.token_secret_changed.notified();
        let member = Member::known_as(caller, context)?;
        let github = authorize(&member, context)?;
        let (kind, seat) = (member.pool.spec.registration, WAITING_ROOM.try_acquire());
        let why = match kind {
            RegistrationKind::Token => match with_token(&member, &github, context).await? {
                Some(arguments) => return Ok(Registration::Token(arguments)),
                None => format!("pool {} has no registration token; its conditions say why", member.pool.key()),
            },
            _ if seat.is_err() => "too many pods are waiting".into(),
            RegistrationKind::ScaleSet if member.pool.scale_set_id().is_none() => {
                "the pool has no scale set yet".into()
            }
            RegistrationKind::Jit | RegistrationKind::ScaleSet => {
                match jit::generate(&member, caller, applicant, deadline, context).await? {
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

pub(super) fn authorize(Member { pool, pod }: &Member, context: &Context) -> Result<GithubUrl, Denial> {
    if pod.stage() != Stage::Starting || pod.is_terminating() || pool.is_deleting() {
        return Err(Denial::Forbidden("only a starting pod of a living pool may register"));
    }
    // The group is the pod's, which a tenant may be able to edit, so that is the one to judge.
    let mut as_the_pod_has_it = RunnerPool::clone(pool);
    as_the_pod_has_it.spec.runner_group.clone_from(&pod.runner_group);
    let github = |pool| judge(pool, &context.policy()).permit()?.github.clone();
    github(pool).and(github(&as_the_pod_has_it)).ok_or(Denial::Forbidden("the policy does not allow this runner"))
}

/// The token administers every runner of its scope.
async fn with_token(member: &Member, github: &GithubUrl, context: &Context) -> Result<Option<Configure>, Denial> {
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
        labels: [pool.runner_labels(), vec![context.owner_label(&pool.key()).as_str().into()]].concat(),
        default_labels: pool.spec.default_labels,
        runner_group: pod.runner_group.clone(),
    }))
}
