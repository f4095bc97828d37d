//! The runner's job hooks. The first sends the job's details to the agent, and delays the first step until the
//! pod is protected from eviction. The last prints what the job has used.

use std::{
    fs, io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, bail};
use futures::future::OptionFuture;
use paddock_protocol::{Run, layout, text::decoded};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    time::{sleep, timeout},
};
use tracing::warn;

use crate::{gateway::Reporter, listener_state::Input, process::Children, usage};

/// The longest that a job waits for a controller.
pub const HOLD: Duration = Duration::from_secs(5);
/// The kubelet takes in one change of a pod each second. A job asks for its container right after this hook, so the write
/// with the job's details is held back until that request has been made.
const AFTER_THE_CONTAINER: Duration = Duration::from_millis(400);

pub struct Hook {
    variable: &'static str,
    command: &'static str,
    script: &'static str,
}

pub const HOOKS: [Hook; 2] = [
    Hook { variable: "ACTIONS_RUNNER_HOOK_JOB_STARTED", command: "job-started", script: layout::HOOK },
    Hook { variable: "ACTIONS_RUNNER_HOOK_JOB_COMPLETED", command: "job-completed", script: layout::COMPLETED_HOOK },
];

impl Hook {
    /// Installs the hook, and returns the environment variable that makes the listener run it.
    pub fn install(&self, runner_directory: &Path, children: &Children) -> anyhow::Result<(String, String)> {
        let Self { variable, command, script } = *self;
        // The runner accepts only one hook of each kind, so Paddock's hook runs the template's.
        let theirs = take_from_env_file(&runner_directory.join(".env"), variable);
        let theirs = theirs.or_else(|| children.variable(variable));
        let agent = std::env::current_exe()?.display().to_string();
        let command = [&agent, command, "--"].into_iter().chain(theirs.as_deref().filter(|path| !path.is_empty()));
        // The runner accepts only a script as a hook.
        fs::write(script, format!("exec {}\n", shlex::try_join(command)?))
            .with_context(|| format!("cannot write {script}"))?;
        Ok((variable.into(), script.into()))
    }
}

/// The runner's `.env` overrides its environment, so a hook that is set there must be taken out.
fn take_from_env_file(file: &Path, variable: &str) -> Option<String> {
    let (hook, rest) = without_hook(&fs::read(file).ok()?, variable)?;
    // The file is replaced by a rename, because it may be another user's, or a link into a read-only image.
    let next = file.with_extension("paddock");
    let replaced = fs::write(&next, rest).and_then(|()| fs::rename(next, file));
    replaced.inspect_err(|error| warn!("the hook in {} runs in place of Paddock's: {error}", file.display())).ok()?;
    Some(hook)
}

/// The hook that the text of a `.env` file sets, and that text with no line for it.
fn without_hook(file: &[u8], variable: &str) -> Option<(String, String)> {
    let value = |line: &str| Some(line.strip_prefix(variable)?.strip_prefix('=')?.to_owned());
    let text = decoded(file);
    let lines = || text.lines();
    let rest = lines().filter(|line| value(line).is_none()).flat_map(|line| [line, "\n"]).collect();
    Some((lines().filter_map(value).next_back()?, rest))
}

/// The agent's side of the hook. It accepts one connection, and closes it once the gateway knows of the job.
pub fn listen(inputs: mpsc::Sender<Input>, reporter: Reporter, has_containers: bool) -> io::Result<()> {
    let socket = UnixListener::bind(layout::SOCKET)?;
    tokio::spawn(async move {
        let (mut caller, _) = socket.accept().await?;
        let mut json = Vec::new();
        (&mut caller).take(64 * 1024).read_to_end(&mut json).await?;
        let pass_on = async {
            OptionFuture::from(has_containers.then(|| sleep(AFTER_THE_CONTAINER))).await;
            anyhow::Ok(inputs.send(Input::Hook(serde_json::from_slice(&json)?)).await?)
        };
        let release = async {
            reporter.taken(|report| report.job.is_some()).await;
            Ok(caller.shutdown().await?)
        };
        tokio::try_join!(pass_on, release)
    });
    Ok(())
}

