//! GitHub's rules on rate, for one quota. Calling on through a refusal risks a ban.

use std::collections::{BTreeMap, HashMap, VecDeque};

use chrono::TimeDelta;
use http::{HeaderMap, StatusCode};

use super::{error::Error, request::Request};
use crate::api::Time;

/// The longest pause that we take from a header, which bounds the harm of a wrong one.
const LONGEST: TimeDelta = TimeDelta::minutes(65);
/// The share of the hourly quota that is kept for urgent calls: a fifth.
const RESERVE: i64 = 5;
/// An endpoint allows 900 points a minute, a write costs 5, and there are two replicas.
const WRITES_A_MINUTE: usize = 90;
const MINUTE: TimeDelta = TimeDelta::minutes(1);
pub const JIT_ENDPOINT: &str = "generate-jitconfig";

/// One of the hourly allowances that GitHub counts separately for a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bucket {
    Core,
    Registration,
}

impl Bucket {
    /// As `x-ratelimit-resource` has it.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A job or a pod is waiting for it.
    Urgent,
    Background,
}

/// What one response says about the limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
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

impl Signs {
    /// `github_now` is GitHub's clock, which the reset time is given in.
    pub fn read(status: StatusCode, headers: &HeaderMap, message: &str, github_now: Time) -> Self {
        // A rejected call counts as an anonymous one, so its headers describe the quota of our address.
        if status == StatusCode::UNAUTHORIZED {
            return Self::default();
        }
        let resource = headers.get("x-ratelimit-resource").map_or(Resource::Unnamed, |name| {
            name.to_str().ok().and_then(Bucket::named).map_or(Resource::Other, Resource::Known)
        });
        let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok().map(i64::from);
        let retry_after = number("retry-after").map(TimeDelta::seconds);
        // Enterprise Server has limits off by default, and then sends none of these.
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
pub struct Budget {
    /// When each pause ends. The one with no bucket stops all calls.
    pauses: BTreeMap<Option<Bucket>, Time>,
    /// The bucket that GitHub last named for each endpoint that we write to.
    buckets: HashMap<String, Bucket>,
    /// When `core` is refilled, while only its reserve is left.
    low_until: Option<Time>,
    /// The last word on `core`, and when that lapses.
    level: Option<(Hourly, Time)>,
    /// Refusals in a row that came with no time to wait.
    strikes: u32,
    /// The last minute's, each with its endpoint.
    writes: VecDeque<(Time, String)>,
}

impl Budget {
    /// Those in force.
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

    pub fn check(&self, bucket: Bucket, now: Time) -> Result<(), Error> {
        self.paused_until(bucket, now).map_or(Ok(()), |until| Err(Error::RateLimited { until }))
    }

    pub fn check_endpoint(&self, endpoint: Option<&str>, now: Time) -> Result<(), Error> {
        self.check(self.bucket_of(endpoint), now)
    }

    /// Lets `request` be sent now, and counts it, or says when it may be.
    pub fn admit(&mut self, request: &Request, now: Time) -> Result<(), Error> {
        let bucket = self.bucket_of(request.written_endpoint());
        self.check(bucket, now)?;
        let spares_the_reserve = bucket == Bucket::Core && request.priority == Priority::Background;
        if let Some(until) = self.low_until.filter(|until| *until > now && spares_the_reserve) {
            return Err(Error::HeldBack { until });
        }
        let Some(endpoint) = request.written_endpoint() else { return Ok(()) };
        self.writes.retain(|(at, _)| now - *at < MINUTE);
        let mut latest_first = self.writes.iter().rev().filter(|(_, written)| written == endpoint);
        if let Some((at, _)) = latest_first.nth(WRITES_A_MINUTE - 1) {
            return Err(Error::HeldBack { until: *at + MINUTE });
        }
        self.writes.push_back((now, endpoint.into()));
        Ok(())
    }

    /// Takes note of a response, and fails if it was a refusal for rate.
    pub fn record(&mut self, endpoint: Option<&str>, signs: Signs, now: Time) -> Result<(), Error> {
        if let (Some(endpoint), Resource::Known(bucket)) = (endpoint, signs.resource) {
            self.buckets.insert(endpoint.into(), bucket);
        }
        let bucket = self.bucket_of(endpoint);
        let describes_core =
            bucket == Bucket::Core && matches!(signs.resource, Resource::Unnamed | Resource::Known(Bucket::Core));
        if let Some(hourly @ Hourly { remaining, limit, refilled_in }) = signs.hourly.filter(|_| describes_core) {
            self.level = Some((hourly, now + refilled_in.min(LONGEST)));
            self.low_until = (remaining * RESERVE < limit).then(|| now + refilled_in.min(LONGEST));
        }
        let empty_for = signs.hourly.filter(|hourly| hourly.remaining == 0).map(|hourly| hourly.refilled_in);
        if let Some(pause) = empty_for {
            self.pause_for(Some(bucket), pause.max(TimeDelta::seconds(1)), now);
        }
        // Any other refusal is for a secondary limit, which is on all calls.
        match (signs.retry_after, signs.refused) {
            (Some(pause), _) => self.pause_for(None, pause.max(TimeDelta::seconds(1)), now),
            (None, true) if empty_for.is_some() => {}
            // Calls that were under way together earn one strike between them.
            (None, true) if self.pauses.get(&None).is_some_and(|until| *until > now) => {}
            (None, true) => {
                self.strikes += 1;
                self.pause_for(None, TimeDelta::minutes(1 << (self.strikes - 1).min(5)), now);
            }
            (None, false) => self.strikes = 0,
        }
        if signs.refused { self.check(bucket, now) } else { Ok(()) }
    }

    /// With no bucket, it pauses all calls.
    pub fn pause_for(&mut self, bucket: Option<Bucket>, length: TimeDelta, now: Time) {
        let until = now + length.min(LONGEST);
        self.pauses.entry(bucket).and_modify(|end| *end = until.max(*end)).or_insert(until);
    }

    /// Takes on the pauses of `other`, and what it has learnt of the endpoints.
    pub fn follow(&mut self, other: &Self, now: Time) {
        self.buckets.clone_from(&other.buckets);
        other.pauses(now).into_iter().for_each(|(bucket, until)| self.pause_for(bucket, until - now, now));
    }

    /// Whether anything would be lost by forgetting it.
    pub fn matters_at(&self, now: Time) -> bool {
        let last_write = self.writes.back().map(|(at, _)| *at);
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

    fn signs(status: u16, headers: &[(&'static str, &str)], message: &str) -> Signs {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Signs::read(StatusCode::from_u16(status).unwrap(), &headers, message, NOW)
    }

    fn pause(budget: &Budget, now: Time) -> i64 {
        budget.paused_until(Bucket::Core, now).map_or(0, |until| (until - now).num_seconds())
    }

    #[test]
    fn waits_as_long_as_github_says() {
        let empty = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")];
        for (signs, refused, seconds) in [
            (signs(200, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1300")], ""), false, 0),
            (signs(403, &[], "Resource not accessible by integration"), false, 0),
            (signs(200, &empty, ""), false, 301),
            (signs(403, &empty, "API rate limit exceeded"), true, 301),
            (signs(429, &[("retry-after", "7")], ""), true, 7),
            (signs(403, &[("retry-after", "4000000000")], ""), true, 3900),
            (signs(403, &[("retry-after", "soon")], "You have exceeded a secondary rate limit."), true, 60),
        ] {
            let mut budget = Budget::default();
            assert_eq!(
                (budget.record(None, signs, NOW).is_err(), pause(&budget, NOW)),
                (refused, seconds),
                "{signs:?}"
            );
        }
    }

    #[test]
    fn backs_off_further_when_github_names_no_time() {
        let (mut budget, mut now, mut pauses) = (Budget::default(), NOW, vec![]);
        for _ in 0..3 {
            assert!(
                budget.record(None, signs(429, &[], ""), now).is_err()
                    && budget.record(None, signs(429, &[], ""), now).is_err()
            );
            pauses.push(pause(&budget, now));
            now += TimeDelta::seconds(pause(&budget, now));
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
            let (mut budget, then) = (Budget::default(), NOW + TimeDelta::seconds(seconds_later));
            budget.record(None, signs(200, &headers, ""), NOW).unwrap();
            assert_eq!(
                (budget.admit(&background, then).is_ok(), budget.admit(&urgent, then).is_ok()),
                (admitted, true)
            );
        }
    }

    #[test]
    fn a_refusal_pauses_the_bucket_that_it_names_and_a_secondary_limit_pauses_both() {
        let empty = |resource| {
            let headers =
                [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300"), ("x-ratelimit-resource", resource)];
            signs(403, &headers, "")
        };
        let jit = Some(JIT_ENDPOINT);
        for (endpoint, signs, open) in [
            (None, empty("core"), [false, true]),
            (jit, empty("actions_runner_registration"), [true, false]),
            (jit, empty("core"), [false, false]),
            (jit, empty("new"), [true, false]),
            (Some("registration-token"), empty("actions_runner_registration"), [true, false]),
            (jit, signs(429, &[("retry-after", "7")], ""), [false, false]),
            (None, signs(403, &[], "You have exceeded a secondary rate limit."), [false, false]),
        ] {
            let mut budget = Budget::default();
            assert!(budget.record(endpoint, signs, NOW).is_err() && budget.check_endpoint(endpoint, NOW).is_err());
            assert_eq!([None, jit].map(|it| budget.check_endpoint(it, NOW).is_ok()), open, "{endpoint:?} {signs:?}");
        }
    }

    #[test]
    fn writes_are_paced_for_each_endpoint() {
        let (mut budget, delete) = (Budget::default(), |id| Request::new(Method::DELETE, format!("/runners/{id}")));
        assert_eq!((0..500).filter(|id| budget.admit(&delete(*id), NOW).is_ok()).count(), WRITES_A_MINUTE);
        assert!(budget.admit(&Request::new(Method::POST, "/runners/generate-jitconfig"), NOW).is_ok());
        assert!(budget.admit(&delete(0), NOW + MINUTE).is_ok());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_its_headers_a_429_pauses_for_a_bounded_time(values in [" ?-?[0-9]{0,12}|[ -~]{0,9}"; 4]) {
            let names = ["retry-after", "x-ratelimit-remaining", "x-ratelimit-reset", "x-ratelimit-limit"];
            let headers: Vec<_> = names.into_iter().zip(values.iter().map(String::as_str)).collect();
            let mut budget = Budget::default();
            prop_assert!(budget.record(None, signs(429, &headers, ""), NOW).is_err());
            prop_assert!((1..=LONGEST.num_seconds()).contains(&pause(&budget, NOW)));
        }
    }
}
