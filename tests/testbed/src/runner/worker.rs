//! `Runner.Worker`: runs one job, read from standard input, and reports it to GitHub itself.

use std::{fs::File, io::Write, path::PathBuf, process::Stdio, time::Duration};

use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    process::Command,
    signal::unix::{self, SignalKind, signal},
    time::{sleep, timeout},
};

use super::{
    Assignment, Console, JobResult, Root, Service,
    identity::{Settings, parse},
    takes,
};

const SHUTDOWN: &str = "The runner has received a shutdown signal. This can happen when the runner service is stopped, or a manually started runner is canceled.";

#[derive(Clone, Copy, PartialEq)]
enum StepEnd {
    Passed,
    Failed,
    Cancelled,
    Shutdown,
}

struct Steps {
    workspace: PathBuf,
    variables: Vec<(String, String)>,
    log: File,
    shutdown: unix::Signal,
    cancellation: unix::Signal,
}

pub async fn work(root: &Root, console: &Console) -> anyhow::Result<u8> {
    let (shutdown, cancellation) = (signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?);
    let job: Assignment = serde_json::from_reader(std::io::stdin())?;
    let settings: Settings = root.read(".runner").and_then(|file| parse(&file)).context("Not configured.")?;
    sleep(takes::TO_START_WORKER).await;

    let mut variables = job.variables();
    let repository = variables.iter().find(|(name, _)| name == "GITHUB_REPOSITORY");
    let (_, repository) = repository.context("the job has no context")?.clone();
    let (work, name) = (root.join(&settings.work_folder), repository.rsplit('/').next().unwrap_or_default());
    let (workspace, temp) = (work.join(name).join(name), work.join("_temp"));
    [&workspace, &temp].into_iter().try_for_each(std::fs::create_dir_all)?;
    variables.extend(
        [
            ("CI", "true".into()),
            ("GITHUB_ACTIONS", "true".into()),
            ("GITHUB_WORKSPACE", workspace.display().to_string()),
            ("RUNNER_TEMP", temp.display().to_string()),
            ("RUNNER_NAME", settings.agent_name),
            ("RUNNER_OS", "Linux".into()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );

    let (script, script_file, log_file) = (job.script(), temp.join("step.sh"), root.join("_diag/job.txt"));
    console.trace("Worker", &format!("Job message:\n{script}"));
    std::fs::write(&script_file, script)?;
    let log = File::options().create(true).append(true).open(&log_file)?;
    let end = Steps { workspace, variables, log, shutdown, cancellation }.run_all(script_file).await?;

    let result = match end {
        StepEnd::Passed => JobResult::Succeeded,
        StepEnd::Cancelled => JobResult::Canceled,
        StepEnd::Failed | StepEnd::Shutdown => JobResult::Failed,
    };
    console.trace("JobRunner", &format!("Job result after all job steps finish: {result:?}"));
    job.report(
        &Service::from_environment()?,
        result,
        &String::from_utf8_lossy(&std::fs::read(log_file).unwrap_or_default()),
    )
    .await?;
    sleep(takes::TO_END_WORKER).await;
    Ok(result as u8)
}

impl Steps {
    async fn run_all(&mut self, script: PathBuf) -> anyhow::Result<StepEnd> {
        let mut end = self.hook("ACTIONS_RUNNER_HOOK_JOB_STARTED").await?;
        if end == StepEnd::Passed {
            end = self.run(script).await?;
        }
        if end == StepEnd::Shutdown {
            writeln!(self.log, "##[error]{SHUTDOWN}")?;
            return Ok(end);
        }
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
        let mut command = Command::new(if std::fs::exists("/bin/bash")? { "bash" } else { "sh" });
        command.arg("-e").arg(script).current_dir(&self.workspace).envs(self.variables.iter().cloned());
        let mut step =
            command.stdin(Stdio::null()).stdout(self.log.try_clone()?).stderr(self.log.try_clone()?).spawn()?;
        let pid = Pid::from_raw(step.id().context("the step has no id")?.cast_signed());
        // Steps are the first to go when memory runs out. A step that has ended already needs none of this.
        let _ = std::fs::write(format!("/proc/{pid}/oom_score_adj"), "500");

        let end = tokio::select! {
            biased;
            _ = self.shutdown.recv() => StepEnd::Shutdown,
            _ = self.cancellation.recv() => StepEnd::Cancelled,
            status = step.wait() => {
                let status = status?;
                if !status.success() {
                    writeln!(self.log, "##[error]Process completed with exit code {}.", status.code().unwrap_or(137))?;
                }
                return Ok(if status.success() { StepEnd::Passed } else { StepEnd::Failed });
            }
        };
        // Only the step's top process is signalled.
        for (signal, patience) in [(Signal::SIGINT, 7500), (Signal::SIGTERM, 2500), (Signal::SIGKILL, 1000)] {
            if kill(pid, signal).is_err() || timeout(Duration::from_millis(patience), step.wait()).await.is_ok() {
                break;
            }
        }
        writeln!(self.log, "##[error]The operation was canceled.")?;
        Ok(end)
    }
}
