//! A job's steps: the two job hooks, and between them its containers, scripts and actions.

use std::{fs, path::PathBuf};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use tokio::process::Command;
use uuid::Uuid;

use super::{
    actions,
    container_hook::{self, Paths, Variables},
    env_file,
    process::{Processes, StepEnd},
};
use crate::workflow::{Step, Workflow};

const SHUTDOWN: &str = "The runner has received a shutdown signal. This can happen when the runner service is stopped, or a manually started runner is canceled.";
const HOOK_FAILED: &str =
    "Executing the custom container implementation failed. Please contact your self hosted runner administrator.";
const FILE_COMMANDS: [&str; 3] = ["GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_PATH"];

pub struct Steps {
    processes: Processes,
    paths: Paths,
    of_the_runner: Variables,
    of_actions: Variables,
    /// What steps have set through their files.
    variables: Variables,
    outputs: Variables,
    path: Vec<String>,
    /// The container hook's answer to `prepare_job`.
    prepared: Value,
    pub first_step_at: Option<DateTime<Utc>>,
}

impl Steps {
    pub fn new(processes: Processes, paths: Paths, variables: Vec<(String, String)>, of_actions: Variables) -> Self {
        let (of_the_runner, none) = (variables.into_iter().collect(), Variables::new());
        Self {
            processes,
            paths,
            of_the_runner,
            of_actions,
            variables: none.clone(),
            outputs: none,
            path: Vec::new(),
            prepared: Value::Null,
            first_step_at: None,
        }
    }

    pub async fn run_all(&mut self, workflow: &Workflow) -> anyhow::Result<StepEnd> {
        for directory in ["_runner_file_commands", "_runner_hook_responses", "_github_home", "_github_workflow"] {
            fs::create_dir_all(self.paths.temp.join(directory))?;
        }
        let mut end = self.job_hook("ACTIONS_RUNNER_HOOK_JOB_STARTED").await?;
        let has_containers = end == StepEnd::Passed && (workflow.container.is_some() || !workflow.services.is_empty());
        if has_containers {
            end = self.prepare_containers(workflow).await?;
        }
        self.first_step_at = Some(crate::now());
        for step in &workflow.steps {
            if end == StepEnd::Passed {
                end = self.step(step, workflow.container.is_some()).await?;
            }
        }
        if end == StepEnd::Shutdown {
            return self.processes.fail(SHUTDOWN).map(|_| end);
        }
        if has_containers {
            let (cleaned, _) = self.container_hook("cleanup_job", Value::Null).await?;
            end = if end == StepEnd::Passed { cleaned } else { end };
        }
        // What steps have set does not reach this hook.
        self.variables.clear();
        let last = self.job_hook("ACTIONS_RUNNER_HOOK_JOB_COMPLETED").await?;
        Ok(if end == StepEnd::Passed { last } else { end })
    }

    async fn job_hook(&mut self, variable: &str) -> anyhow::Result<StepEnd> {
        match std::env::var(variable).ok().filter(|path| !path.is_empty()) {
            None => Ok(StepEnd::Passed),
            Some(path) if !fs::exists(&path)? => self.processes.fail("File doesn't exist"),
            Some(path) if path.ends_with(".sh") => {
                let variables = self.new_files()?;
                let end = self.on_the_runner(&[shell().into(), "-e".into(), path], &variables, None).await?;
                self.read_files("", &variables, end)
            }
            Some(path) => self
                .processes
                .fail(&format!("{path} is not a valid path to a script. Make sure it ends in '.sh', '.ps1' or '.js'.")),
        }
    }

    async fn prepare_containers(&mut self, workflow: &Workflow) -> anyhow::Result<StepEnd> {
        let end;
        (end, self.prepared) =
            self.container_hook("prepare_job", container_hook::prepare_job(workflow, &self.paths)).await?;
        match container_hook::check_answer(&self.prepared, workflow) {
            Err(complaint) if end == StepEnd::Passed => self.processes.fail(complaint),
            _ => Ok(end),
        }
    }

    async fn step(&mut self, step: &Step, in_container: bool) -> anyhow::Result<StepEnd> {
        let mut variables = self.new_files()?;
        if step.run.is_none() {
            variables.extend(self.of_actions.clone());
        }
        let is_docker = |uses: &&str| uses.starts_with("docker://") || uses.starts_with("./") && !uses.ends_with(".js");
        let end = match step.uses.as_deref().filter(is_docker) {
            Some(uses) => {
                let with = step.with.iter().map(|(name, value)| (name.clone(), self.expanded(value))).collect();
                let request =
                    container_hook::run_container_step(&Step { with, ..step.clone() }, uses, &variables, &self.paths);
                self.container_hook("run_container_step", request).await?.0
            }
            None if in_container => {
                let request =
                    container_hook::run_script_step(&self.command(step, "sh")?, &variables, &self.path, &self.paths);
                self.container_hook("run_script_step", request).await?.0
            }
            None => self.on_the_runner(&self.command(step, shell())?, &variables, None).await?,
        };
        self.read_files(&step.id, &variables, end)
    }

