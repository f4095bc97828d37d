//! Tracks GitHub's rate limits for one quota. Calling while rate limited risks a ban.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use chrono::TimeDelta;
use http::{HeaderMap, StatusCode};
use paddock_api::Time;
use paddock_core::backoff::Backoff;
use paddock_runtime::shares;

use crate::{
    error::ApiError,
    request::{Priority, Request},
};

/// A pause from a header is cut to this length, which limits the harm of a wrong header.
const LONGEST: TimeDelta = TimeDelta::minutes(65);
/// One part in this many of the hourly quota is reserved for urgent calls.
const RESERVE: i64 = 5;
/// An endpoint allows 900 points a minute, a write costs 5, and there are two replicas.
const WRITES_A_MINUTE: usize = 90;
const AFTER_REFUSAL: Backoff = Backoff::seconds(60, 32 * 60);
const MINUTE: TimeDelta = TimeDelta::minutes(1);
pub const JIT_ENDPOINT: &str = "generate-jitconfig";

/// One of the primary rate limits that GitHub counts separately for a credential, and calls a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bucket {
    Core,
    Registration,
}

impl Bucket {
    /// Returns the bucket's name in the `x-ratelimit-resource` header.
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Registration => "actions_runner_registration",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Core, Self::Registration].into_iter().find(|bucket| bucket.name() == name)
    }
}

/// What one response says about the limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct RateLimitHeaders {
    refused: bool,
    retry_after: Option<TimeDelta>,
    hourly: Option<Hourly>,
    resource: Resource,
}

/// The bucket that a response says it describes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Resource {
    #[default]
    Unnamed,
    Known(Bucket),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Hourly {
    pub remaining: i64,
    pub limit: i64,
    refilled_in: TimeDelta,
}

impl RateLimitHeaders {
    /// `github_now` is GitHub's clock, which the reset time is given in.
    pub fn read(status: StatusCode, headers: &HeaderMap, message: &str, github_now: Time) -> Self {
        // GitHub counts a 401 as an unauthenticated call, so its headers describe the IP address's rate limit.
        if status == StatusCode::UNAUTHORIZED {
            return Self::default();
        }
        let resource = headers.get("x-ratelimit-resource").map_or(Resource::Unnamed, |name| {
            name.to_str().ok().and_then(Bucket::named).map_or(Resource::Other, Resource::Known)
        });
        let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok().map(i64::from);
        let retry_after = number("retry-after").map(TimeDelta::seconds);
        // Enterprise Server has rate limits off by default, and then sends none of these headers.
        let hourly =
            number("x-ratelimit-remaining").zip(number("x-ratelimit-reset")).map(|(remaining, reset)| Hourly {
                remaining,
                limit: number("x-ratelimit-limit").unwrap_or_default(),
                refilled_in: TimeDelta::seconds(reset - github_now.timestamp() + 1),
            });
        let empty = hourly.is_some_and(|hourly| hourly.remaining == 0);
        let limited = retry_after.is_some() || empty || message.to_lowercase().contains("rate limit");
        let refused = status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::FORBIDDEN && limited;
        Self { refused, retry_after: retry_after.filter(|_| refused), hourly, resource }
    }
}

/// The state of one quota: an installation's, a personal token's, or an App's own.
#[derive(Debug, Default)]
pub struct Limits {
    /// When each pause ends. The one with no bucket stops all calls.
    pauses: BTreeMap<Option<Bucket>, Time>,
    /// The bucket that GitHub last named for each endpoint that Paddock writes to.
    buckets: HashMap<String, Bucket>,
    /// When `core` resets. This is set only while no more than its reserve is left.
    low_until: Option<Time>,
    /// The level of `core` that GitHub last reported, and when it resets.
    level: Option<(Hourly, Time)>,
    /// How many rate-limit responses in a row gave no time to wait.
    refusals_in_a_row: u32,
    /// The last minute's writes and their endpoints. A token bucket would let twice the limit through in a minute.
    writes: VecDeque<(Time, String, Arc<str>)>,
    /// When each tenant's count of calls began, and that count.
    spent: HashMap<Arc<str>, (Time, usize)>,
}

impl Limits {
    /// Returns the pauses that are in force.
    pub fn pauses(&self, now: Time) -> Vec<(Option<Bucket>, Time)> {
        self.pauses.iter().map(|(bucket, until)| (*bucket, *until)).filter(|(_, until)| *until > now).collect()
    }

