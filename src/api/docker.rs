//! The `docker` field, and its checks.

use k8s_openapi::api::core::v1::Container;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::review::Review;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Docker {
    /// Runs dockerd as an ordinary user in a user namespace, so that a job's builds and containers are not root on the node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rootless: bool,

    /// The MTU of Docker's networks, those that jobs create included. Defaults to the pod's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 576, max = 65535))]
    pub mtu: Option<u32>,

    /// Addresses of mirrors of Docker Hub, such as `https://mirror.example`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub registry_mirrors: Vec<String>,
}

impl Docker {
    /// The flags in a container's `command` and `args`, without the leading words that start dockerd.
    pub fn flags_of(dind: &Container) -> Vec<&String> {
        let starts_it = |word: &&String| matches!(word.rsplit('/').next(), Some("dockerd" | "dockerd-entrypoint.sh"));
        dind.command.iter().chain(&dind.args).flatten().skip_while(starts_it).collect()
    }

    pub(super) fn check(&self, review: &mut Review) {
        let is_plain = |url: Url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@');
        for (index, mirror) in self.registry_mirrors.iter().enumerate() {
            if !Url::parse(mirror).is_ok_and(is_plain) || mirror.trim() != mirror {
                let message = "must be an address with no password in it, such as https://mirror.example";
                review.refuse(format!("spec.docker.registryMirrors[{index}]"), message);
            }
        }
    }

    pub(super) fn check_container(&self, field: &str, dind: &Container, review: &mut Review) {
        let uid = dind.security_context.as_ref().and_then(|context| context.run_as_user);
        let has_rootless_image = dind.image.as_ref().is_some_and(|image| image.contains("rootless"));
        if self.rootless && uid == Some(0) {
            review.refuse(field, "spec.docker.rootless runs dockerd as an ordinary user; remove runAsUser");
        } else if !self.rootless && (uid.is_some_and(|uid| uid != 0) || has_rootless_image) {
            review.refuse(field, "spec.docker runs dockerd as root; for a rootless one, set spec.docker.rootless");
        }
        if self.rootless && !has_rootless_image && dind.image.as_ref().is_some_and(|image| image.ends_with("dind")) {
            review.refuse(format!("{field}.image"), "runs dockerd only as root; use its tag that ends in -rootless");
        }
        if Self::flags_of(dind).first().is_some_and(|word| !word.starts_with('-')) {
            review.refuse(
                format!("{field}.{}", if dind.command.is_some() { "command" } else { "args" }),
                "with spec.docker, Paddock starts dockerd itself; give only its flags in args, or remove spec.docker and this container runs as you wrote it",
            );
        }
    }
}
