//! Signal handling and memory protection for the agent's own process.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

/// Returns a token that SIGTERM or SIGINT cancels.
pub fn on_termination() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let terminating = CancellationToken::new();
    let trigger = terminating.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("told to stop");
        trigger.cancel();
    });
    Ok(terminating)
}

/// Hides this process's memory, environment and descriptors from jobs, which run as the same user.
pub fn become_undumpable() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    Ok(())
}
