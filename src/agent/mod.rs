//! `paddock-agent`, process 1 of the runner container.
//!
//! It knows nothing of Kubernetes and opens no network port. [`life`] is the story from start to
//! end; [`duty`] and [`ending`] make its decisions, and do no I/O.

pub mod configure;
pub mod diagnostics;
mod directory;
mod docker;
mod dockerd;
pub mod duty;
pub mod ending;
pub mod hook;
pub mod jit;
mod job_processes;
pub mod life;
pub mod link;
mod listener;
mod network;
pub mod output;
mod prepare;
pub mod process;
pub mod supervisor;
mod task;
mod volumes;
mod wish;
mod worker_log;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;

use self::task::{clone, step};
use crate::{
    layout,
    protocol::{HoldWish, Wishes},
};

/// Runs a GitHub Actions runner for Paddock. The controller puts it into each runner pod.
#[derive(Parser)]
#[command(name = "paddock-agent", version)]
enum Command {
    /// Copy the agent into the volume that it shares with the runner's container
    Install,
    /// Set up, register and supervise the runner
    Run(Settings),
    /// Become dockerd, set up for this pod
    Dockerd(dockerd::Settings),
    /// From a job: ask for this pod to be held afterwards, whatever the result
    Hold {
        /// How long, such as 1h; 0s asks for no hold [default: the pool's hold.duration]
        #[arg(value_parser = wish::seconds)]
        duration: Option<u32>,
    },
    /// From a job: choose the channel for this job's Slack message
    SlackChannel {
        #[arg(value_parser = wish::channel)]
        channel: String,
    },
    /// Clone a task's source
    #[command(hide = true)]
    Clone(clone::Settings),
    /// Be git's credential helper for that
    #[command(hide = true)]
    GitCredential { operation: String },
    /// Become a step of a task
    #[command(hide = true)]
    Step(step::Settings),
    /// Fetch the registration and become `Runner.Listener configure`
    #[command(hide = true)]
    Configure { runner_directory: PathBuf },
    /// Tell the agent about the job that is starting
    #[command(hide = true)]
    JobStarted { their_hook: Option<PathBuf> },
    /// Look after this pod's directories on volumes that pods share
    #[command(hide = true)]
    Volumes(volumes::Settings),
}

#[derive(Parser)]
pub struct Settings {
    /// The directory that holds bin/Runner.Listener
    #[arg(long)]
    runner_directory: PathBuf,
    /// How long the setup command may take
    #[arg(long)]
    setup_timeout_seconds: u32,
    /// The pod's termination grace period
    #[arg(long)]
    pub drain_timeout_seconds: u32,
    /// Wait for the pod's dockerd, and fail without it
    #[arg(long)]
    docker: bool,
    /// A command to run before the runner registers
    #[arg(last = true)]
    pub setup_command: Vec<String>,
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    // With no colour and one plain format, the agent's lines sit well among the runner's.
    tracing_subscriber::fmt().with_ansi(false).with_target(false).with_writer(std::io::stderr).init();
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            runtime.block_on(async {
                match command {
                    Command::Install => install(),
                    Command::Dockerd(settings) => dockerd::become_dockerd(&settings).await,
                    Command::Run(settings) => life::live(&settings).await,
                    Command::Configure { runner_directory } => configure::become_configure(&runner_directory).await,
                    Command::Hold { duration } => {
                        let wish = Wishes { hold: Some(HoldWish { seconds: duration }), ..Wishes::default() };
                        wish::make(wish, "Noted. It takes effect if the pool has spec.hold, and within its limits.")
                            .await
                    }
                    Command::SlackChannel { channel } => {
                        let wish = Wishes { slack_channel: Some(channel), ..Wishes::default() };
                        wish::make(wish, "Noted. It takes effect if the pool has spec.notifications.slack.").await
                    }
                    Command::Clone(settings) => Ok(clone::run(&settings)),
                    Command::GitCredential { operation } => Ok(clone::answer_git(&operation)),
                    Command::Step(settings) => step::become_step(&settings).await,
                    Command::JobStarted { their_hook } => hook::job_started(their_hook.as_deref()).await,
                    Command::Volumes(settings) => volumes::run(&settings).await,
                }
            })
        });
    outcome.unwrap_or_else(|error: anyhow::Error| {
        eprintln!("paddock-agent: {error:#}");
        ExitCode::FAILURE
    })
}

/// The init container's work.
fn install() -> anyhow::Result<ExitCode> {
    let copied = std::fs::copy(std::env::current_exe()?, layout::PROGRAM);
    copied.map(|_| ExitCode::SUCCESS).with_context(|| format!("cannot write {}", layout::PROGRAM))
}

fn listener_path(runner_directory: &std::path::Path) -> PathBuf {
    runner_directory.join("bin/Runner.Listener")
}

/// Closes this process's memory, environment and descriptors to others of the same user: to jobs.
fn become_undumpable() -> anyhow::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;
    Ok(())
}