    fn paused_until(&self, bucket: Bucket, now: Time) -> Option<Time> {
        self.pauses.get(&None).max(self.pauses.get(&Some(bucket))).copied().filter(|until| *until > now)
    }

    /// `endpoint` is [`Request::written_endpoint`].
    fn bucket_of(&self, endpoint: Option<&str>) -> Bucket {
        let expected = if endpoint == Some(JIT_ENDPOINT) { Bucket::Registration } else { Bucket::Core };
        endpoint.and_then(|endpoint| self.buckets.get(endpoint)).copied().unwrap_or(expected)
    }

    pub fn level(&self, now: Time) -> Option<Hourly> {
        self.level.filter(|(_, until)| *until > now).map(|(hourly, _)| hourly)
    }

    pub fn check(&self, bucket: Bucket, now: Time) -> Result<(), ApiError> {
        self.paused_until(bucket, now).map_or(Ok(()), |until| Err(ApiError::RateLimited { until }))
    }

    pub fn check_endpoint(&self, endpoint: Option<&str>, now: Time) -> Result<(), ApiError> {
        self.check(self.bucket_of(endpoint), now)
    }

    /// Lets `request` be sent now, and counts it, or says when it may be.
    pub fn admit(&mut self, request: &Request, now: Time) -> Result<(), ApiError> {
        let bucket = self.bucket_of(request.written_endpoint());
        self.check(bucket, now)?;
        let spares_the_reserve = bucket == Bucket::Core && request.priority == Priority::Background;
        if let Some(until) = self.low_until.filter(|until| *until > now && spares_the_reserve) {
            return Err(ApiError::Throttled { until });
        }
        self.spent.retain(|_, (since, _)| now - *since < TimeDelta::hours(1));
        let own = self.spent.get(&request.tenant).map_or(0, |(_, calls)| *calls);
        if let Some((hourly, until)) = self.level.filter(|(_, until)| *until > now && bucket == Bucket::Core) {
            // The count may reach back before the last reset, but no tenant has spent more than all of them.
            let [remaining, used] = [hourly.remaining, hourly.limit - hourly.remaining].map(|it| it.max(0) as usize);
            if !self.is_within_share(&request.tenant, own.min(used), remaining) {
                return Err(ApiError::Throttled { until });
            }
        }
        if let Some(endpoint) = request.written_endpoint() {
            self.check_write(endpoint, &request.tenant, now)?;
            self.writes.push_back((now, endpoint.into(), request.tenant.clone()));
        }
        if !request.tenant.is_empty() {
            self.spent.entry(request.tenant.clone()).or_insert((now, 0)).1 +=
                usize::from(bucket == Bucket::Core && !request.conditional);
        }
        Ok(())
    }

    /// A tenant that has the quota to itself may use all of it.
    fn is_within_share(&self, tenant: &str, own: usize, free: usize) -> bool {
        tenant.is_empty() || self.spent.keys().all(|other| **other == *tenant) || shares::is_within_share(own, free)
    }

    pub fn check_write(&mut self, endpoint: &str, tenant: &str, now: Time) -> Result<(), ApiError> {
        self.writes.retain(|(at, ..)| now - *at < MINUTE);
        let all = self.writes.iter().filter(|(_, written, _)| written == endpoint);
        let free = WRITES_A_MINUTE.saturating_sub(all.clone().count());
        let is_allowed =
            free > 0 && self.is_within_share(tenant, all.clone().filter(|it| *it.2 == *tenant).count(), free);
        all.map(|(at, ..)| ApiError::Throttled { until: *at + MINUTE })
            .next()
            .filter(|_| !is_allowed)
            .map_or(Ok(()), Err)
    }

