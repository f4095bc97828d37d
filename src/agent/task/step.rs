//! Execs a step of a task, after adding what only the running pod knows: the commit and the proxy.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::Context;
use paddock_protocol::{layout, text::decoded};

use super::mounted;
use crate::{docker, network};

#[derive(clap::Args)]
pub struct Settings {
    /// Distinguishes this step's files from those of other steps
    #[arg(long)]
    name: String,
    /// Wait for the pod's dockerd
    #[arg(long)]
    docker: bool,
    /// A path in the workspace
    #[arg(long)]
    script: Option<String>,
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn become_step(settings: &Settings) -> anyhow::Result<ExitCode> {
    let own_file = |ending: &str| format!("{}/{}.{ending}", layout::DIRECTORY, settings.name);
    let network = mounted(layout::TASK_NETWORK).unwrap_or_default();
    let mut variables = network::variables(&network, &own_file("pem"))?;
    if settings.docker {
        // An error is ignored, because when steps run as different users, only the first can write the file.
        network::pass_on(&network).unwrap_or_default();
        docker::await_managed_dockerd().await.map_err(anyhow::Error::msg).context("Docker has not started")?;
    }
    if let Ok(commit) = fs::read_to_string(layout::COMMIT) {
        // Git distrusts a directory that another user owns.
        let index: u32 = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
        variables.push(("GIT_CONFIG_COUNT".into(), index.saturating_add(1).to_string()));
        variables.push((format!("GIT_CONFIG_KEY_{index}"), "safe.directory".into()));
        variables.push((format!("GIT_CONFIG_VALUE_{index}"), "*".into()));
        variables.extend(env::var_os("PADDOCK_COMMIT").is_none().then(|| ("PADDOCK_COMMIT".into(), commit)));
    }
    let argv = match &settings.script {
        Some(script) => script_command(&format!("{}/{script}", layout::WORKSPACE), &own_file("script"))?,
        None => settings.command.clone(),
    };
    let (program, arguments) = argv.split_first().context("there is nothing to run")?;
    eprintln!(
        "paddock-agent: {program} cannot be run: {}",
        Command::new(program).args(arguments).envs(variables).exec()
    );
    Ok(127.into())
}

/// Returns the command that runs a script, which need not be executable or have Unix line endings.
fn script_command(path: &str, spare: &str) -> anyhow::Result<Vec<String>> {
    let Ok(text) = String::from_utf8(fs::read(path)?) else { return Ok(vec![path.into()]) };
    let clean = decoded(text.as_bytes()).replace("\r\n", "\n");
    let is_from_windows =
        text.lines().next() != clean.lines().next() || text.split('\n').next().is_some_and(|line| line.ends_with('\r'));
    // The script is converted in place if possible, because scripts find nearby files through `$0`.
    let path = if is_from_windows && fs::write(path, &clean).is_err() {
        fs::write(spare, &clean).map(|()| spare)?
    } else {
        path
    };
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "sh" };
    Ok(interpreter(&clean).unwrap_or(vec![shell, "-e"]).into_iter().chain([path]).map(Into::into).collect())
}

/// Parses the `#!` line as Linux does: a program, and at most one argument.
fn interpreter(script: &str) -> Option<Vec<&str>> {
    let line = script.lines().next()?.strip_prefix("#!")?.trim();
    Some(line.splitn(2, [' ', '\t']).map(str::trim).collect())
}
