//! How to start a process in one of a job's containers.

use std::{
    env, fs,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use anyhow::Context;
use nix::unistd::getuid;
use paddock_protocol::layout;
use serde::{Deserialize, Serialize};

use super::input::Variables;

const PASSWD: &str = "/etc/passwd";
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub command: Vec<String>,
    /// These are added to the variables of the container's image.
    pub variables: Variables,
    pub prepend_path: Vec<String>,
    /// `None` stands for the image's working directory.
    pub directory: Option<PathBuf>,
    /// `USER[:GROUP]`, by names or by numbers. Only root can become another user.
    pub user: Option<String>,
}

impl Launch {
    /// Only a process in the container can call this, because the result depends on the image.
    pub fn to_command(&self) -> anyhow::Result<Command> {
        let (program, arguments) =
            self.command.split_first().context("its image has no command; give it an entrypoint")?;
        let own = self.variables.get("PATH").cloned().or(env::var("PATH").ok()).unwrap_or(DEFAULT_PATH.into());
        // The agent's directory is added, so that a step can run `paddock-agent hold`.
        let path = [&self.prepend_path[..], &[own, layout::DIRECTORY.into()]].concat().join(":");
        let mut command = Command::new(program);
        command.args(arguments).envs(&self.variables).env("PATH", path);
        if let Some(directory) = &self.directory {
            anyhow::ensure!(directory.is_dir(), "the working directory {} does not exist", directory.display());
            // A shell then shows the path as the workflow knows it, and not the target of its link.
            command.current_dir(directory).env("PWD", directory);
        }
        if let Some((uid, gid)) = self.other_user()? {
            command.uid(uid).gid(gid);
        }
        Ok(command)
    }

    /// The user and group to switch to, if the workflow asks for a switch that this process can make.
    pub fn other_user(&self) -> anyhow::Result<Option<(u32, u32)>> {
        let Some(text) = self.user.as_deref().filter(|_| getuid().is_root()) else { return Ok(None) };
        let (user, group) = text.split_once(':').map_or((text, None), |(user, group)| (user, Some(group)));
        let unknown = |name: &str| format!("its image has no user or group named {name}; correct --user");
        let uid = id_in(PASSWD, user).with_context(|| unknown(user))?;
        let gid = match group {
            Some(name) => id_in("/etc/group", name).with_context(|| unknown(name))?,
            // A process that changes its user loses its other groups, and only this one lets it write to the workspace.
            None => workspace_group(),
        };
        Ok(Some((uid, gid)).filter(|_| uid != 0))
    }

    /// Whether the workflow asks for a user that this process is not and cannot become.
    pub fn lacks_its_user(&self) -> bool {
        let wanted = self.user.as_deref().and_then(|text| text.split(':').next());
        !getuid().is_root() && wanted.is_some_and(|user| id_in(PASSWD, user) != Some(getuid().as_raw()))
    }
}

/// The file is read directly, because the C library would load the image's plugins, which a static program cannot use.
fn id_in(file: &str, name: &str) -> Option<u32> {
    let listed = || {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
    };
    name.parse().ok().or((name == "root").then_some(0)).or_else(listed)
}

fn workspace_group() -> u32 {
    fs::metadata(layout::CONTAINER_WORK).map_or(0, |work| work.gid())
}
