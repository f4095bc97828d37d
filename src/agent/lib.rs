//! `paddock-agent`, process 1 of the runner container.
//!
//! The agent knows nothing of Kubernetes, and only its cache listens on an address other than loopback. [`lifecycle`] runs its steps in
//! order; [`listener_state`] and [`ending`] make its decisions, and do no I/O.

mod buildkite;
mod cache;
pub mod configure;
mod containers;
pub mod diagnostics;
mod directory;
mod docker;
mod dockerd;
pub mod ending;
mod export;
pub mod gateway;
mod health;
pub mod hook;
pub mod jit;
mod job_processes;
mod job_requests;
mod last_report;
pub mod lifecycle;
mod listener;
pub mod listener_state;
mod network;
pub mod output;
mod own_process;
mod prepare;
pub mod process;
mod reach;
mod runc;
pub mod settings;
pub mod supervisor;
mod task;
mod usage;
mod volumes;
mod worker_log;
mod workflow_commands;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::Parser;
use paddock_protocol::{HoldRequest, JobRequests, layout};

use crate::task::{clone, step};

/// Runs a CI runner for Paddock. The controller puts it into each runner pod.
#[derive(Parser)]
#[command(name = "paddock-agent", version)]
enum Command {
    /// Copy the agent into the volume that it shares with the runner's container
    Install {
        /// Also create the files that container jobs need
        #[arg(long)]
        container_jobs: bool,
    },
    /// Set up, register and supervise the runner
    Run(settings::Settings),
    /// Start dockerd, configured for this pod
    Dockerd(dockerd::Settings),
    /// From a setup command: give the runner the environment variables that the command has set
    Export,
    /// From a job: ask for this pod to be held afterwards, whatever the result
    Hold {
        /// How long, such as 1h; 0s asks for no hold [default: the pool's hold.duration]
        #[arg(value_parser = job_requests::seconds)]
        duration: Option<u32>,
    },
    /// From a job: choose the channel for this job's Slack message
    SlackChannel {
        #[arg(value_parser = job_requests::channel)]
        channel: String,
    },
    /// Clone a task's source
    #[command(hide = true)]
    Clone(clone::Settings),
    /// Act as git's credential helper for the clone
    #[command(hide = true)]
    GitCredential { operation: String },
    /// Run a step of a task
    #[command(hide = true)]
    Step(step::Settings),
    /// Fetch the registration and exec `Runner.Listener configure`
    #[command(hide = true)]
    Configure {
        runner_directory: PathBuf,
        /// An earlier attempt has failed
        #[arg(long)]
        repeat: bool,
    },
    /// Tell the agent about the job that is starting
    #[command(hide = true)]
    JobStarted { their_hook: Option<PathBuf> },
    /// Print what the job has used, and run the template's own hook
    #[command(hide = true)]
    JobCompleted { their_hook: Option<PathBuf> },
    /// Do nothing until SIGTERM, as a placeholder pod does
    #[command(hide = true)]
    Pause,
    /// Measure dockerd and its containers
    #[command(hide = true)]
    MeasureDockerd,
    /// Carry out a request that the runner makes of its container hook
    #[command(hide = true)]
    ContainerHook(containers::hook::Settings),
    /// Be process 1 of one of a job's containers
    #[command(hide = true)]
    Container { name: String },
    /// Be process 1 of a container in a Buildkite step's own pod
    #[command(hide = true, name = paddock_protocol::buildkite::CONTAINER_COMMAND)]
    BuildkiteContainer,
    /// Succeed if the address answers
    #[command(hide = true)]
    Reach { url: String },
    /// Start a shell or a command in a job's container
    #[command(hide = true)]
    Shell {
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Add the proxy and the private CAs to one of Docker's containers, and exec runc
    #[command(hide = true)]
    Runc(runc::Settings),
    /// Create and remove this pod's directories on volumes that pods share
    #[command(hide = true)]
    Volumes(volumes::Settings),
    /// Point a JavaScript step at the cache, and exec Node.js
    #[command(skip)]
    Node { own_path: PathBuf },
}

pub fn main() -> ExitCode {
    let command = cache::wrapper::own_path().map_or_else(Command::parse, |own_path| Command::Node { own_path });
    // A plain format with no colour keeps the agent's lines readable among the runner's.
    tracing_subscriber::fmt().with_ansi(false).with_target(false).with_writer(std::io::stderr).init();
    let outcome =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Into::into).and_then(|runtime| {
            runtime.block_on(async {
                match command {
                    Command::Install { container_jobs } => install(container_jobs),
                    Command::ContainerHook(settings) => containers::hook::run(&settings).await,
                    Command::Container { name } => containers::init::run(&name).await,
                    Command::BuildkiteContainer => buildkite::container::run().await,
                    Command::Reach { url } => reach::attempt(&url).await,
                    Command::Shell { command } => containers::shell::become_shell(&command),
                    Command::Runc(settings) => runc::become_runc(&settings),
                    Command::Dockerd(settings) => dockerd::become_dockerd(&settings).await,
                    Command::Run(settings) => lifecycle::run(&settings).await,
                    Command::Configure { runner_directory, repeat } => {
                        configure::become_configure(&runner_directory, repeat).await
                    }
                    Command::Export => export::save(),
                    Command::Hold { duration } => {
                        let request =
                            JobRequests { hold: Some(HoldRequest { seconds: duration }), ..JobRequests::default() };
                        job_requests::make(
                            request,
                            "Noted. It takes effect if the pool has spec.hold, and within its limits.",
                        )
                        .await
                    }
                    Command::SlackChannel { channel } => {
                        let request = JobRequests { slack_channel: Some(channel), ..JobRequests::default() };
                        job_requests::make(request, "Noted. It takes effect if the pool has spec.notifications.slack.")
                            .await
                    }
                    Command::Clone(settings) => Ok(clone::run(&settings)),
                    Command::GitCredential { operation } => Ok(clone::answer_git(&operation)),
                    Command::Step(settings) => step::become_step(&settings).await,
                    Command::JobStarted { their_hook } => hook::job_started(their_hook.as_deref()).await,
                    Command::JobCompleted { their_hook } => hook::job_completed(their_hook.as_deref()).await,
                    Command::Pause => {
                        own_process::on_termination()?.cancelled().await;
                        Ok(ExitCode::SUCCESS)
                    }
                    Command::MeasureDockerd => Ok(usage::publish_for_dockerd().await),
                    Command::Volumes(settings) => volumes::run(&settings).await,
                    Command::Node { own_path } => cache::wrapper::become_node(&own_path).await,
                }
            })
        });
    outcome.unwrap_or_else(|error: anyhow::Error| {
        eprintln!("paddock-agent: {error:#}");
        ExitCode::FAILURE
    })
}

/// Copies the agent into the shared volume. The init container runs this command.
fn install(container_jobs: bool) -> anyhow::Result<ExitCode> {
    if container_jobs {
        containers::setup::create_shared_files()?;
    }
    let copied = std::fs::copy(std::env::current_exe()?, layout::PROGRAM);
    copied.map(|_| ExitCode::SUCCESS).with_context(|| format!("cannot write {}", layout::PROGRAM))
}
