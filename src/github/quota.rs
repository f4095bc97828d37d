//! The quotas that this replica draws on, each shared by every client that GitHub counts against it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use chrono::{SubsecRound, TimeDelta, Utc};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore};

use super::{
    budget::{Budget, Signs},
    error::Error,
};
use crate::{api::Time, text::fingerprint};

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
}

impl Quota {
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
}

impl Quotas {
    pub(super) fn get(&self, id: QuotaId) -> Arc<Quota> {
        let (mut all, now) = (self.all.lock(), Utc::now());
        all.retain(|_, quota| Arc::strong_count(quota) > 1 || quota.budget.lock().matters_at(now));
        let new = || Quota { budget: Mutex::default(), seats: Semaphore::new(AT_ONCE), paused: self.paused.clone() };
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