/// The hook's side. A failure to reach the agent or the controller never fails the job.
pub async fn job_started(their_hook: Option<&Path>) -> anyhow::Result<ExitCode> {
    if !matches!(timeout(HOLD, announce()).await, Ok(Ok(()))) {
        println!("Paddock's controller has not heard of this job yet; carrying on.");
    }
    their_hook.map_or(Ok(ExitCode::SUCCESS), run_theirs)
}

pub async fn job_completed(their_hook: Option<&Path>) -> anyhow::Result<ExitCode> {
    usage::print_summary().await;
    their_hook.map_or(Ok(ExitCode::SUCCESS), run_theirs)
}

/// Reads the job's details from the runner's environment variables.
pub fn details(variable: impl Fn(&str) -> Option<String>) -> Run {
    let text = |name| variable(name).unwrap_or_default();
    Run {
        repository: text("GITHUB_REPOSITORY"),
        workflow: text("GITHUB_WORKFLOW"),
        id: text("GITHUB_RUN_ID").parse().unwrap_or_default(),
        attempt: text("GITHUB_RUN_ATTEMPT").parse().unwrap_or_default(),
        actor: text("GITHUB_ACTOR"),
        git_ref: text("GITHUB_REF"),
        head_ref: text("GITHUB_HEAD_REF"),
        workspace: text("GITHUB_WORKSPACE"),
    }
}

async fn announce() -> anyhow::Result<()> {
    let run = details(|name| std::env::var(name).ok());
    let mut agent = UnixStream::connect(layout::SOCKET).await?;
    agent.write_all(&serde_json::to_vec(&run)?).await?;
    agent.shutdown().await?;
    agent.read_to_end(&mut Vec::new()).await?;
    Ok(())
}

/// Execs the template's hook as the runner would start it, so that its exit code is the step's.
fn run_theirs(path: &Path) -> anyhow::Result<ExitCode> {
    let interpreters: Vec<(PathBuf, &[&str])> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("sh") => vec![("bash".into(), &["-e"]), ("sh".into(), &["-e"])],
        Some("ps1") => vec![("pwsh".into(), &["-File"])],
        Some("js") => bundled_node().into_iter().chain(["node".into()]).map(|node| (node, &[][..])).collect(),
        _ => bail!("the job hook {} must end in .sh, .ps1 or .js", path.display()),
    };
    let errors: Vec<String> = interpreters
        .iter()
        .map(|(program, flags)| {
            format!("{}: {}", program.display(), Command::new(program).args(*flags).arg(path).exec())
        })
        .collect();
    bail!("the job hook {} could not be run: {}", path.display(), errors.join("; "))
}

fn bundled_node() -> Option<PathBuf> {
    // RUNNER_TEMP is `_work/_temp` in the runner's directory.
    let externals = Path::new(&std::env::var_os("RUNNER_TEMP")?).ancestors().nth(2)?.join("externals");
    let versions = std::fs::read_dir(externals).ok()?.flatten().map(|entry| entry.path());
    versions
        .filter(|path| !path.to_string_lossy().ends_with("_alpine"))
        .map(|path| path.join("bin/node"))
        .filter(|node| node.is_file())
        .max()
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn the_last_hook_is_taken_out_of_any_env_file(
            lines in vec((any::<bool>(), "[a-z/=.]{0,8}"), 0..6),
            bom in "\u{feff}?",
            newline in "\r?\n",
        ) {
            let line = |(is_hook, text): &(bool, String)| if *is_hook { format!("HOOK={text}") } else { text.clone() };
            let file: String = lines.iter().map(|entry| line(entry) + &newline).collect();
            let rest: String = lines.iter().filter(|(is_hook, _)| !is_hook).map(|entry| line(entry) + "\n").collect();
            let expected = lines.iter().rfind(|(is_hook, _)| *is_hook).map(|(_, hook)| (hook.clone(), rest));
            prop_assert_eq!(without_hook((bom + &file).as_bytes(), "HOOK"), expected);
        }
    }
}
