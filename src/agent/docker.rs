//! The runner's side of Docker: waiting for it, and giving it the files that `container:` jobs mount.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use paddock_protocol::layout::{self, DOCKER_WAIT_VARIABLE as WAIT_VARIABLE};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{
    directory,
    process::{ChildStdio, Children},
};

const DEFAULT_WAIT: Duration = Duration::from_mins(2);

fn stated_wait() -> Option<Duration> {
    std::env::var(WAIT_VARIABLE).ok()?.trim().parse().ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
}

/// Waits for the dockerd of `spec.docker`. The image needs no Docker client for this.
pub async fn await_managed_dockerd() -> Result<(), String> {
    let (limit, mut last) = (stated_wait().unwrap_or(DEFAULT_WAIT), "it accepts calls and does not answer".to_owned());
    let ask = async {
        while let Err(error) = ping(Path::new(layout::DOCKER_SOCKET)).await {
            last = error.to_string();
            sleep(Duration::from_millis(100)).await;
        }
    };
    let outcome = timeout(limit, ask).await;
    outcome.map_err(|_| format!("no answer at {} within {}s: {last}", layout::DOCKER_SOCKET, limit.as_secs()))
}

/// The socket that a job's Docker client would use, if a dockerd answers there now.
pub async fn working_socket() -> Option<PathBuf> {
    let socket = match std::env::var("DOCKER_HOST") {
        Ok(host) => PathBuf::from(host.strip_prefix("unix://")?),
        Err(_) => layout::DOCKER_SOCKET.into(),
    };
    timeout(Duration::from_secs(5), ping(&socket)).await.ok()?.ok().map(|()| socket)
}

pub async fn ping(socket: &Path) -> io::Result<()> {
    let (mut daemon, mut status) = (UnixStream::connect(socket).await?, [0; 12]);
    daemon.write_all(b"GET /_ping HTTP/1.0\r\n\r\n").await?;
    daemon.read_exact(&mut status).await?;
    if status.ends_with(b" 200") { Ok(()) } else { Err(io::Error::other(String::from_utf8_lossy(&status))) }
}

/// Waits for a dockerd that the template defines. Like `run.sh`, it waits only if asked.
pub async fn await_template_dockerd(children: &Children) -> Result<(), String> {
    let Some(limit) = stated_wait() else { return Ok(()) };
    let ask = async {
        while !children.spawn(Command::new("docker").arg("ps"), ChildStdio::Pipes)?.finish().await.succeeded() {
            sleep(Duration::from_millis(500)).await;
        }
        io::Result::Ok(())
    };
    match timeout(limit, ask).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => warn!("{WAIT_VARIABLE} is set, but docker cannot be run: {error}; carrying on"),
        Err(_) => {
            return Err(format!("docker ps has not worked within {WAIT_VARIABLE}, which is {}s", limit.as_secs()));
        }
    }
    Ok(())
}

/// Copies `externals` to the volume from which a job's containers mount it, if the pod has that volume.
pub fn share_externals(runner_directory: &Path) -> io::Result<()> {
    let (from, to) = (runner_directory.join("externals"), Path::new(layout::EXTERNALS));
    if from.is_dir() && to.is_dir() { directory::copy_contents(&from, to) } else { Ok(()) }
}
