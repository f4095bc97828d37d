//! The token updater keeps a registration token in each `Token` pool's `runner-token-<pool>` Secret.
//! For other pools it mints one and throws it away, which tests the credential.
//!
//! It is a controller of its own, so that a slow GitHub never holds up a pool's pods. The
//! reconciler learns how it is doing from the [`Board`].

mod schedule;
mod secret;
mod shelf;

use std::{collections::HashMap, sync::Arc};

use chrono::Utc;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, runtime::controller::Action};
use parking_lot::Mutex;
use tracing::warn;

pub use self::shelf::Shelf;
use self::{
    schedule::Streak,
    secret::{Minting, Stored},
};
use crate::{
    api::{PoolKey, Problem, RegistrationKind, RunnerPool, Time, names, policy::judge, time::until},
    github::{Access, Refusal},
    runtime::{Context, write},
};

/// What the updater last found for a pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// Of the token in the Secret, which can outlive the credential that it came from.
    pub expires_at: Option<Time>,
    pub problem: Option<Problem>,
    pub cut_off: Option<CutOff>,
}

/// When GitHub stops taking the pool's version of the runner.
#[derive(Clone, Debug, PartialEq)]
pub struct CutOff {
    pub version: String,
    pub at: Time,
}

#[derive(Default)]
pub struct Board(Mutex<HashMap<PoolKey, Entry>>);

#[derive(Clone, Default)]
struct Entry {
    health: Health,
    streak: Option<Streak>,
    last: Option<Minting>,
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
    let allowed = judge(&pool, &context.policy()).permit().is_some();
    if !allowed || pool.is_deleting() || !pool.has_finalizer() || pool.pinned_github().is_none() {
        return Action::await_change();
    }
    let key = pool.key();
    let before = context.tokens.0.lock().get(&key).cloned();
    let mut entry = before.clone().unwrap_or_default();
    let outcome = refresh(&pool, &context, &mut entry).await;

    let now = Utc::now();
    let streak = outcome.as_ref().err().map(|refusal| Streak::extend(entry.streak, refusal.problem.reason, now));
    let next = match &outcome {
        Ok(at) | Err(Refusal { not_before: Some(at), .. }) => *at,
        Err(_) => streak.map_or(now, |streak| streak.retry_at(now, fastrand::f64())),
    };
    (entry.streak, entry.health.problem) = (streak, outcome.err().map(|refusal| refusal.problem));
    let health = entry.health.clone();
    context.tokens.0.lock().insert(key.clone(), entry);
    if before.is_none_or(|before| before.health != health) {
        health.problem.iter().for_each(|problem| warn!("the credential cannot be used: {problem}"));
        context.wake_pools.wake(key);
    }
    Action::requeue(until(next, now))
}

/// Makes sure of a fresh token, and returns when to look again. `entry` is kept true even when this fails.
async fn refresh(pool: &RunnerPool, context: &Context, entry: &mut Entry) -> Result<Time, Refusal> {
    // A token from a shared credential would let this namespace administer every team's runners.
    let keeps_a_token = pool.uses(RegistrationKind::Token) && pool.spec.shared_credential.is_none();
    if !pool.uses(RegistrationKind::Token) && (entry.last.is_none() || entry.health.expires_at.is_some()) {
        delete_secret(pool, context).await.map_err(Problem::from)?;
        entry.health.expires_at = None;
    }
    let shelf = if keeps_a_token { Some(Shelf::open(pool, context).await?) } else { None };
    if let Some(shelf) = &shelf {
        let stored = shelf.stored();
        entry.health.expires_at = stored.as_ref().map(|stored| stored.expires_at);
        entry.last = stored.map(|stored| stored.minting);
    }
    let access = context.github.access(pool, &context.policy()).await?;
    let proven = entry.last.clone().filter(|last| last.credential_version == access.secret_version);
    if pool.spec.registration == RegistrationKind::Jit {
        access.check_registration_rate()?;
        // Runners that are made just in time draw on a quota of their own, so the next test can wait.
        if let (Some(_), Err(Refusal { not_before: Some(at), .. })) = (&proven, access.check_rate()) {
            return Ok(at);
        }
    }
    access.check_rate()?;

    let minting = match proven {
        Some(last) if last.refresh_at > Utc::now() => last,
        proven => {
            // A credential that is new to this pool must show that it works.
            let token = match proven {
                Some(_) => access.recent_registration_token().await?,
                None => access.registration_token().await?,
            };
            let fresh = Stored::new(token, &access.secret_version, fastrand::f64());
            if let Some(shelf) = shelf {
                shelf.put(&fresh).await?;
                entry.health.expires_at = Some(fresh.expires_at);
            }
            entry.last.insert(fresh.minting).clone()
        }
    };
    entry.health.cut_off = cut_off(pool, &access, entry.health.cut_off.take()).await;
    Ok(minting.refresh_at)
}

pub async fn delete_secret(pool: &RunnerPool, context: &Context) -> kube::Result<()> {
    let PoolKey { namespace, name } = pool.key();
    let secrets = Api::<Secret>::namespaced(context.client.clone(), &namespace);
    match secrets.get_metadata_opt(&names::token_secret(&name)).await? {
        Some(secret) if pool.controls(&secret.metadata) => write::delete(&secrets, &secret.metadata).await,
        _ => Ok(()),
    }
}

async fn cut_off(pool: &RunnerPool, access: &Access, known: Option<CutOff>) -> Option<CutOff> {
    let version = pool.status.as_ref()?.runner_version.clone()?;
    let last_known = known.filter(|known| known.version == version).map(|known| known.at);
    Some(CutOff { at: access.cut_off(&version, last_known).await?, version })
}
