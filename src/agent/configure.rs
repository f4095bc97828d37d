//! Registration, arranged so that the token never enters the agent's own memory.
//!
//! The agent starts a copy of itself, which fetches the token and then execs
//! `Runner.Listener configure`. That process exits before any job starts, so no job can read the token. For a
//! just-in-time runner, the copy writes the runner's files and exits.

use std::{
    io::{BufRead, Read, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use anyhow::Context;
use nix::sys::signal::Signal;
use paddock_protocol::{Configure, Registration};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{
    directory::listener_path,
    gateway::{GatewayClient, GatewayConfig},
    jit,
    own_process::become_undumpable,
    process::{ChildStdio, Children, Exit},
};

const WORK: &str = "_work";
/// The exit code of the agent's copy when the pod was terminated, or was no longer wanted, before the copy had a token.
const NEVER_TRIED: u8 = 75;
/// How long a registration that is under way may delay a terminating pod.
const TIMEOUT: Duration = Duration::from_secs(30);

pub enum Configured {
    Yes,
    NeverTried,
    Failed(String),
}

/// Whether a failed `configure` may work later in the same pod, as it does when the pod's network comes up late.
pub fn is_worth_repeating(detail: &str) -> bool {
    let answers_of_github = ["status code does not indicate success: 4", "runner group named", "same name"];
    !answers_of_github.iter().chain(&["already configured"]).any(|words| detail.contains(words))
}

pub async fn run(
    directory: &Path,
    is_repeat: bool,
    children: &Children,
    gateway: &GatewayClient,
    terminating: &CancellationToken,
) -> Configured {
    let start = || -> anyhow::Result<_> {
        let (input, mut stdin_pipe) = std::io::pipe()?;
        writeln!(stdin_pipe, "{}", serde_json::to_string(&(gateway.secret(), GatewayConfig::of_this_pod()?))?)?;
        let mut copy = Command::new(std::env::current_exe()?);
        copy.arg("configure").arg(directory).args(is_repeat.then_some("--repeat"));
        Ok((children.spawn(&mut copy, ChildStdio::PipesAndInput(input))?, stdin_pipe))
    };
    let (mut child, stdin_pipe) = match start() {
        Ok(started) => started,
        Err(error) => return Configured::Failed(format!("the agent could not start itself: {error}")),
    };
    let finished = match terminating.run_until_cancelled(child.finish()).await {
        Some(finished) => finished,
        None => {
            // Closing the pipe makes a copy that is still waiting exit. A copy that is registering may finish,
            // since only then can its runner be found and retired.
            drop(stdin_pipe);
            let Ok(finished) = timeout(TIMEOUT, child.finish()).await else {
                child.signal_group(Signal::SIGKILL);
                return Configured::Failed("Runner.Listener configure did not end".into());
            };
            finished
        }
    };
    match finished.exit {
        Exit::Code(0) => Configured::Yes,
        Exit::Code(code) if code == i32::from(NEVER_TRIED) => Configured::NeverTried,
        _ => Configured::Failed(format!("Runner.Listener configure {finished}")),
    }
}

/// Runs in the agent's copy. Standard input has the secret and the gateway's config, and closes on termination.
pub async fn become_configure(directory: &Path, is_repeat: bool) -> anyhow::Result<ExitCode> {
    become_undumpable()?;
    let mut line = String::new();
    std::io::stdin().lock().take(64 * 1024).read_line(&mut line)?;
    let (secret, config) = serde_json::from_str(&line)?;
    let gateway = GatewayClient::with_secret(secret, config, reqwest::Client::builder())?;

    let (closed, on_close) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    let registration = tokio::select! {
        registration = gateway.register(is_repeat) => registration,
        _ = on_close => None,
    };
    let Some(registration) = registration else { return Ok(ExitCode::from(NEVER_TRIED)) };
    // In a mirror of the runner's directory, `_work` is a symlink, and git matches only resolved paths.
    let work = std::fs::read_link(directory.join(WORK)).ok().filter(|target| target.is_absolute());
    match registration {
        Registration::Token(arguments) => {
            Err(command(directory, work.as_deref().unwrap_or(Path::new(WORK)), &arguments).exec())
                .context("Runner.Listener could not be started")
        }
        Registration::Jit { jit_config } => {
            jit::unpack(&jit_config, directory, work.as_deref()).map(|()| ExitCode::SUCCESS)
        }
        // The pool now serves another service, and this pod is being replaced.
        Registration::Deferred { .. } => Ok(ExitCode::from(NEVER_TRIED)),
    }
}

pub fn command(directory: &Path, work: &Path, registration: &Configure) -> Command {
    let mut command = Command::new(listener_path(directory));
    // `--replace` is never passed, because an existing runner with the same name may not be Paddock's.
    command.args(["configure", "--unattended", "--ephemeral", "--disableupdate", "--work"]).arg(work);
    command.args([
        "--url",
        &registration.url,
        "--name",
        &registration.name,
        "--labels",
        &registration.labels.join(","),
    ]);
    if !registration.default_labels {
        command.arg("--no-default-labels");
    }
    if let Some(group) = &registration.runner_group {
        command.args(["--runnergroup", group]);
    }
    command.env("ACTIONS_RUNNER_INPUT_TOKEN", &registration.token).current_dir(directory).stdin(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_is_in_the_environment_and_not_in_argv() {
        let registration = Configure {
            url: "https://github.com/acme".into(),
            token: "SECRET".into(),
            name: "build-1".into(),
            labels: vec!["ci/build".into(), "gpu".into()],
            default_labels: false,
            runner_group: Some("large".into()),
        };
        let command = command(Path::new("/home/runner"), Path::new(WORK), &registration);
        let argv: Vec<_> = command.get_args().map(|argument| argument.to_str().unwrap()).collect();
        assert_eq!(
            argv.join(" "),
            "configure --unattended --ephemeral --disableupdate --work _work --url https://github.com/acme \
             --name build-1 --labels ci/build,gpu --no-default-labels --runnergroup large"
        );
        assert!(command.get_envs().any(|(_, value)| value == Some("SECRET".as_ref())));
    }
}
