//! What Paddock is tested against: a real cluster, simulators of GitHub and Slack, and a stand-in runner.
//!
//! It shares no code with Paddock, so that a mistake in one cannot hide the same mistake in the other.

pub mod alone;
pub mod control;
mod desk;
pub mod flood;
pub mod github;
pub mod node;
mod rsa_parameters;
pub mod runner;
pub mod scaleset_client;
mod slack;

use std::path::PathBuf;

/// Where pods reach the node, and so the simulator.
pub const NODE_IP: &str = "10.77.0.1";

/// Where they reach whatever listens on [`neighbour_socket`].
pub const NEIGHBOUR_PORT: u16 = 7443;

pub fn neighbour_socket() -> PathBuf {
    cluster_directory().join("neighbour.sock")
}

/// Holds the installed tools and the running cluster's files.
pub fn cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"));
    variable("PADDOCK_CACHE").unwrap_or_else(|| user_cache().join("paddock"))
}

/// `TESTBED` names another testbed, beside the usual one.
pub fn suffix() -> String {
    std::env::var("TESTBED").ok().filter(|name| !name.is_empty()).map(|name| format!("-{name}")).unwrap_or_default()
}

pub fn cluster_directory() -> PathBuf {
    cache().join(format!("cluster{}", suffix()))
}

/// Whether a GitHub at `origin` is laid out as github.com, and not as Enterprise Server.
fn has_a_host_for_its_api(origin: &str) -> bool {
    [".ghe.com", "//github.com", "//api.github.com"].iter().any(|ending| origin.ends_with(ending))
}

/// An HTTP client that trusts the certificates in `pem`, and no others.
fn http_trusting(pem: &[u8]) -> reqwest::Result<reqwest::ClientBuilder> {
    let builder = reqwest::Client::builder().timeout(std::time::Duration::from_secs(100));
    Ok(builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?))
}
