//! What rendering a pod needs to know of the controller.

use std::collections::BTreeMap;

use paddock_api::RunnerPoolSpec;

/// The pull secrets of each service account that has any, by namespace and name.
pub type AccountPullSecrets = BTreeMap<(String, String), Vec<String>>;

#[derive(Clone, Debug, Default)]
pub struct Installation {
    pub agent_image: String,
    /// Whether each pool has a copy of a pull secret for `agent_image`.
    pub has_pull_secret: bool,
    /// These are known only if `has_pull_secret` is set.
    pub account_pull_secrets: AccountPullSecrets,
    /// The pull policy of the controller's own container, if the agent comes from that image.
    pub agent_pull_policy: Option<String>,
    /// Whether the cluster gives each pod a uid from its namespace's range and refuses any other, as OpenShift does.
    pub assigns_uids: bool,
    pub runner_image: String,
    /// The default images of the runners that are not GitHub's, by the agent's driver.
    pub driver_images: BTreeMap<&'static str, String>,
    pub docker_image: String,
    pub rootless_docker_image: String,
    pub git_image: String,
    /// The name of the gateway's Service, and its cluster IP.
    pub gateway_host: String,
    pub gateway_ip: Option<String>,
    /// The same for the store.
    pub store_host: String,
    pub store_ip: Option<String>,
    pub ca: String,
    /// A hash of the proxy and CA settings that the gateway hands out, if there are any.
    pub network: Option<String>,
}

impl Installation {
    /// An installation for checking a pool where the real one is not known.
    pub fn example() -> Self {
        let image = || "example".to_owned();
        Self {
            agent_image: image(),
            runner_image: image(),
            docker_image: image(),
            rootless_docker_image: image(),
            ..Self::default()
        }
    }

    pub fn runner_image(&self, spec: &RunnerPoolSpec) -> &str {
        spec.capabilities().driver.and_then(|driver| self.driver_images.get(driver)).unwrap_or(&self.runner_image)
    }
}
