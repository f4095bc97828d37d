//! The quotas that this replica draws on, each shared by every client that GitHub counts against it.

use std::{
    collections::{BTreeMap, HashMap},
    hash::Hash,
    sync::{Arc, OnceLock},
};

use chrono::{SubsecRound, TimeDelta};
use http::StatusCode;
use paddock_api::{Scope, Time};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Clock, shares::FairSemaphore};
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

use crate::{
    error::ApiError,
    limits::{Bucket, Hourly, Limits, RateLimitHeaders},
};

/// GitHub allows 100 calls at once and asks for far fewer.
const AT_ONCE: usize = 8;

/// A hash of whatever GitHub keeps a quota for. It is hashed because it is stored in a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaId(String);

impl QuotaId {
    pub(crate) fn of(parts: &[&str]) -> Self {
        Self(fingerprint(parts, 24))
    }
}

/// What a pause stops: `HASH.BUCKET` for one bucket of a quota, and `HASH` alone for all of its calls.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PauseKey(QuotaId, Option<Bucket>);

impl PauseKey {
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once('.') {
            Some((id, bucket)) => Some(Self(QuotaId(id.into()), Some(Bucket::named(bucket)?))),
            None => Some(Self(QuotaId(text.into()), None)),
        }
    }
}

impl Serialize for PauseKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self(QuotaId(id), Some(bucket)) => serializer.collect_str(&format_args!("{id}.{}", bucket.name())),
            Self(QuotaId(id), None) => serializer.serialize_str(id),
        }
    }
}

pub(crate) struct Quota {
    pub limits: Mutex<Limits>,
    pub permits: FairSemaphore,
    on_pause: Arc<dyn Fn() + Send + Sync>,
    calls: Arc<Calls>,
    /// The first account that the quota was used for, and the Secret of that call. They label it in the metrics.
    first_use: OnceLock<(String, String)>,
}

/// Counts of REST calls by response status. `None` counts the calls that got no response.
type Calls = Mutex<BTreeMap<Option<StatusCode>, u64>>;

/// How much of the hourly quota `core` is left.
pub struct Level {
    pub id: String,
    pub owner: String,
    /// This has the form `NAMESPACE/NAME`.
    pub secret: String,
    pub hourly: Hourly,
}

impl Quota {
    pub fn spent_on(&self, scope: &Scope, secret: &str) -> &Self {
        self.first_use.get_or_init(|| (scope.owner().to_lowercase(), secret.into()));
        self
    }

    pub fn count_call(&self, status: Option<StatusCode>) {
        *self.calls.lock().entry(status).or_default() += 1;
    }

    /// Updates the limits from a response, and fails if the call was rate limited.
    pub fn record(&self, endpoint: Option<&str>, reported: RateLimitHeaders, now: Time) -> Result<(), ApiError> {
        self.change(now, |limits| limits.record(endpoint, reported, now))
    }

    /// Pauses for as long as `other` does.
    pub fn follow(&self, other: &Self, now: Time) {
        self.change(now, |limits| limits.follow(&other.limits.lock(), now));
    }

    fn change<T>(&self, now: Time, change: impl FnOnce(&mut Limits) -> T) -> T {
        let mut limits = self.limits.lock();
        let before = limits.pauses(now);
        let outcome = change(&mut limits);
        if limits.pauses(now) != before {
            (self.on_pause)();
        }
        outcome
    }
}

pub struct Quotas {
    all: Mutex<HashMap<QuotaId, Arc<Quota>>>,
    on_pause: Arc<dyn Fn() + Send + Sync>,
    clock: Clock,
    calls: Arc<Calls>,
}

impl Quotas {
    /// `on_pause` is called when GitHub begins or lengthens a pause.
    pub fn new(clock: Clock, on_pause: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { all: Mutex::default(), on_pause: Arc::new(on_pause), clock, calls: Arc::default() })
    }

    pub fn calls(&self) -> BTreeMap<Option<StatusCode>, u64> {
        self.calls.lock().clone()
    }

    pub fn levels(&self, now: Time) -> Vec<Level> {
        let level = |(id, quota): (&QuotaId, &Arc<Quota>)| {
            let (owner, secret) = quota.first_use.get()?.clone();
            Some(Level { id: id.0.chars().take(8).collect(), owner, secret, hourly: quota.limits.lock().level(now)? })
        };
        self.all.lock().iter().filter_map(level).collect()
    }

    pub(crate) fn get(&self, id: QuotaId) -> Arc<Quota> {
        let (mut all, now) = (self.all.lock(), self.clock.now());
        all.retain(|_, quota| Arc::strong_count(quota) > 1 || quota.limits.lock().matters_at(now));
        let new = || Quota {
            limits: Mutex::default(),
            permits: FairSemaphore::new(AT_ONCE),
            on_pause: self.on_pause.clone(),
            calls: self.calls.clone(),
            first_use: OnceLock::new(),
        };
        all.entry(id).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Returns the pauses in force, with each end rounded up to a second.
    pub fn pauses(&self, now: Time) -> BTreeMap<PauseKey, Time> {
        let rounded = |end: Time| (end + TimeDelta::nanoseconds(999_999_999)).trunc_subsecs(0);
        let mut pauses = BTreeMap::new();
        for (id, quota) in self.all.lock().iter() {
            let own = quota.limits.lock().pauses(now);
            pauses.extend(own.into_iter().map(|(bucket, end)| (PauseKey(id.clone(), bucket), rounded(end))));
        }
        pauses
    }

    /// Applies a pause that GitHub gave to another replica, or to this one before a restart.
    pub fn adopt(&self, PauseKey(id, bucket): PauseKey, until: Time, now: Time) {
        self.get(id).limits.lock().pause_for(bucket, until - now, now);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shared_pause_keeps_its_bucket_and_one_with_none_stops_all_calls() {
        let now = Clock::system().now().trunc_subsecs(0);
        let until = now + TimeDelta::minutes(5);
        for (key, open) in
            [("ab.core", [false, true]), ("ab.actions_runner_registration", [true, false]), ("ab", [false, false])]
        {
            let quotas = Quotas::new(Clock::system(), || {});
            quotas.adopt(PauseKey::parse(key).unwrap(), until, now);
            let quota = quotas.get(QuotaId("ab".into()));
            let is_open = |bucket| quota.limits.lock().check(bucket, now).is_ok();
            assert_eq!([Bucket::Core, Bucket::Registration].map(is_open), open, "{key}");
            assert_eq!(json!(quotas.pauses(now)), json!({key: until}));
        }
    }
}