    /// Updates the limits from a response, and fails if the call was rate limited.
    pub fn record(&mut self, endpoint: Option<&str>, reported: RateLimitHeaders, now: Time) -> Result<(), ApiError> {
        if let (Some(endpoint), Resource::Known(bucket)) = (endpoint, reported.resource) {
            self.buckets.insert(endpoint.into(), bucket);
        }
        let bucket = self.bucket_of(endpoint);
        let describes_core =
            bucket == Bucket::Core && matches!(reported.resource, Resource::Unnamed | Resource::Known(Bucket::Core));
        if let Some(hourly @ Hourly { remaining, limit, refilled_in }) = reported.hourly.filter(|_| describes_core) {
            self.level = Some((hourly, now + refilled_in.min(LONGEST)));
            self.low_until = (remaining * RESERVE < limit).then(|| now + refilled_in.min(LONGEST));
        }
        let empty_for = reported.hourly.filter(|hourly| hourly.remaining == 0).map(|hourly| hourly.refilled_in);
        if let Some(pause) = empty_for {
            self.pause_for(Some(bucket), pause.max(TimeDelta::seconds(1)), now);
        }
        // A refusal with quota left is for a secondary rate limit, which applies to all calls.
        match (reported.retry_after, reported.refused) {
            (Some(pause), _) => self.pause_for(None, pause.max(TimeDelta::seconds(1)), now),
            (None, true) if empty_for.is_some() => {}
            // Concurrent calls that are refused together raise the backoff only once.
            (None, true) if self.pauses.get(&None).is_some_and(|until| *until > now) => {}
            (None, true) => {
                self.refusals_in_a_row += 1;
                self.pause_for(
                    None,
                    TimeDelta::from_std(AFTER_REFUSAL.delay(self.refusals_in_a_row)).unwrap_or(LONGEST),
                    now,
                );
            }
            (None, false) => self.refusals_in_a_row = 0,
        }
        if reported.refused { self.check(bucket, now) } else { Ok(()) }
    }

    /// Pauses the calls of `bucket`, or all calls for `None`.
    pub fn pause_for(&mut self, bucket: Option<Bucket>, length: TimeDelta, now: Time) {
        let until = now + length.min(LONGEST);
        self.pauses.entry(bucket).and_modify(|end| *end = until.max(*end)).or_insert(until);
    }

    /// Copies the pauses of `other`, and its record of each endpoint's bucket.
    pub fn follow(&mut self, other: &Self, now: Time) {
        self.buckets.clone_from(&other.buckets);
        other.pauses(now).into_iter().for_each(|(bucket, until)| self.pause_for(bucket, until - now, now));
    }

    /// Whether this state is recent enough that dropping it would lose anything.
    pub fn matters_at(&self, now: Time) -> bool {
        let last_write = self.writes.back().map(|(at, ..)| *at);
        let last_pause = self.pauses.values().max().copied();
        last_pause
            .max(self.level.map(|(_, until)| until - LONGEST))
            .max(self.low_until)
            .max(last_write)
            .is_some_and(|at| now - at < LONGEST)
    }
}

#[cfg(test)]
mod tests {
    use http::Method;
    use proptest::prelude::*;

    use super::*;

    const NOW: Time = Time::from_timestamp(1000, 0).unwrap();

