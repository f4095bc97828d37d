//! The `hold` field, and its checks.

use std::time::Duration;

use paddock_protocol::JobResult;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GoDuration, Lenient, duration::duration_or, review::Review};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// How long after its job a pod is kept, and how much each extension adds. Defaults to `20m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Lenient<GoDuration>>,

    /// The longest that a pod is kept after its job, whoever asks. Defaults to `6h`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Lenient<GoDuration>>,

    /// The most pods that are held at once. Past it, the oldest hold ends. Defaults to 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub max_pods: Option<u32>,

    /// The results after which a pod is held. Defaults to `[failure]`. With `[]`, only pods that are asked for are held.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 5))]
    pub results: Option<Vec<JobResult>>,
}

impl Hold {
    pub fn duration(&self) -> Duration {
        duration_or(&self.duration, Duration::from_mins(20)).min(self.max())
    }

    pub fn max(&self) -> Duration {
        duration_or(&self.max, Duration::from_hours(6))
    }

    pub fn max_pods(&self) -> usize {
        self.max_pods.unwrap_or(3) as usize
    }

    pub fn applies_to(&self, result: JobResult) -> bool {
        self.results.as_deref().unwrap_or(&[JobResult::Failure]).contains(&result)
    }

    pub(super) fn check(&self, review: &mut Review) {
        let mut length = |field, value| {
            let length = review.read(field, value).map(GoDuration::length);
            if length.is_some_and(|length| length < Duration::from_secs(1)) {
                review.refuse(field, "must be at least 1s; to hold no pod, remove spec.hold");
            }
            length
        };
        let (duration, _) = (length("spec.hold.duration", &self.duration), length("spec.hold.max", &self.max));
        if duration.is_some_and(|duration| duration > self.max()) {
            review.refuse("spec.hold.duration", "is longer than spec.hold.max, which defaults to 6h; raise that too");
        }
    }
}
