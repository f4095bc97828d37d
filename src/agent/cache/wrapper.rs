//! Stands in for the runner's Node.js. It tells the relay how the step would reach GitHub, and starts the real program
//! with the relay's address. If the relay does not answer, the step runs as it would without Paddock.
//!
//! Its settings are in a file beside it, because `externals` is all that a job's containers are sure to have.

use std::{
    env, fs, io,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Context;
use paddock_protocol::{Network, layout};
use serde::{Deserialize, Serialize};

use crate::directory::{copy_contents, is_writable};

pub const STEP_ROUTE: &str = "/paddock/step";
const NAME: &str = "node";
const REAL: &str = "node.real";
const SETTINGS: &str = "node.json";
const RESULTS_URL: &str = "ACTIONS_RESULTS_URL";
/// A step that sets this keeps GitHub's cache.
const SKIP_VARIABLE: &str = "PADDOCK_SKIP_CACHE";
const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub relay: String,
    /// Other pods can reach the relay, and lack this.
    pub secret: String,
}

/// What a step would have called GitHub with.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub results_url: String,
    pub token: String,
    pub network: Network,
}

fn programs(externals: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = fs::read_dir(externals).into_iter().flatten().flatten();
    let of_node = versions.filter(|entry| entry.file_name().to_string_lossy().starts_with(NAME));
    of_node.map(|entry| entry.path().join("bin").join(NAME)).filter(|program| program.is_file())
}

/// Whether the wrapper can be installed in the runner's own directory. Otherwise the runner must run from a mirror.
pub fn fits_into(image: &Path) -> bool {
    programs(&image.join("externals")).all(|program| program.parent().is_some_and(is_writable))
}

pub(super) fn install(settings: &Settings, image: &Path, home: &Path) -> anyhow::Result<()> {
    let externals = home.join("externals");
    // Links into the image would lead nowhere in a container that mounts the mirror's directory.
    if home != image && externals.is_symlink() {
        let unfinished = home.join("externals.copy");
        fs::create_dir(&unfinished)?;
        copy_contents(&image.join("externals"), &unfinished).context("cannot copy externals")?;
        fs::remove_file(&externals).and_then(|()| fs::rename(unfinished, &externals))?;
    }
    for directory in [externals.as_path(), Path::new(layout::EXTERNALS)] {
        wrap_all(directory, env::current_exe()?, settings)?;
    }
    Ok(())
}

/// An image may make one version a link to another. Links come last, and one that leads to a wrapper stays as it is.
fn wrap_all(externals: &Path, mut wrapper: PathBuf, settings: &Settings) -> anyhow::Result<()> {
    let mut all: Vec<PathBuf> = programs(externals).collect();
    all.sort_by_key(|program| program.is_symlink());
    for program in all {
        if !program.canonicalize()?.with_file_name(REAL).exists() && !program.with_file_name(REAL).exists() {
            wrap(&program, &wrapper, settings).with_context(|| format!("cannot replace {}", program.display()))?;
            wrapper = program;
        }
    }
    Ok(())
}

/// The real program is moved last, so that a full disk leaves it where it is.
fn wrap(program: &Path, wrapper: &Path, settings: &Settings) -> io::Result<()> {
    let [real, file, new] = [REAL, SETTINGS, "node.new"].map(|name| program.with_file_name(name));
    fs::write(&file, serde_json::to_vec(settings)?)?;
    fs::set_permissions(file, fs::Permissions::from_mode(0o644))?;
    fs::hard_link(wrapper, &new).or_else(|_| fs::copy(wrapper, &new).map(drop))?;
    fs::rename(program, real)?;
    fs::rename(new, program)
}

/// Returns this program's path, if it has been started as Node.js. The path is the runner's own, so it needs no `/proc`.
pub fn own_path() -> Option<PathBuf> {
    let named = env::args_os().next().map(PathBuf::from).filter(|path| path.with_file_name(REAL).exists());
    named.or(env::current_exe().ok()).filter(|path| path.ends_with(NAME))
}

