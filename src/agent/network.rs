//! Gives the runner, its jobs and dockerd the proxy and the private CAs, with no need of root.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use paddock_protocol::{Network, layout, text::decoded};

/// Where Debian, Red Hat, SUSE and Alpine keep their root certificates.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// The variables that name a CA bundle for OpenSSL (which the runner uses), Node, git, curl and Python.
const BUNDLE_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"];
const LOCAL_CERTIFICATES: &str = "/usr/local/share/ca-certificates";
const NEVER_PROXIED: &str = "localhost,127.0.0.1,.svc,.cluster.local";

type Environment = BTreeMap<String, String>;

/// Writes `bundle` if one is needed, and returns what to add to this container's environment.
pub fn variables(network: &Network, bundle: &str) -> anyhow::Result<Vec<(String, String)>> {
    let own: Environment = std::env::vars_os().filter_map(as_text).collect();
    let mut added = proxy_variables(network, &own);
    // `run.sh` would install the local certificates with sudo.
    let update = own.get("RUNNER_UPDATE_CA_CERTS").is_some_and(|value| !value.is_empty());
    let mut extra = if update { certificates_in(Path::new(LOCAL_CERTIFICATES), 3) } else { Vec::new() };
    extra.extend(Some(network.authorities.clone().into_bytes()).filter(|pem| !pem.is_empty()));
    if !extra.is_empty() {
        // The bundle replaces any CA file that the template names, so it must include them all.
        let system = SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok());
        let theirs = BUNDLE_VARIABLES.iter().filter_map(|name| fs::read(own.get(*name)?).ok());
        let parts: Vec<String> = system.into_iter().chain(theirs).chain(extra).map(|file| decoded(&file)).collect();
        fs::write(bundle, parts.join("\n")).with_context(|| format!("cannot write {bundle}"))?;
        added.extend(BUNDLE_VARIABLES.map(|name| (name.into(), bundle.into())));
    }
    Ok(added)
}

/// Picks from a process's variables those that give a container the same proxy and CAs. A CA file is passed on only if
/// it is on the agent's volume, because a container has no other file of the runner's.
pub fn for_containers(own: impl Iterator<Item = (OsString, OsString)>) -> Vec<(String, String)> {
    let is_shared = |(name, value): &(String, String)| {
        matches!(name.to_lowercase().as_str(), "http_proxy" | "https_proxy" | "no_proxy")
            || BUNDLE_VARIABLES.contains(&name.as_str()) && Path::new(value).starts_with(layout::DIRECTORY)
    };
    own.filter_map(as_text).filter(is_shared).collect()
}

fn as_text((name, value): (OsString, OsString)) -> Option<(String, String)> {
    name.into_string().ok().zip(value.into_string().ok())
}

fn certificates_in(directory: &Path, depth: u8) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    // A mounted ConfigMap has a second copy of its files under `..data`.
    let visible =
        entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|entry| entry.path());
    let read = |path: PathBuf| match path.extension() {
        _ if path.is_dir() && depth > 0 => certificates_in(&path, depth - 1),
        Some(extension) if extension.eq_ignore_ascii_case("crt") => fs::read(path).into_iter().collect(),
        _ => Vec::new(),
    };
    visible.flat_map(read).collect()
}

/// Writes the settings to a file for dockerd's container, which cannot call the gateway itself.
pub fn pass_on(network: &Network) -> anyhow::Result<()> {
    fs::write(layout::NETWORK, serde_json::to_vec(network)?)
        .with_context(|| format!("cannot write {}", layout::NETWORK))
}

pub async fn passed_on() -> Network {
    loop {
        // A file that is half written is not JSON yet.
        match fs::read(layout::NETWORK).ok().and_then(|json| serde_json::from_slice(&json).ok()) {
            Some(network) => return network,
            None => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// Returns nothing if the template sets its own proxy. If it sets only `no_proxy`, those hosts are kept.
fn proxy_variables(network: &Network, own: &Environment) -> Vec<(String, String)> {
    let theirs = |name: &str| own.get(name).or(own.get(&name.to_uppercase())).map(String::as_str);
    let proxies = [("http_proxy", &network.http_proxy), ("https_proxy", &network.https_proxy)];
    if proxies.iter().any(|(name, _)| theirs(name).is_some()) || proxies.iter().all(|(_, url)| url.is_none()) {
        return Vec::new();
    }
    let exceptions = [
        network.no_proxy.as_deref(),
        theirs("no_proxy"),
        Some(NEVER_PROXIED),
        theirs("KUBERNETES_SERVICE_HOST"),
        theirs(layout::POD_IP_VARIABLE),
    ];
    let no_proxy = exceptions.into_iter().flatten().filter(|hosts| !hosts.is_empty()).collect::<Vec<_>>().join(",");
    let settings =
        proxies.into_iter().filter_map(|(name, url)| Some((name, url.clone()?))).chain([("no_proxy", no_proxy)]);
    settings.flat_map(|(name, value)| [(name.to_uppercase(), value.clone()), (name.to_owned(), value)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(own: &[(&str, &str)]) -> Environment {
        let network =
            Network { https_proxy: Some("http://proxy".into()), no_proxy: Some("a".into()), ..Network::default() };
        let own = own.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        proxy_variables(&network, &own).into_iter().collect()
    }

    #[test]
    fn the_cluster_is_never_reached_through_the_proxy() {
        let variables =
            given(&[("NO_PROXY", "b"), ("KUBERNETES_SERVICE_HOST", "10.96.0.1"), ("PADDOCK_POD_IP", "10.0.0.7")]);
        assert_eq!(variables.keys().collect::<Vec<_>>(), ["HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy"]);
        assert_eq!(variables["no_proxy"], "a,b,localhost,127.0.0.1,.svc,.cluster.local,10.96.0.1,10.0.0.7");
    }

    #[test]
    fn a_templates_own_proxy_wins_even_if_empty() {
        assert!(given(&[("HTTPS_PROXY", "")]).is_empty());
    }
}
