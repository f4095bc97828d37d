//! Looks up when GitHub will stop accepting a version of the runner.

use std::convert::Infallible;

use chrono::TimeDelta;
use paddock_api::Time;
use serde::Deserialize;

use crate::{access::Access, error::ApiError, request::Priority};

/// A few checks a day are enough, because GitHub gives 30 days' notice.
const RECHECK: TimeDelta = TimeDelta::hours(6);
const AFTER_FAILURE: TimeDelta = TimeDelta::minutes(20);

/// octocrab's model lacks the first of these dates.
#[derive(Deserialize)]
struct Dates {
    registration_deprecates_at: Option<Time>,
    runtime_deprecates_at: Option<Time>,
}

impl Access {
    /// Returns `None` if no date is set, or if this GitHub lacks the endpoint, as Enterprise Server does.
    /// Returns `last_known` if the call fails.
    pub async fn deprecation(&self, version: &str, last_known: Option<Time>) -> Option<Time> {
        // The version is checked because it comes from an agent, and goes into a URL.
        let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        version.split('.').all(is_number).then_some(())?;

        let ask = async {
            let octocrab = Self { priority: Priority::Background, ..self.clone() }.rest();
            let dates = octocrab.get(self.runners_path(&format!("/deprecations/{version}")), None::<&()>).await;
            let (answer, keep_for) = match dates.map_err(ApiError::from) {
                Ok(Dates { registration_deprecates_at, runtime_deprecates_at }) => {
                    (registration_deprecates_at.into_iter().chain(runtime_deprecates_at).min(), RECHECK)
                }
                Err(ApiError::NotFound) => (None, RECHECK),
                Err(_) => (last_known, AFTER_FAILURE),
            };
            Ok::<_, Infallible>((answer, self.client.now() + keep_for))
        };
        self.client.deprecations.get_or_fetch(&version.to_owned(), ask).await.ok()?
    }
}
