//! The controller's flags that belong to one provider.

use std::collections::BTreeMap;

use paddock_protocol::buildkite;

#[derive(Clone, Debug, clap::Args)]
pub struct ProviderOptions {
    /// The runner image of Buildkite pools that name none
    #[arg(long, env = "PADDOCK_BUILDKITE_IMAGE", default_value = "ghcr.io/buildkite/agent:3")]
    buildkite_image: String,
}

impl ProviderOptions {
    /// The default image for each of the agent's drivers.
    pub fn driver_images(&self) -> BTreeMap<&'static str, String> {
        [(buildkite::DRIVER, self.buildkite_image.clone())].into()
    }
}
