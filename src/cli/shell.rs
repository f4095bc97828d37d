//! `paddock shell`: a shell, or one command, in a job's workspace.

use std::io::{IsTerminal, stdin, stdout};

use anyhow::{Context, ensure};
use futures::{SinkExt, channel::mpsc, future::OptionFuture};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{
    Api,
    api::{AttachParams, TerminalSize},
};
use paddock_api::names::RUNNER_CONTAINER;
use paddock_protocol::{Slot, State, layout};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    signal::unix::{SignalKind, signal},
};

use super::{cluster::Cluster, outcome::Outcome, target::Target};

/// The environment file, the workspace and the command are passed as arguments, so the shell does not expand them.
const ENTER: &str = r#"[ ! -r "$1" ] || . "$1"
[ -z "$2" ] || cd -- "$2" || echo "paddock: the job's workspace is gone" >&2
shift 2
[ $# != 0 ] || set -- "$(command -v bash || echo sh)"
exec "$@""#;

/// The shell is in the job's own container if it has one, unless `in_runner` is set.
pub async fn run(target: &Target, command: &[String], in_runner: bool, cluster: &Cluster) -> anyhow::Result<Outcome> {
    let (pool, pod) = target.find(cluster).await?;
    ensure!(!pod.is_over, "pod {} has ended, and its files are gone", pod.name);
    ensure!(
        pod.report.state() >= State::Busy,
        "pod {} has had no job yet, and its job would inherit whatever a shell leaves behind; choose a busy or held pod, or try a command in the pool's environment with paddock run",
        pod.name
    );
    let workspace = pod.report.job.and_then(|job| job.run).unwrap_or_default().workspace;
    let of_step = pod.reserved.and_then(|reserved| reserved.job_container).filter(|_| !in_runner);
    let (container, enter) = match pod.job_containers {
        // The job's image may have no shell, so the agent starts the command.
        Some(containers) if containers.has_job_container() && !in_runner => {
            (Slot::JOB_CONTAINER, vec![layout::PROGRAM, "shell", "--"])
        }
        _ => (
            of_step.as_deref().unwrap_or(RUNNER_CONTAINER),
            vec!["sh", "-c", ENTER, "sh", layout::ENVIRONMENT, &workspace],
        ),
    };
    let argv = enter.into_iter().chain(command.iter().map(String::as_str));
    let tty = stdin().is_terminal() && stdout().is_terminal();
    let params = AttachParams::default().container(container).stdin(true).stderr(!tty).tty(tty);
    let pods = Api::<Pod>::namespaced(cluster.streams.clone(), &pool.namespace);
    let refused = |error| {
        let cause = paddock_protocol::text::root_cause(&error);
        anyhow::anyhow!(
            "cannot enter pod {} ({cause}); this needs get and create on pods/exec in namespace {}",
            pod.name,
            pool.namespace
        )
    };
    let mut process = pods.exec(&pod.name, argv, &params).await.map_err(refused)?;

    let _raw = tty.then(RawMode::enter).transpose()?;
    process.stdin().map(|remote| tokio::spawn(forward(tokio::io::stdin(), remote)));
    process.terminal_size().map(|sizes| tokio::spawn(follow_size(sizes)));
    let (_, _, status) = tokio::join!(
        OptionFuture::from(process.stdout().map(|remote| forward(remote, tokio::io::stdout()))),
        OptionFuture::from(process.stderr().map(|remote| forward(remote, tokio::io::stderr()))),
        OptionFuture::from(process.take_status()),
    );
    exit_code(status.flatten().context("the connection to the pod has ended; its hold may be over")?).map(Outcome::Exit)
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

fn exit_code(status: Status) -> anyhow::Result<u8> {
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code =
        causes.find(|cause| cause.reason.as_deref() == Some("ExitCode")).and_then(|cause| cause.message?.parse().ok());
    code.or((status.status.as_deref() == Some("Success")).then_some(0)).context(status.message.unwrap_or_default())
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
