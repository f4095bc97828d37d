//! Hands out the registration token, which administers every runner of its scope.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use secrecy::ExposeSecret;
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{Denial, identity::Member};
use crate::{
    api::{
        names,
        policy::{Judgement, judge},
    },
    pool::Stage,
    protocol::{Caller, Registration},
    runtime::Context,
    token::secret::Stored,
};

/// What must be left of a token's life for `configure` to get through with it.
const TOKEN_MARGIN: TimeDelta = TimeDelta::seconds(2);
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// Each holds a connection, and other pools' agents need those too.
static WAITING_ROOM: Semaphore = Semaphore::const_new(256);

/// While the pool has no token the call is held open, so that its pods neither poll nor lag.
pub async fn await_for(caller: &Caller, context: &Context) -> Result<Registration, Denial> {
    let deadline = Instant::now() + LONGEST_WAIT;
    loop {
        let changed = context.token_secret_changed.notified();
        let member = Member::known_as(caller, context)?;
        if let Some(registration) = current(&member, context).await? {
            return Ok(registration);
        }
        let seat = WAITING_ROOM.try_acquire();
        if seat.is_err() || timeout_at(deadline, changed).await.is_err() {
            return Err(Denial::NotNow(format!(
                "pool {} has no registration token; its conditions say why",
                member.pool.key()
            )));
        }
    }
}

async fn current(Member { pool, pod }: &Member, context: &Context) -> Result<Option<Registration>, Denial> {
    if pod.stage() != Stage::Starting || pod.is_terminating() || pool.is_deleting() {
        return Err(Denial::Forbidden("only a starting pod of a living pool may register"));
    }
    let (Judgement::Allowed(Some(github)), Some(scope)) = (judge(pool, &context.policy()), pool.spec.scope()) else {
        return Err(Denial::Forbidden("the policy does not allow this pool"));
    };
    let key = pool.key();
    let secret = Api::<Secret>::namespaced(context.client.clone(), &key.namespace)
        .get_opt(&names::token_secret(&key.name))
        .await?;
    let stored = secret.and_then(|secret| Stored::read(pool, &secret));
    Ok(stored.filter(|stored| stored.expires_at > Utc::now() + TOKEN_MARGIN).map(|stored| Registration {
        url: format!("{github}/{}", scope.full_name()),
        token: stored.token.expose_secret().into(),
        name: pod.name.clone(),
        labels: [pool.runner_labels(), vec![context.owner_label(&key).as_str().into()]].concat(),
        default_labels: pool.spec.default_labels,
    }))
}
