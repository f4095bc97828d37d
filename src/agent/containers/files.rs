//! The files by which the containers of a pod find each other.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use paddock_protocol::layout;
use tokio::net::UnixListener;

use super::launch::Launch;

pub const RELAY_SOCKET: &str = "/paddock/containers/gateway.sock";
/// The placeholder creates this file once it would react to SIGTERM, by which the kubelet replaces it.
pub const PLACEHOLDER_READY: &str = "/paddock/containers/placeholder";
/// This file has the settings of the job's container, and exists from just before that container is asked for.
pub const JOB_SETTINGS: &str = "/paddock/containers/job.json";

fn of(container: &str, extension: &str) -> PathBuf {
    Path::new(layout::CONTAINERS).join(format!("{container}.{extension}"))
}

pub fn socket(container: &str) -> PathBuf {
    of(container, "sock")
}

pub fn log(container: &str) -> PathBuf {
    of(container, "log")
}

/// Returns whether the caller is the first to claim `purpose` for this container.
pub fn claim(container: &str, purpose: &str) -> bool {
    File::create_new(of(container, purpose)).is_ok()
}

/// Each container can have another user, so all users may connect.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
}

pub fn job_settings() -> anyhow::Result<Launch> {
    Ok(serde_json::from_slice(&fs::read(JOB_SETTINGS).context("the job has no container")?)?)
}
