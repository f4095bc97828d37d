//! Process 1 of the containers that check out and run commands in a step's own pod.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use anyhow::Context;
use nix::sys::stat::{Mode, umask};
use paddock_protocol::{buildkite, layout};
use tokio::time::sleep;

use super::program::{SHARED, with_ssh_setup};
use crate::{
    directory,
    own_process::on_termination,
    process::Children,
    usage::{Cgroup, Publisher},
};

const POLL: Duration = Duration::from_millis(50);
const TIME_TO_END: Duration = Duration::from_secs(2);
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
    let id = env::var(buildkite::CONTAINER_ID).unwrap_or_default();
    if !env::var_os("HOME").is_some_and(|home| directory::is_writable(Path::new(&home))) {
        let home = format!("{}/home-{id}", layout::WORKSPACE);
        fs::create_dir_all(&home).with_context(|| format!("cannot create {home}"))?;
        command.env("HOME", home);
    }
    let publisher = Publisher::start(&if checks_out { "checkout".into() } else { format!("command-{id}") });
    let started = children.start(command.args(["kubernetes-bootstrap", CONNECTION_TIMEOUT]));
    started.with_context(|| format!("{SHARED} cannot be run"))?.1.await?;
    drop(publisher);
    // A full workspace costs only the cause of a failure.
    let _ = File::create(ending(&id, Cgroup::own().oom_kills() > 0));
    // The container stays, so that a shell can enter it while its pod is held.
    terminating.cancelled().await;
    Ok(ExitCode::SUCCESS)
}

/// The file by which a container tells the runner's how its part of the job has ended.
fn ending(id: &str, is_out_of_memory: bool) -> PathBuf {
    format!("{}/sockets/{}-{id}", layout::WORKSPACE, if is_out_of_memory { "out-of-memory" } else { "ended" }).into()
}

/// Whether a process was killed for memory in one of the step's containers. They end just after the job does.
pub async fn any_is_out_of_memory() -> bool {
    let count = env::var(buildkite::CONTAINER_COUNT).ok().and_then(|count| count.parse().ok()).unwrap_or(0u8);
    let ended = |is_out_of_memory| (0..count).filter(|id| ending(&id.to_string(), is_out_of_memory).exists()).count();
    let deadline = Instant::now() + TIME_TO_END;
    while ended(true) == 0 && ended(false) < count.into() && Instant::now() < deadline {
        sleep(POLL).await;
    }
    ended(true) > 0
}
