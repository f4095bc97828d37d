//! A job's steps: the two hooks, and the script between them.

use std::{fs::File, io::Write, path::PathBuf, process::Stdio, time::Duration};

use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::{Child, Command},
    signal::unix,
    time::timeout,
};
use uuid::Uuid;

use super::env_file;

const SHUTDOWN: &str = "The runner has received a shutdown signal. This can happen when the runner service is stopped, or a manually started runner is canceled.";
/// How long the worker waits for children that hold the output of a step that has ended.
const OUTPUT_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum StepEnd {
    Passed,
    Failed,
    Cancelled,
    Shutdown,
}

pub struct Steps {
    pub workspace: PathBuf,
    pub temp: PathBuf,
    pub variables: Vec<(String, String)>,
    pub log: File,
    pub shutdown: unix::Signal,
    pub cancellation: unix::Signal,
}

impl Steps {
    pub async fn run_all(&mut self, script: PathBuf) -> anyhow::Result<StepEnd> {
        let from_the_runner = self.variables.len();
        let mut end = self.hook("ACTIONS_RUNNER_HOOK_JOB_STARTED").await?;
        if end == StepEnd::Passed {
            end = self.run(script).await?;
        }
        if end == StepEnd::Shutdown {
            writeln!(self.log, "##[error]{SHUTDOWN}")?;
            return Ok(end);
        }
        // What steps have set does not reach this hook.
        self.variables.truncate(from_the_runner);
        let last = self.hook("ACTIONS_RUNNER_HOOK_JOB_COMPLETED").await?;
        Ok(if end == StepEnd::Passed { last } else { end })
    }

    async fn hook(&mut self, variable: &str) -> anyhow::Result<StepEnd> {
        let complaint = match std::env::var(variable).ok().filter(|path| !path.is_empty()) {
            None => return Ok(StepEnd::Passed),
            Some(path) if !std::fs::exists(&path)? => "File doesn't exist".into(),
            Some(path) if path.ends_with(".sh") => return self.run(path.into()).await,
            Some(path) => {
                format!("{path} is not a valid path to a script. Make sure it ends in '.sh', '.ps1' or '.js'.")
            }
        };
        writeln!(self.log, "##[error]{complaint}")?;
        Ok(StepEnd::Failed)
    }

    async fn run(&mut self, script: PathBuf) -> anyhow::Result<StepEnd> {
        let env_file = self.temp.join(format!("_runner_file_commands/set_env_{}", Uuid::new_v4()));
        env_file.parent().map(std::fs::create_dir_all).transpose()?;
        std::fs::write(&env_file, "")?;
        let (output, input) = std::io::pipe()?;
        let mut step = Command::new(if std::fs::exists("/bin/bash")? { "bash" } else { "sh" })
            .arg("-e")
            .arg(script)
            .current_dir(&self.workspace)
            .envs(self.variables.iter().cloned())
            .env("GITHUB_ENV", &env_file)
            .stdin(Stdio::null())
            .stdout(input.try_clone()?)
            .stderr(input)
            .spawn()?;
        let copied = tokio::spawn(copy(pipe::Receiver::from_owned_fd(output.into())?, self.log.try_clone()?));
        let (end, complaint) = self.await_end(&mut step).await?;
        let _ = timeout(OUTPUT_WAIT, copied).await;
        complaint.map(|complaint| writeln!(self.log, "##[error]{complaint}")).transpose()?;

        match env_file::parse(&String::from_utf8_lossy(&std::fs::read(env_file).unwrap_or_default())) {
            Ok(variables) => self.variables.extend(variables),
            Err(complaint) => {
                writeln!(
                    self.log,
                    "##[error]Unable to process file command 'env' successfully.\n##[error]{complaint}"
                )?;
                return Ok(if end == StepEnd::Passed { StepEnd::Failed } else { end });
            }
        }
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
