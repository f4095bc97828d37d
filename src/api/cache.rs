//! The `cache` field, and its checks.

use paddock_protocol::{ImageReference, cache::Action};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::review::Review;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Cache {
    /// Images that each pod pulls into its Docker before it takes a job. They need `docker`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub images: Vec<String>,

    /// Public actions whose archives each pod fetches from the store before it takes a job, such as `actions/checkout@v4`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub actions: Vec<String>,
}

impl Cache {
    pub fn actions(&self) -> impl Iterator<Item = Action> {
        self.actions.iter().filter_map(|text| text.parse().ok())
    }

    pub(super) fn check(&self, has_docker: bool, runs_actions: bool, review: &mut Review) {
        for (index, image) in self.images.iter().enumerate() {
            if let Err(message) = image.trim().parse::<ImageReference>() {
                review.refuse(format!("spec.cache.images[{index}]"), message);
            }
        }
        for (index, action) in self.actions.iter().enumerate() {
            if let Err(message) = action.parse::<Action>() {
                review.refuse(format!("spec.cache.actions[{index}]"), format!("{action:?} {message}"));
            }
        }
        if !self.images.is_empty() && !has_docker {
            let cure = "are pulled into the pod's Docker, which this pool lacks; set spec.docker, or remove them";
            review.refuse("spec.cache.images", cure);
        }
        if !runs_actions && (self.images.is_empty() || !self.actions.is_empty()) {
            review.warn("spec.cache", "only its images have an effect, because the pool runs no GitHub Actions");
        }
    }
}
