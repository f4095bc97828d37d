//! When to refresh a token, and when to try again. `chance` is a random number from 0 to 1.

use chrono::TimeDelta;

use crate::api::{Reason, Time};

/// Between 45% and 55% of the token's life, so that pools made together drift apart.
pub fn refresh_at(now: Time, expires_at: Time, chance: f64) -> Time {
    // The floor keeps a GitHub that issues dead tokens from being called in a tight loop.
    let life = (expires_at - now).clamp(TimeDelta::seconds(4), TimeDelta::hours(2));
    now + share(life, 0.45 + chance / 10.0)
}

/// Failures in a row for one reason.
#[derive(Clone, Copy, Debug)]
pub struct Streak {
    reason: Reason,
    since: Time,
    length: u32,
}

impl Streak {
    pub fn extend(earlier: Option<Self>, reason: Reason, now: Time) -> Self {
        match earlier {
            Some(earlier) if earlier.reason == reason => Self { length: earlier.length.saturating_add(1), ..earlier },
            // A passing fault is no sign that anybody is at work on the lasting one.
            Some(earlier) if earlier.reason.is_transient() || reason.is_transient() => {
                Self { reason, length: 1, ..earlier }
            }
            _ => Self { reason, since: now, length: 1 },
        }
    }

    pub fn retry_at(self, now: Time, chance: f64) -> Time {
        let seconds = match self.reason {
            // These are cured at GitHub, which tells us nothing. While someone is likely to be at
            // it, we look often.
            Reason::AppNotInstalled | Reason::OrganizationNotFound | Reason::PermissionDenied
                if now - self.since < TimeDelta::minutes(15) =>
            {
                2
            }
            _ => (1 << (self.length - 1).min(6)).min(60),
        };
        now + share(TimeDelta::seconds(seconds), 0.75 + chance / 4.0)
    }
}

fn share(whole: TimeDelta, part: f64) -> TimeDelta {
    TimeDelta::milliseconds((whole.num_milliseconds() as f64 * part).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::UNIX_EPOCH;

    #[test]
    fn refreshes_at_about_half_life() {
        let at = |life, chance| (refresh_at(NOW, NOW + TimeDelta::seconds(life), chance) - NOW).num_seconds();
        assert_eq!([at(3600, 0.0), at(3600, 1.0), at(-5, 0.5), at(1 << 33, 0.5)], [1620, 1980, 2, 3600]);
    }

    fn waits(reason: Reason, count: usize) -> Vec<i64> {
        let (mut now, mut streak) = (NOW, None);
        let mut fail = || {
            let wait = streak.insert(Streak::extend(streak, reason, now)).retry_at(now, 1.0) - now;
            now += wait;
            wait.num_seconds()
        };
        (0..count).map(|_| fail()).collect()
    }

    #[test]
    fn backs_off_to_a_minute() {
        assert_eq!(waits(Reason::GitHubUnavailable, 8), [1, 2, 4, 8, 16, 32, 60, 60]);
    }

    #[test]
    fn a_rate_limit_does_not_restart_the_close_watch() {
        let later = NOW + TimeDelta::hours(1);
        let first = Streak::extend(None, Reason::PermissionDenied, NOW);
        let limited = Streak::extend(Some(first), Reason::RateLimited, later);
        assert_eq!(Streak::extend(Some(limited), Reason::PermissionDenied, later).since, NOW);
    }

    #[test]
    fn watches_closely_for_a_quarter_of_an_hour_for_a_cure_at_github() {
        let waits = waits(Reason::AppNotInstalled, 451);
        assert_eq!((waits[0], waits[449], waits[450]), (2, 2, 60));
    }
}
