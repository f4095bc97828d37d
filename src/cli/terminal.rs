//! Connects this process's input and output to a process in a pod.

use std::io::{IsTerminal, stdin, stdout};

use futures::{SinkExt, channel::mpsc, future::OptionFuture};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachedProcess, TerminalSize};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    signal::unix::{SignalKind, signal},
};

pub fn is_present() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Returns the process's status when it has ended, or `None` if the connection ends first.
pub async fn connect(mut process: AttachedProcess, tty: bool) -> std::io::Result<Option<Status>> {
    let _raw = tty.then(RawMode::enter).transpose()?;
    process.stdin().map(|remote| tokio::spawn(forward(tokio::io::stdin(), remote)));
    process.terminal_size().map(|sizes| tokio::spawn(follow_size(sizes)));
    let (_, _, status) = tokio::join!(
        OptionFuture::from(process.stdout().map(|remote| forward(remote, tokio::io::stdout()))),
        OptionFuture::from(process.stderr().map(|remote| forward(remote, tokio::io::stderr()))),
        OptionFuture::from(process.take_status()),
    );
    Ok(status.flatten())
}

/// Copies a stream and flushes after each read, because a prompt does not end with a newline.
async fn forward(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    // Dropping the pod's input would not tell the shell that a piped script has ended.
    to.shutdown().await
}

async fn follow_size(mut sizes: mpsc::Sender<TerminalSize>) -> anyhow::Result<()> {
    let mut resized = signal(SignalKind::window_change())?;
    loop {
        let size = termios::tcgetwinsize(stdout())?;
        sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await?;
        resized.recv().await;
    }
}

/// Keeps the terminal in raw mode until it is dropped, so that every key reaches the pod, including Ctrl-C.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> std::io::Result<Self> {
        let before = termios::tcgetattr(stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // An error is ignored, because it means that the terminal is gone.
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}
