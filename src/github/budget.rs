//! GitHub's rules for a client that has been rate limited. Calling on regardless risks a ban.

use chrono::TimeDelta;
use http::{HeaderMap, StatusCode};

use super::error::Error;
use crate::api::Time;

/// The longest pause that we take from a header, which bounds the harm of a wrong one.
const LONGEST: TimeDelta = TimeDelta::minutes(65);

/// What one response says about the limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signs {
    refused: bool,
    retry_after: Option<TimeDelta>,
    /// How long until the quota is refilled, if it is empty.
    empty_for: Option<TimeDelta>,
}

impl Signs {
    /// `github_now` is GitHub's clock, which the reset time is given in.
    pub fn read(status: StatusCode, headers: &HeaderMap, message: &str, github_now: Time) -> Self {
        let number = |name| headers.get(name)?.to_str().ok()?.trim().parse::<u32>().ok().map(i64::from);
        let retry_after = number("retry-after").map(TimeDelta::seconds);
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let empty_for = reset.map(|reset| TimeDelta::seconds(reset - github_now.timestamp() + 1));
        let limited = retry_after.is_some() || empty_for.is_some() || message.to_lowercase().contains("rate limit");
        let refused = status == StatusCode::TOO_MANY_REQUESTS || status == StatusCode::FORBIDDEN && limited;
        Self { refused, retry_after: retry_after.filter(|_| refused), empty_for }
    }
}

/// The state of one quota: an installation's, a personal token's, or an App's own.
#[derive(Debug, Default)]
pub struct Budget {
    paused_until: Option<Time>,
    /// Refusals in a row that came with no time to wait.
    strikes: u32,
}

impl Budget {
    pub fn admit(&self, now: Time) -> Result<(), Error> {
        self.paused_until.filter(|until| *until > now).map_or(Ok(()), |until| Err(Error::RateLimited { until }))
    }

    /// Takes note of a response, and fails if it was a refusal for rate.
    pub fn record(&mut self, signs: Signs, now: Time) -> Result<(), Error> {
        let stated = signs.retry_after.max(signs.empty_for);
        let pause = match (stated, signs.refused) {
            (Some(pause), _) => pause.clamp(TimeDelta::seconds(1), LONGEST),
            // Calls that were under way together earn one strike between them.
            (None, true) if self.admit(now).is_err() => TimeDelta::zero(),
            (None, true) => {
                self.strikes += 1;
                TimeDelta::minutes(1 << (self.strikes - 1).min(5))
            }
            (None, false) => {
                self.strikes = 0;
                return Ok(());
            }
        };
        self.paused_until = self.paused_until.max(Some(now + pause));
        if signs.refused { self.admit(now) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::from_timestamp(1000, 0).unwrap();

    fn signs(status: u16, headers: &[(&'static str, &str)], message: &str) -> Signs {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Signs::read(StatusCode::from_u16(status).unwrap(), &headers, message, NOW)
    }

    fn pause(budget: &Budget, now: Time) -> i64 {
        if let Err(Error::RateLimited { until }) = budget.admit(now) { (until - now).num_seconds() } else { 0 }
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
            assert_eq!((budget.record(signs, NOW).is_err(), pause(&budget, NOW)), (refused, seconds), "{signs:?}");
        }
    }

    #[test]
    fn backs_off_further_when_github_names_no_time() {
        let (mut budget, mut now, mut pauses) = (Budget::default(), NOW, vec![]);
        for _ in 0..3 {
            assert!(
                budget.record(signs(429, &[], ""), now).is_err() && budget.record(signs(429, &[], ""), now).is_err()
            );
            pauses.push(pause(&budget, now));
            now += TimeDelta::seconds(pause(&budget, now));
        }
        assert_eq!(pauses, [60, 120, 240]);
    }
}
