//! The sidecar that makes this pod's directory on each shared volume, and removes it at the pod's end.
//!
//! A pod that dies with its node removes nothing, so each sidecar also removes the directories
//! whose heartbeat has stopped.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use paddock_protocol::layout::{POD_DATA, POD_DIRECTORY_PREFIX, POD_UID_VARIABLE};
use tokio::time::sleep;
use tracing::warn;

use crate::own_process::on_termination;

const HEARTBEAT: &str = "heartbeat";
const INTERVAL: Duration = Duration::from_mins(1);
/// GitHub fails the job of an unresponsive runner long before this time has passed.
const ABANDONED_AFTER: Duration = Duration::from_mins(30);

#[derive(clap::Args)]
pub struct Settings {
    /// Only make the directories
    #[arg(long)]
    prepare: bool,
    volumes: Vec<PathBuf>,
}

pub async fn run(settings: &Settings) -> anyhow::Result<ExitCode> {
    let uid = std::env::var(POD_UID_VARIABLE).with_context(|| format!("{POD_UID_VARIABLE} is not set"))?;
    let own: Vec<PathBuf> =
        settings.volumes.iter().map(|volume| volume.join(format!("{POD_DIRECTORY_PREFIX}{uid}"))).collect();
    let terminating = on_termination()?;
    // Where this user may not write, the kubelet creates the directory, and an init container can chown it.
    for_each(&own, "make", prepare);
    if settings.prepare {
        return Ok(ExitCode::SUCCESS);
    }
    let volumes = settings.volumes.clone();
    // Removal runs in a thread, so that a slow one delays neither the heartbeat nor the pod's termination.
    std::thread::spawn(move || {
        loop {
            for volume in &volumes {
                for_each(&abandoned(volume, SystemTime::now()), "remove", remove);
            }
            std::thread::sleep(INTERVAL);
        }
    });
    while terminating.run_until_cancelled(sleep(INTERVAL)).await.is_some() {
        for_each(&own, "mark", beat);
    }
    for_each(&own, "remove", remove);
    Ok(ExitCode::SUCCESS)
}

fn for_each(directories: &[PathBuf], verb: &str, action: fn(&Path) -> io::Result<()>) {
    for directory in directories {
        if let Err(error) = action(directory) {
            warn!("cannot {verb} {}: {error}", directory.display());
        }
    }
}

fn prepare(directory: &Path) -> io::Result<()> {
    let data = directory.join(POD_DATA);
    fs::create_dir_all(&data)?;
    beat(directory)?;
    // The directory is writable by all, like an emptyDir, because the pod's containers can have different users.
    fs::set_permissions(data, Permissions::from_mode(0o777))
}

fn beat(directory: &Path) -> io::Result<()> {
    fs::write(directory.join(HEARTBEAT), "Paddock removes this directory when this file is 30 minutes old.\n")
}

/// Lists the directories with an old heartbeat. A directory with none may not be Paddock's, and is left alone.
fn abandoned(volume: &Path, now: SystemTime) -> Vec<PathBuf> {
    let has_stopped = |directory: &PathBuf| {
        let last = fs::symlink_metadata(directory.join(HEARTBEAT)).and_then(|file| file.modified());
        last.is_ok_and(|last| last + ABANDONED_AFTER < now)
    };
    let entries = fs::read_dir(volume).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(POD_DIRECTORY_PREFIX)
            && entry.file_type().is_ok_and(|it| it.is_dir())
    });
    ours.map(|entry| entry.path()).filter(has_stopped).collect()
}

/// The heartbeat is removed last, so that another pod finishes a removal that is interrupted.
fn remove(directory: &Path) -> io::Result<()> {
    let data = directory.join(POD_DATA);
    // Some tools, such as Go with its module cache, create directories that their owner may not write to.
    for entry in walkdir::WalkDir::new(&data).follow_root_links(false).into_iter().flatten() {
        if entry.file_type().is_dir() {
            // If this call fails, the removal below reports the error.
            let _ = fs::set_permissions(entry.path(), Permissions::from_mode(0o700));
        }
    }
    let unless_gone = |error: io::Error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) };
    fs::remove_dir_all(data).or_else(unless_gone)?;
    fs::remove_dir_all(directory).or_else(unless_gone)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_directory_whose_heartbeat_has_stopped_is_abandoned() {
        let volume = tempfile::tempdir().unwrap();
        let [pod, foreign, unmarked] = ["paddock-1", "cache", "paddock-2"].map(|name| volume.path().join(name));
        for directory in [&pod, &foreign] {
            prepare(directory).unwrap();
        }
        fs::create_dir(unmarked).unwrap();
        let after = |minutes| abandoned(volume.path(), SystemTime::now() + Duration::from_mins(minutes));
        assert_eq!((after(29), after(31)), (vec![], vec![pod]));
    }

    #[test]
    fn a_removal_follows_no_link_that_a_job_has_left() {
        let volume = tempfile::tempdir().unwrap();
        let (pod, other) = (volume.path().join("paddock-1"), volume.path().join("paddock-2"));
        for directory in [&pod, &other] {
            prepare(directory).unwrap();
        }
        std::os::unix::fs::symlink(&other, pod.join("data/link")).unwrap();
        remove(&pod).unwrap();
        let mode = fs::metadata(other.join(POD_DATA)).unwrap().permissions().mode();
        assert_eq!((pod.exists(), mode & 0o777), (false, 0o777));
    }
}