    fn reported(status: u16, headers: &[(&'static str, &str)], message: &str) -> RateLimitHeaders {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        RateLimitHeaders::read(StatusCode::from_u16(status).unwrap(), &headers, message, NOW)
    }

    fn pause(limits: &Limits, now: Time) -> i64 {
        limits.paused_until(Bucket::Core, now).map_or(0, |until| (until - now).num_seconds())
    }

    #[test]
    fn waits_as_long_as_github_says() {
        let empty = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")];
        for (reported, refused, seconds) in [
            (reported(200, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1300")], ""), false, 0),
            (reported(403, &[], "Resource not accessible by integration"), false, 0),
            (reported(200, &empty, ""), false, 301),
            (reported(403, &empty, "API rate limit exceeded"), true, 301),
            (reported(429, &[("retry-after", "7")], ""), true, 7),
            (reported(403, &[("retry-after", "4000000000")], ""), true, 3900),
            (reported(403, &[("retry-after", "soon")], "You have exceeded a secondary rate limit."), true, 60),
        ] {
            let mut limits = Limits::default();
            assert_eq!(
                (limits.record(None, reported, NOW).is_err(), pause(&limits, NOW)),
                (refused, seconds),
                "{reported:?}"
            );
        }
    }

    #[test]
    fn backs_off_further_when_github_names_no_time() {
        let (mut limits, mut now, mut pauses) = (Limits::default(), NOW, vec![]);
        for _ in 0..3 {
            assert!(
                limits.record(None, reported(429, &[], ""), now).is_err()
                    && limits.record(None, reported(429, &[], ""), now).is_err()
            );
            pauses.push(pause(&limits, now));
            now += TimeDelta::seconds(pause(&limits, now));
        }
        assert_eq!(pauses, [60, 120, 240]);
    }

    #[test]
    fn the_last_fifth_of_the_quota_is_for_urgent_calls() {
        let urgent = Request::new(Method::GET, "/x");
        let background = Request { priority: Priority::Background, ..urgent.clone() };
        for (remaining, seconds_later, admitted) in [("1000", 0, true), ("999", 0, false), ("999", 301, true)] {
            let headers =
                [("x-ratelimit-limit", "5000"), ("x-ratelimit-remaining", remaining), ("x-ratelimit-reset", "1300")];
            let (mut limits, then) = (Limits::default(), NOW + TimeDelta::seconds(seconds_later));
            limits.record(None, reported(200, &headers, ""), NOW).unwrap();
            assert_eq!(
                (limits.admit(&background, then).is_ok(), limits.admit(&urgent, then).is_ok()),
                (admitted, true)
            );
        }
    }

    #[test]
    fn a_refusal_pauses_the_bucket_that_it_names_and_a_secondary_limit_pauses_both() {
        let empty = |resource| {
            let headers =
                [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300"), ("x-ratelimit-resource", resource)];
            reported(403, &headers, "")
        };
        let jit = Some(JIT_ENDPOINT);
        for (endpoint, reported, open) in [
            (None, empty("core"), [false, true]),
            (jit, empty("actions_runner_registration"), [true, false]),
            (jit, empty("core"), [false, false]),
            (jit, empty("new"), [true, false]),
            (Some("registration-token"), empty("actions_runner_registration"), [true, false]),
            (jit, reported(429, &[("retry-after", "7")], ""), [false, false]),
            (None, reported(403, &[], "You have exceeded a secondary rate limit."), [false, false]),
        ] {
            let mut limits = Limits::default();
            assert!(limits.record(endpoint, reported, NOW).is_err() && limits.check_endpoint(endpoint, NOW).is_err());
            assert_eq!([None, jit].map(|it| limits.check_endpoint(it, NOW).is_ok()), open, "{endpoint:?} {reported:?}");
        }
    }

    #[test]
    fn writes_are_paced_for_each_endpoint() {
        let (mut limits, delete) = (Limits::default(), |id| Request::new(Method::DELETE, format!("/runners/{id}")));
        assert_eq!((0..500).filter(|id| limits.admit(&delete(*id), NOW).is_ok()).count(), WRITES_A_MINUTE);
        assert!(limits.admit(&Request::new(Method::POST, "/runners/generate-jitconfig"), NOW).is_ok());
        assert!(limits.admit(&delete(0), NOW + MINUTE).is_ok());
    }

    proptest! {
        #[test]
        fn whatever_its_headers_a_429_pauses_for_a_bounded_time(values in [" ?-?[0-9]{0,12}|[ -~]{0,9}"; 4]) {
            let names = ["retry-after", "x-ratelimit-remaining", "x-ratelimit-reset", "x-ratelimit-limit"];
            let headers: Vec<_> = names.into_iter().zip(values.iter().map(String::as_str)).collect();
            let mut limits = Limits::default();
            prop_assert!(limits.record(None, reported(429, &headers, ""), NOW).is_err());
            prop_assert!((1..=LONGEST.num_seconds()).contains(&pause(&limits, NOW)));
        }
    }

    #[test]
    fn a_tenant_that_shares_a_quota_leaves_some_for_the_others() {
        let by = |tenant: &str, method| Request { tenant: tenant.into(), ..Request::new(method, "/runners/1") };
        for (method, expected) in [(Method::GET, 3999), (Method::DELETE, 72)] {
            let mut limits = Limits::default();
            limits.admit(&by("quiet", Method::GET), NOW).unwrap();
            let mut call = |tenant, remaining| {
                limits.level = Some((Hourly { remaining, limit: 5000, refilled_in: MINUTE }, NOW + MINUTE));
                limits.admit(&by(tenant, method.clone()), NOW).is_ok()
            };
            let spent = (1..5000).rev().take_while(|remaining| call("greedy", *remaining)).count();
            assert!((expected..=expected + 1).contains(&spent) && call("quiet", 1000), "{method}: {spent}");
        }
    }
}
