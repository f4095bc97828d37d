//! What Paddock is tested against: a real cluster, simulators of GitHub, Buildkite and Slack, and a stand-in runner.
//!
//! It shares no code with Paddock, so that a mistake in one cannot hide the same mistake in the other.

pub mod alone;
mod buildkite;
pub mod control;
mod control_server;
pub mod flood;
pub mod github;
pub mod in_process;
pub mod injector;
pub mod node;
pub mod replay;
mod rsa_parameters;
pub mod runner;
pub mod scaleset_client;
mod simulators;
mod slack;
pub mod workflow;

use std::{cell::RefCell, path::PathBuf, sync::LazyLock, time::Instant};

use chrono::{DateTime, Utc};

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

thread_local! {
    /// The name of the testbed that this thread uses. It is empty for the usual one.
    pub static TESTBED: RefCell<String> = RefCell::new(std::env::var("TESTBED").unwrap_or_default());
}

pub fn suffix() -> String {
    TESTBED.with_borrow(|name| if name.is_empty() { String::new() } else { format!("-{name}") })
}

/// The simulators' clock. It is the time of day, unless a test has paused tokio's clock and moved that on.
pub fn now() -> DateTime<Utc> {
    // The time of day is read once, so that time stands quite still while tokio's clock does.
    static START: LazyLock<(DateTime<Utc>, Instant)> = LazyLock::new(|| (Utc::now(), Instant::now()));
    let ((time_of_day, start), now) = (*START, tokio::time::Instant::now().into_std());
    time_of_day + now.saturating_duration_since(start) - start.saturating_duration_since(now)
}

pub fn cluster_directory() -> PathBuf {
    cache().join(format!("cluster{}", suffix()))
}

/// A client for the testbed that the calling thread uses.
pub async fn kubernetes() -> anyhow::Result<kube::Client> {
    let kubeconfig = kube::config::Kubeconfig::read_from(cluster_directory().join("kubeconfig"))?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    // A refused eviction is a 429, which kube would repeat.
    (config.default_retry, config.proxy_url) = (false, None);
    Ok(config.try_into()?)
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
