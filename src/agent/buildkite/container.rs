//! Process 1 of the containers that check out and run commands in a step's own pod.

use std::{
    env,
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::Context;
use nix::sys::stat::{Mode, umask};
use paddock_protocol::{buildkite, layout};
use tokio::time::sleep;

use super::program::{SHARED, with_ssh_setup};
use crate::{own_process::on_termination, process::Children};

const POLL: Duration = Duration::from_millis(50);
/// The controller gives a pod 15 minutes to start all of its containers.
const CONNECTION_TIMEOUT: &str = "--kubernetes-bootstrap-connection-timeout=20m";

pub async fn run() -> anyhow::Result<ExitCode> {
    // Once the job runs, SIGTERM is ignored, and the runner's container decides when it must stop.
    let (terminating, children) = (on_termination()?, Children::adopt()?);
    while !Path::new(SHARED).exists() {
        if terminating.run_until_cancelled(sleep(POLL)).await.is_none() {
            return Ok(ExitCode::SUCCESS);
        }
    }
    let checks_out = env::var(buildkite::PHASES).is_ok_and(|phases| phases.ends_with("checkout"));
    let mut command = if checks_out { with_ssh_setup(Path::new(SHARED)) } else { Command::new(SHARED) };
    if checks_out {
        // The containers that follow may have other users.
        umask(Mode::empty());
    }
    // The agent's directory is added, so that a step can run `paddock-agent hold`.
    command.envs(env::var("PATH").map(|path| ("PATH", format!("{path}:{}", layout::DIRECTORY))));
    let started = children.start(command.args(["kubernetes-bootstrap", CONNECTION_TIMEOUT]));
    Ok(started.with_context(|| format!("{SHARED} cannot be run"))?.1.await?.as_a_shell_would_say().into())
}