    fn command(&self, step: &Step, default_shell: &str) -> anyhow::Result<Vec<String>> {
        let text = |path: PathBuf| path.display().to_string();
        let action = match (&step.node, step.uses.as_deref()) {
            (Some(source), _) => Some(actions::write(source, &self.paths)?),
            (_, Some(local)) if local.starts_with("./") => Some(self.paths.workspace.join(local)),
            (_, remote) => remote.map(|uses| actions::directory(uses, &self.paths).join("index.js")),
        };
        if let Some(action) = action {
            let node = if self.prepared["isAlpine"] == true { "node20_alpine/bin/node" } else { "node20/bin/node" };
            return Ok(vec![text(self.paths.externals.join(node)), text(action)]);
        }
        let script = text(self.paths.temp.join(format!("{}.sh", Uuid::new_v4())));
        fs::write(&script, self.expanded(step.run.as_deref().unwrap_or_default()))?;
        let shell = step.shell.clone().unwrap_or_else(|| format!("{default_shell} -e {{0}}"));
        Ok(shell.split(' ').map(|word| word.replace("{0}", &script)).collect())
    }

    fn expanded(&self, text: &str) -> String {
        self.outputs.iter().fold(text.into(), |text, (name, value)| text.replace(&format!("${{{{ {name} }}}}"), value))
    }

    async fn on_the_runner(
        &mut self,
        words: &[String],
        variables: &Variables,
        input: Option<String>,
    ) -> anyhow::Result<StepEnd> {
        let mut command = Command::new(&words[0]);
        let path: Vec<String> = self.path.iter().rev().cloned().chain(std::env::var("PATH")).collect();
        command.args(&words[1..]).env("PATH", path.join(":")).envs(variables);
        self.processes.run(command, input).await
    }

    /// Returns how the hook ended, and its answer.
    async fn container_hook(&mut self, command: &str, args: Value) -> anyhow::Result<(StepEnd, Value)> {
        let Some(hook) = std::env::var("ACTIONS_RUNNER_CONTAINER_HOOKS").ok().filter(|path| path.ends_with(".sh"))
        else {
            return Ok((
                self.processes.fail("The stand-in runner runs containers only through a container hook.")?,
                Value::Null,
            ));
        };
        let file = self.paths.temp.join(format!("_runner_hook_responses/{}.json", Uuid::new_v4()));
        fs::write(&file, "")?;
        let input = json!({"command": command, "responseFile": file, "args": args, "state": self.prepared["state"]});
        let (words, variables) = ([shell().into(), "-e".into(), hook], self.of_the_runner.clone());
        let end = self.on_the_runner(&words, &variables, Some(format!("{input}\n"))).await?;
        if end == StepEnd::Failed {
            self.processes.fail(HOOK_FAILED)?;
        }
        Ok((end, serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default()))
    }

    /// Returns the next step's variables, which name its own empty files.
    fn new_files(&self) -> anyhow::Result<Variables> {
        let mut variables: Variables = self.of_the_runner.clone().into_iter().chain(self.variables.clone()).collect();
        for name in FILE_COMMANDS {
            let file = self.paths.temp.join(format!("_runner_file_commands/{}", Uuid::new_v4()));
            fs::write(&file, "")?;
            variables.insert(name.into(), file.display().to_string());
        }
        Ok(variables)
    }

    fn read_files(&mut self, id: &str, variables: &Variables, end: StepEnd) -> anyhow::Result<StepEnd> {
        let [env, output, path] = FILE_COMMANDS
            .map(|name| String::from_utf8_lossy(&fs::read(&variables[name]).unwrap_or_default()).into_owned());
        self.path.extend(path.lines().map(Into::into));
        match (env_file::parse(&env), env_file::parse(&output)) {
            (Ok(env), Ok(outputs)) => {
                self.variables.extend(env);
                self.outputs
                    .extend(outputs.into_iter().map(|(name, value)| (format!("steps.{id}.outputs.{name}"), value)));
                Ok(end)
            }
            (Err(complaint), _) | (_, Err(complaint)) => {
                let failed = self
                    .processes
                    .fail(&format!("Unable to process file command successfully.\n##[error]{complaint}"))?;
                Ok(if end == StepEnd::Passed { failed } else { end })
            }
        }
    }
}

fn shell() -> &'static str {
    if fs::exists("/bin/bash").unwrap_or_default() { "bash" } else { "sh" }
}
