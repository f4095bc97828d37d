//! How long to wait after failures in a row.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// A wait that doubles with each failure.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const fn seconds(first: u64, longest: u64) -> Self {
        Self { first: Duration::from_secs(first), longest: Duration::from_secs(longest) }
    }

    /// The wait after `failures` failures in a row, of which the first counts as 1.
    pub fn delay(self, failures: u32) -> Duration {
        self.builder().build().take(failures.clamp(1, 32) as usize).last().unwrap_or(self.longest)
    }

    /// The same delays with no limit on attempts, for `backon`'s retry loops.
    pub fn builder(self) -> ExponentialBuilder {
        ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest).without_max_times()
    }
}
