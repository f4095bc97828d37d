//! Fetches `cache.images` and `cache.actions` before the runner listens. What cannot be had is left to the job.

use std::{path::Path, process::Command, time::Duration};

use futures::{StreamExt, stream};
use http::Method;
use nix::sys::signal::Signal;
use paddock_protocol::{
    cache::{Action, Archive},
    layout,
};
use tokio::{fs, io::AsyncWriteExt, time::timeout};
use tracing::warn;

use super::store::{accepted, no_answer};
use crate::{
    gateway::GatewayClient,
    process::{ChildStdio, Children},
};

const ARCHIVE_VARIABLE: &str = "ACTIONS_RUNNER_ACTION_ARCHIVE_CACHE";
/// A job may be waiting for this pod.
const TIME_FOR_ACTIONS: Duration = Duration::from_secs(30);
const TIME_FOR_IMAGES: Duration = Duration::from_mins(5);
const PULLS_AT_ONCE: usize = 3;

/// The image's own Docker client does the pulling, so a `docker login` in the setup command applies.
pub async fn images(images: &[String], children: &Children) {
    let deadline = tokio::time::Instant::now() + TIME_FOR_IMAGES;
    let pull = async |image: &String| {
        let mut child =
            children.spawn(Command::new("docker").args(["pull", "--quiet", "--", image]), ChildStdio::Pipes)?;
        let finished = tokio::time::timeout_at(deadline, child.finish()).await;
        let finished = finished.inspect_err(|_| child.signal_group(Signal::SIGKILL))?;
        anyhow::ensure!(finished.succeeded(), "docker {finished}");
        Ok(())
    };
    let pull_or_warn =
        async |image| pull(image).await.unwrap_or_else(|error| warn!("image {image} is not pulled: {error}"));
    stream::iter(images).for_each_concurrent(PULLS_AT_ONCE, pull_or_warn).await;
}

/// Returns the variable that tells the runner of the archives. The runner reads one directory, so the archives that an
/// image has are linked into it.
pub async fn actions(actions: &[Action], gateway: &GatewayClient, children: &Children) -> Option<(String, String)> {
    if actions.is_empty() {
        return None;
    }
    let fetch_all = async {
        for action in actions {
            fetch(action, gateway).await.unwrap_or_else(|error| warn!("{action} is left to the job: {error}"));
        }
    };
    timeout(TIME_FOR_ACTIONS, fetch_all).await.unwrap_or_else(|_| warn!("the remaining actions are left to the job"));
    if let Some(theirs) = children.variable(ARCHIVE_VARIABLE) {
        link_archives(Path::new(&theirs), Path::new(layout::ACTION_ARCHIVES));
    }
    Some((ARCHIVE_VARIABLE.into(), layout::ACTION_ARCHIVES.into()))
}

async fn fetch(action: &Action, gateway: &GatewayClient) -> anyhow::Result<()> {
    let Archive { commit, access, path } = gateway.action_archive(action).await.map_err(anyhow::Error::msg)?;
    let mut response =
        accepted(gateway.to_store(&access, Method::GET, &path).send().await).await.map_err(anyhow::Error::msg)?;
    let directory = Path::new(layout::ACTION_ARCHIVES).join(format!("{}_{}", action.owner, action.repository));
    fs::create_dir_all(&directory).await?;
    // The runner would fail the job on half an archive.
    let unfinished = directory.join("unfinished");
    let mut file = fs::File::create(&unfinished).await?;
    while let Some(chunk) = response.chunk().await.map_err(|error| anyhow::Error::msg(no_answer(&error)))? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok(fs::rename(unfinished, directory.join(format!("{commit}.tar.gz"))).await?)
}

fn link_archives(theirs: &Path, ours: &Path) {
    for entry in walkdir::WalkDir::new(theirs).min_depth(1).max_depth(2).into_iter().flatten() {
        let target = ours.join(entry.path().strip_prefix(theirs).unwrap_or(entry.path()));
        // An archive that is there already stays.
        let _ = match entry.depth() {
            1 => std::fs::create_dir_all(target),
            _ => std::os::unix::fs::symlink(entry.path(), target),
        };
    }
}
