//! What Paddock is tested against: a real cluster, a GitHub simulator and a stand-in runner.
//!
//! It shares no code with Paddock, so that a mistake in one cannot hide the same mistake in the other.

pub mod control;
pub mod github;
pub mod node;
pub mod runner;

use std::path::PathBuf;

/// Where pods reach the node, and so the simulator.
pub const NODE_IP: &str = "10.77.0.1";

/// Holds the installed tools and the running cluster's files.
pub fn cache() -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let user_cache =
        || variable("XDG_CACHE_HOME").unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"));
    variable("PADDOCK_CACHE").unwrap_or_else(|| user_cache().join("paddock"))
}

pub fn cluster_directory() -> PathBuf {
    cache().join("cluster")
}

/// An HTTP client for loopback and the node. The stand-in's image has no CA bundle to load.
fn plain_http() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(std::time::Duration::from_secs(100)).build()
}
