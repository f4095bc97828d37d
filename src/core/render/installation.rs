//! What rendering a pod needs to know of the controller.

#[derive(Clone, Debug, Default)]
pub struct Installation {
    pub agent_image: String,
    /// Whether each pool has a copy of a pull secret for `agent_image`.
    pub has_pull_secret: bool,
    pub runner_image: String,
    pub docker_image: String,
    pub git_image: String,
    pub gateway: String,
    pub ca: String,
    /// A hash of the proxy and CA settings that the gateway hands out, if there are any.
    pub network: Option<String>,
}
