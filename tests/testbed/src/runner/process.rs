//! Runs the top process of a step, copies its output to the job's log, and signals it as the real runner does.

use std::{fs::File, io::Write, path::PathBuf, process::Stdio, time::Duration};

use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    process::{Child, Command},
    signal::unix,
    time::timeout,
};

/// How long the worker waits for children that hold the output of a step that has ended.
const OUTPUT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum StepEnd {
    Passed,
    Failed,
    Cancelled,
    Shutdown,
}

pub struct Processes {
    pub directory: PathBuf,
    pub log: File,
    pub shutdown: unix::Signal,
    pub cancellation: unix::Signal,
}

impl Processes {
    pub fn fail(&mut self, complaint: &str) -> anyhow::Result<StepEnd> {
        writeln!(self.log, "##[error]{complaint}")?;
        Ok(StepEnd::Failed)
    }

    pub async fn run(&mut self, mut command: Command, input: Option<String>) -> anyhow::Result<StepEnd> {
        let (output, theirs) = std::io::pipe()?;
        command.current_dir(&self.directory).stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() });
        let mut step = command.stdout(theirs.try_clone()?).stderr(theirs).spawn()?;
        // The command holds the pipe open.
        drop(command);
        let copied = tokio::spawn(copy(pipe::Receiver::from_owned_fd(output.into())?, self.log.try_clone()?));
        if let Some((mut stdin, input)) = step.stdin.take().zip(input) {
            stdin.write_all(input.as_bytes()).await?;
        }
        let (end, complaint) = self.await_end(&mut step).await?;
        let _ = timeout(OUTPUT_WAIT, copied).await;
        complaint.map(|complaint| self.fail(&complaint)).transpose()?;
        Ok(end)
    }

    /// Returns how the step's top process ended, and what the log says of that.
    async fn await_end(&mut self, step: &mut Child) -> anyhow::Result<(StepEnd, Option<String>)> {
        let pid = Pid::from_raw(step.id().context("the step has no id")?.cast_signed());
        // Steps are the first to go when memory runs out. A step that has ended already needs none of this.
        let _ = std::fs::write(format!("/proc/{pid}/oom_score_adj"), "500");

        let end = tokio::select! {
            biased;
            _ = self.shutdown.recv() => StepEnd::Shutdown,
            _ = self.cancellation.recv() => StepEnd::Cancelled,
            status = step.wait() => return Ok(match status?.code().unwrap_or(137) {
                0 => (StepEnd::Passed, None),
                code => (StepEnd::Failed, Some(format!("Process completed with exit code {code}."))),
            }),
        };
        // Only the step's top process is signalled.
        for (signal, patience) in [(Signal::SIGINT, 7500), (Signal::SIGTERM, 2500), (Signal::SIGKILL, 1000)] {
            if kill(pid, signal).is_err() || timeout(Duration::from_millis(patience), step.wait()).await.is_ok() {
                break;
            }
        }
        Ok((end, Some("The operation was canceled.".into())))
    }
}

/// Ends when the last process that holds the step's output has let go of it.
async fn copy(mut output: pipe::Receiver, mut log: File) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = output.read(&mut buffer).await {
        // A full disk must not block the step.
        let _ = log.write_all(&buffer[..length]);
    }
}
