//! Stands in front of dockerd's `runc`, to give every container, `docker exec` and build step the proxy and the private
//! CAs. Docker has no setting for a CA, and its setting for a proxy is read by its own command-line client only.

use std::{
    env, fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::Context;
use paddock_protocol::layout;
use serde_json::{Value, json};

use crate::network;

const DIRECTORY: &str = "/paddock/docker-bin";
/// `/dev` is in memory, so a mount there leaves no empty file in an image that is being built.
const BUNDLE_IN_CONTAINER: &str = "/dev/paddock-ca-bundle.pem";

#[derive(clap::Args)]
pub struct Settings {
    runc: PathBuf,
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Returns the `PATH` under which dockerd, containerd and BuildKit find this program as `runc`.
pub fn install() -> anyhow::Result<(String, String)> {
    let path = env::var("PATH").unwrap_or_default();
    let runc = env::split_paths(&path).map(|directory| directory.join("runc")).find(|runc| runc.is_file());
    let runc = runc.context("dockerd's image has no runc")?;
    let command = shlex::try_join([layout::PROGRAM, "runc", &runc.to_string_lossy(), "--"])?;
    let script = Path::new(DIRECTORY).join("runc");
    fs::create_dir_all(DIRECTORY)
        .and_then(|()| fs::write(&script, format!("#!/bin/sh\nexec {command} \"$@\"\n")))
        .and_then(|()| fs::set_permissions(&script, fs::Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", script.display()))?;
    Ok(("PATH".into(), format!("{DIRECTORY}:{path}")))
}

pub fn become_runc(Settings { runc, arguments }: &Settings) -> anyhow::Result<ExitCode> {
    let value_of = |flag: &str| arguments.windows(2).find(|pair| pair[0] == flag).map(|pair| PathBuf::from(&pair[1]));
    if let Some(file) = value_of("--bundle").map(|bundle| bundle.join("config.json")).or(value_of("--process")) {
        let mut spec = serde_json::from_slice(&fs::read(&file)?)?;
        add_settings(&mut spec, network::for_containers(env::vars_os()));
        fs::write(&file, spec.to_string())?;
    }
    Err(Command::new(runc).args(arguments).exec()).context("runc cannot be run")
}

/// `spec` is that of a container or of one process. A variable that it has already is kept.
fn add_settings(spec: &mut Value, variables: Vec<(String, String)>) {
    let has_bundle = variables.iter().any(|(_, value)| value == layout::DOCKER_CA_BUNDLE);
    if let Some(mounts) = spec.get_mut("mounts").and_then(Value::as_array_mut).filter(|_| has_bundle) {
        let source = layout::DOCKER_CA_BUNDLE;
        mounts.push(
            json!({"destination": BUNDLE_IN_CONTAINER, "source": source, "type": "bind", "options": ["rbind", "ro"]}),
        );
    }
    let pointer = if spec.get("process").is_some() { "/process/env" } else { "/env" };
    let Some(present) = spec.pointer_mut(pointer).and_then(Value::as_array_mut) else { return };
    let name_of = |entry: &Value| Some(entry.as_str()?.split_once('=')?.0.to_lowercase());
    let own: Vec<String> = present.iter().filter_map(name_of).collect();
    for (name, value) in variables.into_iter().filter(|(name, _)| !own.contains(&name.to_lowercase())) {
        present.push(format!("{name}={}", value.replace(layout::DOCKER_CA_BUNDLE, BUNDLE_IN_CONTAINER)).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_and_an_exec_get_the_settings_that_they_lack() {
        let given = [("https_proxy", "http://proxy"), ("no_proxy", "a"), ("SSL_CERT_FILE", layout::DOCKER_CA_BUNDLE)];
        let variables = || given.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let mut process = json!({"env": ["HTTPS_PROXY="]});
        let mut container = json!({"process": process, "mounts": []});
        [&mut process, &mut container].into_iter().for_each(|spec| add_settings(spec, variables()));
        assert_eq!(process, json!({"env": ["HTTPS_PROXY=", "no_proxy=a", "SSL_CERT_FILE=/dev/paddock-ca-bundle.pem"]}));
        assert_eq!(
            (&container["process"], &container["mounts"][0]["source"]),
            (&process, &json!(layout::DOCKER_CA_BUNDLE))
        );
    }
}