pub async fn become_node(own_path: &Path) -> anyhow::Result<ExitCode> {
    let mut node = Command::new(own_path.with_file_name(REAL));
    node.arg0(own_path).args(env::args_os().skip(1));
    if let Some(relay) = introduce_step(own_path).await {
        node.envs(proxy_exception(&relay)).env(RESULTS_URL, format!("{relay}/"));
    }
    Err(node.exec()).context("the runner's Node.js cannot be run")
}

/// Returns the relay's address, if the step is to use it.
async fn introduce_step(own_path: &Path) -> Option<String> {
    // The relay could not call GitHub as a step with its own rules for TLS does.
    let has_own_trust = variable("node_tls_reject_unauthorized").is_some_and(|it| it == "0")
        || variable("node_options").is_some_and(|it| it.contains("--use-openssl-ca") || it.contains("--use-system-ca"));
    if has_own_trust || variable(SKIP_VARIABLE).is_some_and(|it| !matches!(it.as_str(), "false" | "0")) {
        return None;
    }
    let Settings { relay, secret } = serde_json::from_slice(&fs::read(own_path.with_file_name(SETTINGS)).ok()?).ok()?;
    // A step that starts Node.js again has the relay's address already.
    let results_url = env::var(RESULTS_URL).ok().filter(|url| !url.is_empty() && !url.starts_with(&relay))?;
    let authorities = env::var_os("NODE_EXTRA_CA_CERTS").and_then(|file| fs::read_to_string(file).ok());
    let network = Network {
        http_proxy: variable("http_proxy"),
        https_proxy: variable("https_proxy"),
        no_proxy: variable("no_proxy"),
        authorities: authorities.unwrap_or_default(),
    };
    let step = Step { results_url, token: env::var("ACTIONS_RUNTIME_TOKEN").ok()?, network };
    let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().timeout(TIMEOUT).build().ok()?;
    let response = http.post(format!("{relay}{STEP_ROUTE}")).bearer_auth(secret).json(&step).send().await.ok()?;
    response.status().is_success().then_some(relay)
}

fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_uppercase()].into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()))
}

/// A proxy could not reach the relay. Clients differ in which spelling of the variable they read.
fn proxy_exception(relay: &str) -> Vec<(&'static str, String)> {
    let has_proxy = ["http_proxy", "https_proxy", "all_proxy"].into_iter().any(|name| variable(name).is_some());
    let host = reqwest::Url::parse(relay).ok().and_then(|url| url.host_str().map(String::from)).filter(|_| has_proxy);
    let Some(host) = host else { return Vec::new() };
    let with_host = |name| {
        let theirs = env::var(name).ok().or(variable("no_proxy")).filter(|hosts| !hosts.is_empty());
        (name, theirs.map_or(host.clone(), |hosts| if hosts == "*" { hosts } else { format!("{hosts},{host}") }))
    };
    ["no_proxy", "NO_PROXY"].map(with_host).into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn every_name_of_node_leads_to_the_wrapper_and_that_to_the_real_program() {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        for version in ["node12", "node20", "node24", "node26"] {
            fs::create_dir_all(at(version).join("bin")).unwrap();
        }
        for (file, text) in
            [("wrapper", "wrapper"), ("system", "26"), ("node20/bin/node", "20"), ("node24/bin/node", "24")]
        {
            fs::write(at(file), text).unwrap();
        }
        for (target, link) in
            [("node20", "node16"), ("../../node24/bin/node", "node12/bin/node"), ("../../system", "node26/bin/node")]
        {
            symlink(target, at(link)).unwrap();
        }
        wrap_all(root.path(), at("wrapper"), &Settings { relay: String::new(), secret: String::new() }).unwrap();
        for (version, real) in
            [("node12", "24"), ("node16", "20"), ("node20", "20"), ("node24", "24"), ("node26", "26")]
        {
            let program = at(version).join("bin/node").canonicalize().unwrap();
            let found = [program.clone(), program.with_file_name(REAL)].map(|file| fs::read_to_string(file).unwrap());
            assert_eq!(found, ["wrapper", real], "{version}");
        }
    }
}
