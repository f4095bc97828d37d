//! Checks what a job will need from the pod, before the runner registers and for as long as it is idle.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{sys::statvfs::statvfs, unistd::getuid};
use paddock_protocol::FailureKind;
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{directory::is_writable, docker, listener_state::Unfit};

const INTERVAL: Duration = Duration::from_secs(2);
/// A busy node can be slow to answer, so only a long silence counts as a failure.
const PATIENCE: Duration = Duration::from_secs(30);
const LEAST_ROOM: u64 = 256 << 20;

pub struct Checks {
    work: PathBuf,
    /// The socket of the pod's dockerd, if it has one.
    docker: Option<PathBuf>,
}

impl Checks {
    pub fn new(work: PathBuf, docker: Option<PathBuf>) -> Self {
        Self { work, docker }
    }

    pub fn work(&self) -> &Path {
        &self.work
    }

    pub async fn run(&self) -> Result<(), Unfit> {
        let work = self.work.clone();
        // The check has its own thread, because a call to a network file system can hang.
        let checked = timeout(PATIENCE, spawn_blocking(move || check_work(&work))).await.ok().and_then(Result::ok);
        let silent = || Err(format!("the volume at {} does not answer; check its storage", self.work.display()));
        checked.unwrap_or_else(silent).map_err(|detail| Unfit { fault: FailureKind::Workspace, detail })?;

        let Some(socket) = &self.docker else { return Ok(()) };
        let answer = timeout(PATIENCE, docker::ping(socket)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        answer.map_err(|error| Unfit {
            fault: FailureKind::Docker,
            detail: format!("dockerd has stopped answering at {}: {error}", socket.display()),
        })
    }

    pub async fn first_failure(&self) -> Unfit {
        loop {
            sleep(INTERVAL).await;
            if let Err(unfit) = self.run().await {
                return unfit;
            }
        }
    }
}

/// Without this check the runner would listen, but fail every job with an empty log.
fn check_work(work: &Path) -> Result<(), String> {
    let (shown, uid) = (work.display(), getuid());
    if !is_writable(work) {
        return Err(format!(
            "uid {uid} may not write to {shown}; make the work volume writable by that user, or set fsGroup for a claim"
        ));
    }
    let volume = statvfs(work).map_err(|error| format!("{shown} cannot be read: {error}"))?;
    let [free, size] = [volume.blocks_available(), volume.blocks()].map(|blocks| blocks * volume.fragment_size());
    let has_no_inodes = volume.files() > 0 && volume.files_available() == 0;
    if is_full(free, size) || has_no_inodes {
        let (free, inodes) = (free >> 20, if has_no_inodes { " and no inodes" } else { "" });
        return Err(format!("{shown} has {free} MiB{inodes} free; make room on the work volume, or use a larger one"));
    }
    Ok(())
}

/// A volume that is meant to be small is full only when nine tenths of it are used.
fn is_full(free: u64, size: u64) -> bool {
    free < LEAST_ROOM.min(size / 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_volume_needs_256_mib_and_a_small_one_a_tenth() {
        for (free, size, expected) in
            [(255, 100_000, true), (256, 100_000, false), (5, 64, true), (7, 64, false), (0, 0, false)]
        {
            assert_eq!(is_full(free << 20, size << 20), expected, "{free} of {size}");
        }
    }
}
