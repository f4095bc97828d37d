//! Reads a workflow's `options:`, which are flags of `docker create`.

use std::time::Duration;

use anyhow::{Context, bail};
use jiff::SignedDuration;
use paddock_protocol::HealthCheck;

use super::{
    command_line,
    input::{Mount, Variables},
};

/// A job that asks for one of these needs it, and would fail later with a less helpful error.
const PRIVILEGES: [&str; 7] =
    ["--privileged", "--cap-add", "--device", "--security-opt", "--pid", "--userns", "--sysctl"];
const OTHER_MOUNTS: [&str; 2] = ["--mount", "--volumes-from"];
/// These make no difference in a pod, whose containers share a network and have the agent as process 1.
const WITHOUT_EFFECT: [&str; 10] =
    ["--init", "--rm", "--restart", "--network", "--net", "--expose", "--label", "-l", "-t", "--health-start-interval"];

#[derive(Debug, Default)]
pub struct Options {
    pub entrypoint: Option<String>,
    pub user: Option<String>,
    pub directory: Option<String>,
    pub variables: Variables,
    pub mounts: Vec<Mount>,
    pub ports: Vec<String>,
    pub aliases: Vec<String>,
    /// Lines for `/etc/hosts`, each a name and its address.
    pub hosts: Vec<(String, String)>,
    pub health: HealthCheck,
    pub ignored: Vec<String>,
}

impl Options {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let mut options = Self::default();
        let mut words = command_line::split(&text.replace(['\r', '\n'], " ")).into_iter().peekable();
        while let Some(word) = words.next() {
            let (flag, value) = match word.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (word.as_str(), words.next_if(|next| !next.starts_with('-'))),
            };
            options.add(flag, value.unwrap_or_default())?;
        }
        Ok(options)
    }

    fn add(&mut self, flag: &str, value: String) -> anyhow::Result<()> {
        let time = || {
            let parsed = value.parse::<SignedDuration>().ok().and_then(|time| Duration::try_from(time).ok());
            let time = parsed.with_context(|| format!("its option {flag} needs a time such as 10s"))?;
            anyhow::Ok(Some(time).filter(|time| !time.is_zero()))
        };
        match flag {
            "--health-cmd" => self.health.command = Some(HealthCheck::in_a_shell(&value)),
            "--no-healthcheck" => self.health.command = Some(Vec::new()),
            "--health-interval" => self.health.interval = time()?,
            "--health-timeout" => self.health.timeout = time()?,
            "--health-start-period" => self.health.start_period = time()?,
            "--health-retries" => {
                self.health.retries = Some(value.parse().ok().context("its option --health-retries needs a number")?)
            }
            "--entrypoint" => self.entrypoint = Some(value),
            "-u" | "--user" => self.user = Some(value),
            "-w" | "--workdir" => self.directory = Some(value),
            "-e" | "--env" => self.variables.extend(value.split_once('=').map(|(name, it)| (name.into(), it.into()))),
            "-p" | "--publish" => self.ports.push(value),
            "-v" | "--volume" => self.mounts.push(volume(&value)),
            "--name" | "-h" | "--hostname" | "--network-alias" => self.aliases.push(value),
            "--add-host" => self.hosts.extend(value.split_once([':', '=']).map(|(name, it)| (name.into(), it.into()))),
            "--privileged" if value == "false" => {}
            _ if PRIVILEGES.contains(&flag) => bail!(
                "its option {flag} asks for a privilege that this pool's containers do not get; remove the option, or run the job in a pool that sets spec.docker"
            ),
            _ if OTHER_MOUNTS.contains(&flag) => {
                bail!("its option {flag} cannot work in a pod; use volumes: with a directory in the workspace")
            }
            _ if WITHOUT_EFFECT.contains(&flag) => {}
            _ if flag.starts_with('-') => self.ignored.push(flag.into()),
            _ => bail!("its options have a word that belongs to no flag; put double quotes around a value with spaces"),
        }
        Ok(())
    }
}

fn volume(text: &str) -> Mount {
    let (source, target) = match text.split(':').collect::<Vec<_>>()[..] {
        [source, target, ..] if target.starts_with('/') => (Some(source.into()), target),
        [target, ..] => (None, target),
        [] => (None, ""),
    };
    Mount { source_volume_path: source, target_volume_path: target.into() }
}
