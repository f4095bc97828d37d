//! Runs one command in a job's container for the hook, and stops all of its processes if the hook goes away.

use std::{
    io,
    os::{fd::OwnedFd, unix::fs::fchown},
    process::Stdio,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use anyhow::Context;
use nix::sys::signal::{Signal, killpg};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{
    launch::Launch,
    wire::{Connection, Reply, Stream},
};
use crate::{
    job_processes,
    process::{Children, Exit},
};

/// The runner gives its hook 7.5 s between SIGINT and SIGTERM.
const TIME_TO_STOP: Duration = Duration::from_secs(5);
/// How long to wait for more output after an exit. A process that a step leaves running can keep its pipes for ever.
const TRAILING_OUTPUT: Duration = Duration::from_millis(200);
/// The pipes and the queue together hold fewer chunks than this, so the step's own output is never cut off.
const TRAILING_CHUNKS: usize = 256;
/// A step's processes inherit this variable, by which those that have left its process group are found.
const MARK: &str = "PADDOCK_STEP";

pub async fn run(launch: &Launch, hook: &mut Connection, children: &Children) -> anyhow::Result<Reply> {
    static STEPS: AtomicU32 = AtomicU32::new(0);
    let (mut command, (chunks_in, mut chunks)) = (launch.to_command()?, mpsc::channel(4));
    let (owner, mark) =
        (launch.other_user()?.map(|(uid, _)| uid), format!("{}-{}", std::process::id(), STEPS.fetch_add(1, Relaxed)));
    command.env(MARK, &mark).stdin(Stdio::null());
    command.stdout(pipe_to(Stream::Output, chunks_in.clone(), owner)?).stderr(pipe_to(
        Stream::Errors,
        chunks_in,
        owner,
    )?);
    let started = children.start(&mut command);
    let (group, mut exit) = started.with_context(|| {
        format!("{} cannot be run; use an image that has it, or name another shell", command.get_program().display())
    })?;

    let mut kill_at = None;
    let exit = loop {
        // A signal fails only if the step has just ended, and a send only if the hook has gone, which `closed` reports.
        tokio::select! {
            exit = &mut exit => break exit?,
            Some((stream, data)) = chunks.recv() => drop(hook.send_data(stream, &data).await),
            () = hook.closed(), if kill_at.is_none() => {
                let _ = killpg(group, Signal::SIGINT);
                kill_at = Some(Instant::now() + TIME_TO_STOP);
            }
            () = sleep_until(kill_at.unwrap_or_else(Instant::now)), if kill_at.is_some() => break Exit::Signal(Signal::SIGKILL),
        }
    };
    if kill_at.is_some() {
        let _ = killpg(group, Signal::SIGKILL);
        job_processes::kill_those_with(&format!("{MARK}={mark}"));
    }

    // Only the time spent waiting for the step counts, because the hook may be slow to take what is already written.
    let mut patience = TRAILING_OUTPUT;
    for _ in 0..TRAILING_CHUNKS {
        let began = Instant::now();
        let Ok(Some((stream, data))) = timeout(patience, chunks.recv()).await else { break };
        patience = patience.saturating_sub(began.elapsed());
        hook.send_data(stream, &data).await?;
    }
    Ok(Reply::Exited(exit.as_a_shell_would_say()))
}

/// Returns the process's end of a new pipe. A process can open `/dev/stdout` only if its user owns the pipe.
fn pipe_to(stream: Stream, chunks: mpsc::Sender<(Stream, Vec<u8>)>, owner: Option<u32>) -> io::Result<OwnedFd> {
    let (ours, theirs) = io::pipe()?;
    fchown(&theirs, owner, None)?;
    let mut ours = pipe::Receiver::from_owned_fd(ours.into())?;
    tokio::spawn(async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = ours.read(&mut buffer).await {
            // The pipe is still read after its step has ended, or a server that the step has left would die of SIGPIPE.
            let _ = chunks.send((stream, buffer[..length].to_vec())).await;
        }
    });
    Ok(theirs.into())
}
