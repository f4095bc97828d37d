//! The job-started hook. It brings the agent the job's details, and holds the first step until the
//! pod is protected from eviction.

use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    str::FromStr,
    time::Duration,
};

use anyhow::{Context, bail};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    time::timeout,
};

use super::{duty::Input, layout, link::Reporter};
use crate::protocol::Run;

/// The longest that a job waits for a controller.
const HOLD: Duration = Duration::from_secs(5);
const RUNNER_VARIABLE: &str = "ACTIONS_RUNNER_HOOK_JOB_STARTED";
/// The runner takes one hook, so ours runs the template's.
const THEIR_HOOK: &str = "PADDOCK_NEXT_HOOK";

/// The init container's work.
pub fn install() -> anyhow::Result<ExitCode> {
    std::fs::copy(std::env::current_exe()?, layout::PROGRAM)
        .with_context(|| format!("cannot write {}", layout::PROGRAM))?;
    // The runner accepts only a script as a hook.
    std::fs::write(layout::HOOK, format!("exec {} job-started\n", layout::PROGRAM))?;
    Ok(ExitCode::SUCCESS)
}

/// What the listener's environment needs for the hook to run.
pub fn variables() -> [(&'static str, OsString); 2] {
    [(RUNNER_VARIABLE, layout::HOOK.into()), (THEIR_HOOK, std::env::var_os(RUNNER_VARIABLE).unwrap_or_default())]
}

/// The agent's end: answers one call, by hanging up once the gateway has the job.
pub fn listen(inputs: mpsc::Sender<Input>, reporter: Reporter) -> io::Result<()> {
    let socket = UnixListener::bind(layout::SOCKET)?;
    tokio::spawn(async move {
        let (mut caller, _) = socket.accept().await?;
        let mut json = Vec::new();
        (&mut caller).take(64 * 1024).read_to_end(&mut json).await?;
        inputs.send(Input::Hook(serde_json::from_slice(&json)?)).await?;
        reporter.taken(|report| report.job.is_some()).await;
        anyhow::Ok(())
    });
    Ok(())
}

/// The hook's end. Trouble on our side never fails the job.
pub async fn job_started() -> anyhow::Result<ExitCode> {
    if !matches!(timeout(HOLD, announce()).await, Ok(Ok(()))) {
        println!("Paddock's controller has not heard of this job yet; carrying on.");
    }
    match std::env::var_os(THEIR_HOOK).filter(|path| !path.is_empty()) {
        Some(path) => run_theirs(Path::new(&path)),
        None => Ok(ExitCode::SUCCESS),
    }
}

async fn announce() -> anyhow::Result<()> {
    fn variable<T: FromStr + Default>(name: &str) -> T {
        std::env::var(name).ok().and_then(|text| text.parse().ok()).unwrap_or_default()
    }
    let run = Run {
        repository: variable("GITHUB_REPOSITORY"),
        workflow: variable("GITHUB_WORKFLOW"),
        id: variable("GITHUB_RUN_ID"),
        attempt: variable("GITHUB_RUN_ATTEMPT"),
        actor: variable("GITHUB_ACTOR"),
        git_ref: variable("GITHUB_REF"),
    };
    let mut agent = UnixStream::connect(layout::SOCKET).await?;
    agent.write_all(&serde_json::to_vec(&run)?).await?;
    agent.shutdown().await?;
    agent.read_to_end(&mut Vec::new()).await?;
    Ok(())
}

/// Becomes the template's hook, started as the runner would start it, so its exit code is the step's.
fn run_theirs(path: &Path) -> anyhow::Result<ExitCode> {
    let interpreters: Vec<(PathBuf, &[&str])> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("sh") => vec![("bash".into(), &["-e"]), ("sh".into(), &["-e"])],
        Some("ps1") => vec![("pwsh".into(), &["-File"])],
        Some("js") => bundled_node().into_iter().chain(["node".into()]).map(|node| (node, &[][..])).collect(),
        _ => bail!("the job-started hook {} must end in .sh, .ps1 or .js", path.display()),
    };
    let errors: Vec<String> = interpreters
        .iter()
        .map(|(program, flags)| {
            format!("{}: {}", program.display(), Command::new(program).args(*flags).arg(path).exec())
        })
        .collect();
    bail!("the job-started hook {} could not be run: {}", path.display(), errors.join("; "))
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
