//! Finds `buildkite-agent`, and says how to start it for one job.

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use paddock_protocol::{JobAccess, buildkite, text::one_line};
use tokio::time::timeout;

use crate::process::{ChildEvent, ChildStdio, Children};

const NAME: &str = "buildkite-agent";
/// Where the containers of a step's own pod find the program, whatever their image.
pub const SHARED: &str = "/workspace/buildkite-agent";
/// Buildkite's image has this script, which turns variables such as `SSH_PRIVATE_RSA_KEY` into files and runs its arguments.
const SSH_SETUP: &str = "ssh-env-config.sh";
/// This is the first version that reads its token from a pipe.
const OLDEST: [u32; 2] = [3, 133];
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);
const DIRECTORIES: [(&str, &str); 3] = [
    ("BUILDKITE_BUILD_PATH", "/workspace/build"),
    ("BUILDKITE_PLUGINS_PATH", "/workspace/plugins"),
    ("BUILDKITE_SOCKETS_PATH", "/workspace/sockets"),
];

pub struct Program {
    path: PathBuf,
    pub version: String,
}

impl Program {
    /// Running the program also brings it into memory, so that the job need not wait for that.
    pub async fn find(children: &Children) -> Result<Self, String> {
        let path = on_path(NAME).ok_or(format!("there is no {NAME} on the PATH"))?;
        let child = children.spawn(Command::new(&path).arg("--version"), ChildStdio::Pipes);
        let mut child = child.map_err(|error| format!("{} cannot be run: {error}", path.display()))?;
        let Ok(ChildEvent::Line(line)) = timeout(TIME_TO_ANSWER, child.next()).await else {
            return Err(format!("{} does not print its version", path.display()));
        };
        Ok(Self { path, version: version_in(&line)? })
    }

    /// Prepares the workspace of a step's own pod for containers that may each have another user.
    pub fn share(&self) -> io::Result<()> {
        for (_, directory) in DIRECTORIES {
            fs::create_dir_all(directory)
                .and_then(|()| fs::set_permissions(directory, Permissions::from_mode(0o777)))?;
        }
        // The other containers run the program as soon as it has its name.
        let partial = format!("{SHARED}.partial");
        fs::copy(&self.path, &partial).and_then(|_| fs::rename(partial, SHARED))
    }

    /// The program reads the token from its standard input. The pool's own variables win over the defaults here.
    pub fn start_command(&self, access: &JobAccess) -> Command {
        let has_containers = env::var_os(buildkite::CONTAINER_COUNT).is_some();
        let mut command = with_ssh_setup(&self.path);
        command.args(["start", "--token=fd://0", "--reflect-exit-status", "--ping-mode=poll-only", "--spawn=1"]);
        command.args(["--log-format=json", "--log-level=notice"]).args(has_containers.then_some("--kubernetes-exec"));
        command.args(["--endpoint", &access.endpoint, "--acquire-job", &access.job_id, "--name", &access.name]);
        command.args(access.labels.iter().map(|label| format!("--tags={label}")));

        let shell = (has_containers || !Path::new("/bin/bash").exists()).then_some(("BUILDKITE_SHELL", "/bin/sh -ec"));
        let defaults =
            DIRECTORIES.into_iter().chain([("BUILDKITE_BUILD_CHECKOUT_PATH", buildkite::CHECKOUT)]).chain(shell);
        command.envs(defaults.filter(|(name, _)| env::var_os(name).is_none()));
        command
    }
}

pub fn with_ssh_setup(program: &Path) -> Command {
    let Some(script) = on_path(SSH_SETUP) else { return Command::new(program) };
    let mut command = Command::new(script);
    command.arg(program);
    command
}

fn on_path(name: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(name)).find(|path| path.is_file())
}

fn version_in(line: &str) -> Result<String, String> {
    let version =
        line.split([' ', '+', ',']).find(|word| word.starts_with(|c: char| c.is_ascii_digit())).unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers[..] >= OLDEST[..] {
        Ok(version.into())
    } else {
        Err(format!("{NAME} must be version {}.{} or later, and says: {}", OLDEST[0], OLDEST[1], one_line(line, 100)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_would_send_the_pipes_name_as_its_token_is_refused() {
        for (line, expected) in [
            ("buildkite-agent version 3.137.0+x.1a2b", Some("3.137.0")),
            ("buildkite-agent version 4.0.0-beta.2, build 7", Some("4.0.0-beta.2")),
            ("buildkite-agent version 3.99.1+10.abc", None),
            ("something else", None),
        ] {
            assert_eq!(version_in(line).ok().as_deref(), expected);
        }
    }
}
