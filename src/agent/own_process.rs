//! Signal handling, file modes and memory protection for the agent's own process.

use futures::FutureExt;
use nix::sys::stat::{Mode, umask};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

/// Returns a token that SIGTERM or SIGINT cancels.
pub fn on_signal() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let signalled = CancellationToken::new();
    let trigger = signalled.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        trigger.cancel();
    });
    Ok(signalled)
}

/// Like [`on_signal`], and the signal is logged.
pub fn on_termination() -> anyhow::Result<CancellationToken> {
    let terminating = on_signal()?;
    tokio::spawn(terminating.clone().cancelled_owned().map(|()| info!("told to stop")));
    Ok(terminating)
}

/// Lets the pod's group write the files that this process and its children create.
pub fn create_files_for_the_group() {
    umask(Mode::S_IWOTH);
}

/// Hides this process's memory, environment and descriptors from jobs, which run as the same user.
pub fn become_undumpable() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    Ok(())
}
