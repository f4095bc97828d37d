//! When GitHub will stop taking a version of the runner.

use chrono::{TimeDelta, Utc};
use http::Method;
use serde::Deserialize;

use super::{Access, budget::Priority, error::Error, request::Request};
use crate::api::Time;

/// GitHub gives 30 days' notice.
const RECHECK: TimeDelta = TimeDelta::hours(6);
const AFTER_FAILURE: TimeDelta = TimeDelta::minutes(20);

#[derive(Deserialize)]
struct Schedule {
    registration_deprecates_at: Option<Time>,
    runtime_deprecates_at: Option<Time>,
}

impl Access {
    /// `None` if no date is set, or if this GitHub has no such endpoint, as Enterprise Server has not.
    /// While GitHub does not answer, it is `last_known`.
    pub async fn cut_off(&self, version: &str, last_known: Option<Time>) -> Option<Time> {
        // An agent reported it, and it goes into a URL.
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        version.split('.').all(is_number).then_some(())?;

        // Held across the call, so that pools which start together share one.
        let (known, key) = (self.client.memory.cut_offs.lock().await, version.to_owned());
        if let Some(answer) = known.get(&key) {
            return answer;
        }
        let request = Request::new(Method::GET, self.runners_path(&format!("/deprecations/{version}")));
        let response = self.clone().at(Priority::Background).call(request).await;
        let (answer, keep_for) = match response.and_then(|response| response.json::<Schedule>()) {
            Ok(dates) => {
                (dates.registration_deprecates_at.into_iter().chain(dates.runtime_deprecates_at).min(), RECHECK)
            }
            Err(Error::NotFound) => (None, RECHECK),
            Err(_) => (last_known, AFTER_FAILURE),
        };
        known.keep(key, answer, Utc::now() + keep_for);
        answer
    }
}
