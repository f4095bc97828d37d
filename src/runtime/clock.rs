//! The time of day. Timers and intervals use tokio's monotonic clock instead.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use paddock_api::{Time, time::until};

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place that reads the system's clock")]
    pub fn system() -> Self {
        Self::new(Utc::now)
    }

    pub fn now(&self) -> Time {
        self.0()
    }

    /// Returns zero for a time that has passed.
    pub fn until(&self, then: Time) -> Duration {
        until(then, self.now())
    }
}
