//! The token updater keeps a registration token in each pool's `runner-token-<pool>` Secret.
//!
//! It is a controller of its own, so that a slow GitHub never holds up a pool's pods. The
//! reconciler learns how it is doing from the [`Board`].

mod schedule;
pub mod secret;

use std::{collections::HashMap, sync::Arc};

use chrono::Utc;
use k8s_openapi::api::core::v1::Secret;
use kube::{api::Api, runtime::controller::Action};
use parking_lot::Mutex;
use tracing::{info, warn};

use self::secret::Stored;
use crate::{
    api::{
        PoolKey, Problem, RunnerPool, Time, names,
        policy::{Judgement, judge},
        time::until,
    },
    github::Refusal,
    runtime::{Context, write},
};

/// What the updater last found for a pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// Of the token in the Secret, which can outlive the credential that it came from.
    pub expires_at: Option<Time>,
    pub problem: Option<Problem>,
}

#[derive(Default)]
pub struct Board(Mutex<HashMap<PoolKey, Entry>>);

struct Entry {
    health: Health,
    streak: Option<schedule::Streak>,
}

impl Board {
    /// `None` until the updater has had its first look.
    pub fn health(&self, pool: &PoolKey) -> Option<Health> {
        self.0.lock().get(pool).map(|entry| entry.health.clone())
    }

    pub fn forget(&self, pool: &PoolKey) {
        self.0.lock().remove(pool);
    }
}

/// Runs for as long as this replica leads.
pub async fn run(context: Arc<Context>) {
    context.tokens.0.lock().clear();
    context.wake_tokens.drive(&context, update).await;
}

#[tracing::instrument(skip_all, fields(pool = %pool.key()))]
async fn update(pool: Arc<RunnerPool>, context: Arc<Context>) -> Action {
    let allowed = matches!(judge(&pool, &context.policy()), Judgement::Allowed(_));
    if !allowed || pool.is_deleting() || !pool.has_finalizer() || pool.pinned_github().is_none() {
        return Action::await_change();
    }
    let mut expires_at = None;
    let outcome = refresh(&pool, &context, &mut expires_at).await;

    let (key, now) = (pool.key(), Utc::now());
    let mut board = context.tokens.0.lock();
    let before = board.remove(&key);
    let (problem, streak, next) = match outcome {
        Ok(refresh_at) => (None, None, refresh_at),
        Err(refusal) => {
            let streak =
                schedule::Streak::extend(before.as_ref().and_then(|entry| entry.streak), refusal.problem.reason, now);
            (
                Some(refusal.problem),
                Some(streak),
                refusal.not_before.unwrap_or_else(|| streak.retry_at(now, fastrand::f64())),
            )
        }
    };
    let health = Health { expires_at, problem };
    if before.is_none_or(|entry| entry.health != health) {
        health.problem.iter().for_each(|problem| warn!("no new registration token: {problem}"));
        context.wake_pools.wake(key.clone());
    }
    board.insert(key, Entry { health, streak });
    Action::requeue(until(next, now))
}

/// Makes sure of a fresh token, and returns when to look again. `expires_at` is kept true even
/// when this fails.
async fn refresh(pool: &RunnerPool, context: &Context, expires_at: &mut Option<Time>) -> Result<Time, Refusal> {
    let key = pool.key();
    let (secrets, name) =
        (Api::<Secret>::namespaced(context.client.clone(), &key.namespace), names::token_secret(&key.name));
    let live = secrets.get_opt(&name).await.map_err(Problem::from)?;
    if live.as_ref().is_some_and(|live| !pool.controls(&live.metadata)) {
        return Err(Problem::name_conflict("Secret", &name).into());
    }
    let stored = live.as_ref().and_then(|live| Stored::read(pool, live));
    *expires_at = stored.as_ref().map(|stored| stored.expires_at);

    let access = context.github.access(pool, &context.policy()).await?;
    if let Some(stored) =
        stored.filter(|stored| stored.minted_with == access.secret_version && stored.refresh_at > Utc::now())
    {
        return Ok(stored.refresh_at);
    }

    let token = access.registration_token().await?;
    let fresh = Stored::new(token, &access.secret_version, Utc::now(), fastrand::f64());
    let mut existing = live.as_ref().map(|live| &live.metadata);
    if let Some(frozen) = existing.take_if(|_| live.as_ref().is_some_and(|live| live.immutable == Some(true))) {
        write::delete(&secrets, frozen).await.map_err(Problem::from)?;
    }
    write::apply(&secrets, fresh.secret(pool), existing.and_then(|live| live.uid.as_deref()))
        .await
        .map_err(Problem::from)?;
    info!(expires_at = %fresh.expires_at, "stored a new registration token");
    *expires_at = Some(fresh.expires_at);
    Ok(fresh.refresh_at)
}
