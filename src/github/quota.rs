//! The quotas that this replica draws on, each shared by every client that GitHub counts against it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use chrono::{SubsecRound, TimeDelta, Utc};
use http::StatusCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};

use super::{
    budget::{Budget, Hourly, Signs},
    error::Error,
};
use crate::{
    api::{Scope, Time},
    text::fingerprint,
};

/// GitHub allows 100 calls at once and asks for far fewer.
const AT_ONCE: usize = 8;

/// A digest of whatever GitHub keeps a quota for. It is stored in a ConfigMap, so it reveals nothing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QuotaId(String);

impl QuotaId {
    pub(super) fn of(parts: &[&str]) -> Self {
        Self(fingerprint(parts, 24))
    }
}

pub(super) struct Quota {
    pub budget: Mutex<Budget>,
    pub seats: Semaphore,
    paused: Arc<Notify>,
    calls: Arc<Calls>,
    /// The first account that it was spent on, to tell it by.
    owner: OnceLock<String>,
}

/// REST calls, by their answer's status. `None` is no answer.
type Calls = Mutex<BTreeMap<Option<StatusCode>, u64>>;

/// How much of an hourly quota is left.
pub struct Level {
    pub id: String,
    pub owner: String,
    pub hourly: Hourly,
}

impl Quota {
    pub fn spent_on(&self, scope: &Scope) -> &Self {
        self.owner.get_or_init(|| scope.owner().to_lowercase());
        self
    }

    pub fn count_call(&self, status: Option<StatusCode>) {
        *self.calls.lock().entry(status).or_default() += 1;
    }

    /// Takes note of a response, and fails if it was a refusal for rate.
    pub fn record(&self, signs: Signs, now: Time) -> Result<(), Error> {
        let mut budget = self.budget.lock();
        let before = budget.paused_until(now);
        let outcome = budget.record(signs, now);
        if budget.paused_until(now) > before {
            self.paused.notify_one();
        }
        outcome
    }

    /// Pauses for as long as `other` does.
    pub fn follow(&self, other: &Self, now: Time) {
        let Some(until) = other.budget.lock().paused_until(now) else { return };
        self.budget.lock().pause_for(until - now, now);
        self.paused.notify_one();
    }
}

#[derive(Default)]
pub struct Quotas {
    all: Mutex<HashMap<QuotaId, Arc<Quota>>>,
    paused: Arc<Notify>,
    calls: Arc<Calls>,
}

impl Quotas {
    pub fn calls(&self) -> BTreeMap<Option<StatusCode>, u64> {
        self.calls.lock().clone()
    }

    pub fn levels(&self, now: Time) -> Vec<Level> {
        let level = |(id, quota): (&QuotaId, &Arc<Quota>)| {
            Some(Level {
                id: id.0.chars().take(8).collect(),
                owner: quota.owner.get()?.clone(),
                hourly: quota.budget.lock().level(now)?,
            })
        };
        self.all.lock().iter().filter_map(level).collect()
    }

    pub(super) fn get(&self, id: QuotaId) -> Arc<Quota> {
        let (mut all, now) = (self.all.lock(), Utc::now());
        all.retain(|_, quota| Arc::strong_count(quota) > 1 || quota.budget.lock().matters_at(now));
        let new = || Quota {
            budget: Mutex::default(),
            seats: Semaphore::new(AT_ONCE),
            paused: self.paused.clone(),
            calls: self.calls.clone(),
            owner: OnceLock::new(),
        };
        all.entry(id).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Waits until GitHub has begun or lengthened a pause. For one listener.
    pub async fn paused(&self) {
        self.paused.notified().await;
    }

    /// The pauses in force, each rounded up to a second.
    pub fn pauses(&self, now: Time) -> BTreeMap<QuotaId, Time> {
        let end = |quota: &Quota| quota.budget.lock().paused_until(now);
        let rounded = |end: Time| (end + TimeDelta::nanoseconds(999_999_999)).trunc_subsecs(0);
        self.all.lock().iter().filter_map(|(id, quota)| Some((id.clone(), rounded(end(quota)?)))).collect()
    }

    /// Takes on a pause that another replica, or an earlier life of this one, was given.
    pub fn adopt(&self, id: QuotaId, until: Time, now: Time) {
        self.get(id).budget.lock().pause_for(until - now, now);
    }
}
