//! `Runner.Worker`: runs one job, read from standard input, and reports it to GitHub itself.

use std::{fs::File, io::Write, path::Path};

use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use uuid::Uuid;

use super::{
    Assignment, Console, JobResult, Root, Service, actions,
    container_hook::Paths,
    identity::{Settings, parse},
    process::{Processes, StepEnd},
    steps::Steps,
    takes,
};

/// Marks the job's processes, so that they can be killed at its end.
const TRACKING_ID: &str = "RUNNER_TRACKING_ID";

pub async fn work(root: &Root, console: &Console) -> anyhow::Result<u8> {
    let (shutdown, cancellation) = (signal(SignalKind::terminate())?, signal(SignalKind::user_defined1())?);
    let job: Assignment = serde_json::from_reader(std::io::stdin())?;
    let settings: Settings = root.read(".runner").and_then(|file| parse(&file)).context("Not configured.")?;
    sleep(takes::TO_START_WORKER).await;
    console.trace("Worker", &format!("Job message:\n {}", job.masked()));

    let mut variables = job.variables();
    let repository = variables.iter().find(|(name, _)| name == "GITHUB_REPOSITORY");
    let (_, repository) = repository.context("the job has no context")?.clone();
    let (work, name) = (root.join(&settings.work_folder), repository.rsplit('/').next().unwrap_or_default());
    let (workspace, temp) = (work.join(name).join(name), work.join("_temp"));
    [&workspace, &temp].into_iter().try_for_each(std::fs::create_dir_all)?;
    let tracking_id = format!("github_{}", Uuid::new_v4());
    variables.extend(
        [
            ("CI", "true".into()),
            ("GITHUB_ACTIONS", "true".into()),
            ("GITHUB_WORKSPACE", workspace.display().to_string()),
            ("RUNNER_TEMP", temp.display().to_string()),
            ("RUNNER_NAME", settings.agent_name),
            (TRACKING_ID, tracking_id.clone()),
            ("RUNNER_OS", "Linux".into()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );

    let log_file = root.join("_diag/job.txt");
    let mut log = File::options().create(true).append(true).open(&log_file)?;
    let mut first_step_at = None;
    let end = match job.setup_error() {
        // Actions are fetched before the job-started hook, so neither hook runs.
        Some(error) => log.write_all(error.as_bytes()).map(|()| StepEnd::Failed)?,
        None => {
            let (paths, workflow) = (
                Paths { work, workspace: workspace.clone(), temp: temp.clone(), externals: root.join("externals") },
                job.workflow()?,
            );
            let github = variables.iter().find(|(name, _)| name == "GITHUB_SERVER_URL").map_or("", |(_, url)| url);
            for uses in workflow.remote_actions() {
                log.write_all(actions::fetch(uses, github, &paths).await?.as_bytes())?;
            }
            let processes = Processes { directory: workspace, log, shutdown, cancellation };
            let mut steps = Steps::new(processes, paths, variables, job.variables_of_actions().into());
            steps.run_all(&workflow).await.inspect(|_| first_step_at = steps.first_step_at)?
        }
    };
    kill_processes_with(&format!("{TRACKING_ID}={tracking_id}"));
    empty(&temp);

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
        first_step_at,
    )
    .await?;
    sleep(takes::TO_END_WORKER).await;
    Ok(result as u8)
}

fn kill_processes_with(variable: &str) {
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let Some(pid) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let environment = std::fs::read(process.path().join("environ")).unwrap_or_default();
        if environment.split(|byte| *byte == 0).any(|entry| entry == variable.as_bytes()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

/// As with the real runner, what cannot be deleted stays.
fn empty(directory: &Path) {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
    }
}
