//! The flags of `paddock-agent run`.

use std::path::PathBuf;

use clap::Parser;
use paddock_protocol::{buildkite, cache::Action, layout};

#[derive(Parser)]
pub struct Settings {
    /// The directory that holds bin/Runner.Listener
    #[arg(long)]
    pub runner_directory: PathBuf,
    /// The kind of runner, if it is not GitHub's
    #[arg(long)]
    pub driver: Option<DriverKind>,
    /// How long the setup command may take
    #[arg(long)]
    pub setup_timeout_seconds: u32,
    /// The pod's termination grace period
    #[arg(long)]
    pub drain_timeout_seconds: u32,
    /// Wait for the pod's dockerd, and fail without it
    #[arg(long)]
    pub docker: bool,
    /// Be the runner's container hook
    #[arg(long)]
    pub container_jobs: bool,
    /// Let the pod's group write the runner's files, for containers that run as other users
    #[arg(long)]
    pub group_writable: bool,
    /// Send the jobs' actions/cache to the store
    #[arg(long)]
    pub cache: bool,
    /// An image to pull before the runner registers
    #[arg(long = "pull", value_name = "IMAGE")]
    pub images: Vec<String>,
    /// An action to fetch before the runner registers
    #[arg(long = "action", value_name = "OWNER/NAME@REF")]
    pub actions: Vec<Action>,
    /// A command to run before the runner registers
    #[arg(last = true)]
    pub setup_command: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DriverKind {
    #[value(name = buildkite::DRIVER)]
    Buildkite,
}

impl Settings {
    pub fn work_directory(&self) -> PathBuf {
        self.driver.map_or_else(|| self.runner_directory.join("_work"), |_| layout::WORKSPACE.into())
    }
}
