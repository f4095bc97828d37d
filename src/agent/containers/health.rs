//! Decides when a service is ready, from its health check and its ports.
//!
//! Docker runs the first check only after a whole interval, and workflows rely on that: while a database sets itself up,
//! it passes its check on a Unix socket and then restarts. So a check is made earlier only once a TCP port is open.

use std::time::Duration;

use paddock_protocol::HealthCheck;

const DEFAULT_TIME: Duration = Duration::from_secs(30);
const DEFAULT_RETRIES: u32 = 3;
/// Docker does not wait for a service with no check, but it is so slow to start the job that many workflows get by.
const TIME_WITHOUT_A_CHECK: Duration = Duration::from_secs(10);
const BETWEEN_EARLY_CHECKS: Duration = Duration::from_millis(500);

/// What the hook does next. All times count from the service's start.
#[derive(Debug, PartialEq)]
pub enum Next {
    Wait,
    Check,
    Ready,
    Unhealthy,
}

pub struct Health {
    pub command: Vec<String>,
    pub timeout: Duration,
    interval: Duration,
    start_period: Duration,
    retries: u32,
    last_check: Option<Duration>,
    /// When Docker would have made its last check.
    last_counted: Duration,
    failures: u32,
}

impl Health {
    pub fn new(check: HealthCheck) -> Self {
        Self {
            command: check.command.unwrap_or_default(),
            timeout: check.timeout.unwrap_or(DEFAULT_TIME),
            interval: check.interval.unwrap_or(DEFAULT_TIME),
            start_period: check.start_period.unwrap_or_default(),
            retries: check.retries.filter(|retries| *retries > 0).unwrap_or(DEFAULT_RETRIES),
            last_check: None,
            last_counted: Duration::ZERO,
            failures: 0,
        }
    }

    /// `port_is_open` is `None` if no TCP port of the service is known.
    pub fn next(&self, now: Duration, port_is_open: Option<bool>) -> Next {
        if self.command.is_empty() {
            return if port_is_open == Some(false) && now < TIME_WITHOUT_A_CHECK { Next::Wait } else { Next::Ready };
        }
        let may_be_early =
            port_is_open == Some(true) && self.last_check.is_none_or(|at| at + BETWEEN_EARLY_CHECKS <= now);
        match self.failures >= self.retries {
            true => Next::Unhealthy,
            false if may_be_early || self.is_due(now) => Next::Check,
            false => Next::Wait,
        }
    }

    /// Only the checks that Docker would have made count, so an early one never makes a service unhealthy sooner.
    pub fn note_failure(&mut self, began: Duration, now: Duration) {
        if self.is_due(began) {
            self.last_counted = now;
            self.failures += u32::from(began >= self.start_period);
        }
        self.last_check = Some(now);
    }

    fn is_due(&self, now: Duration) -> bool {
        self.last_counted.saturating_add(self.interval) <= now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the verdict and its time in seconds, for a service whose port opens and whose check passes at these times.
    fn play(check: &HealthCheck, opens_at: Option<u64>, passes_at: u64) -> (Next, u64) {
        let mut health = Health::new(check.clone());
        for now in (0..).map(|tenths| Duration::from_millis(100 * tenths)) {
            match health.next(now, opens_at.map(|at| now.as_secs() >= at)) {
                Next::Check if now.as_secs() >= passes_at => return (Next::Ready, now.as_secs()),
                Next::Check => health.note_failure(now, now),
                Next::Wait => {}
                verdict => return (verdict, now.as_secs()),
            }
        }
        unreachable!()
    }

    #[test]
    fn a_service_is_ready_no_later_and_unhealthy_no_sooner_than_with_docker() {
        let (none, ten) = (HealthCheck::default(), Some(Duration::from_secs(10)));
        let usual =
            HealthCheck { command: Some(vec!["check".into()]), interval: ten, retries: Some(5), ..none.clone() };
        let slow = HealthCheck { start_period: Some(Duration::from_secs(25)), ..usual.clone() };
        for (check, opens_at, passes_at, expected) in [
            (&usual, Some(3), 1, (Next::Ready, 3)),
            (&usual, Some(3), 42, (Next::Ready, 42)),
            (&usual, None, 1, (Next::Ready, 10)),
            (&usual, Some(3), 99, (Next::Unhealthy, 50)),
            (&slow, Some(99), 99, (Next::Unhealthy, 70)),
            (&none, Some(3), 0, (Next::Ready, 3)),
            (&none, Some(99), 0, (Next::Ready, 10)),
            (&none, None, 0, (Next::Ready, 0)),
        ] {
            assert_eq!(play(check, opens_at, passes_at), expected, "{check:?} {opens_at:?} {passes_at}");
        }
    }
}
