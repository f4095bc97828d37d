//! A stand-in for actions/runner 2.336.0: the same programs, files, output, exit codes and protocol,
//! and the same bad habits. Above all, a signal fails its job.
//!
//! It fetches only the simulator's actions, and runs containers only through a container hook.
//! `RUNNER_STAND_IN_VERSION` makes it claim another version.

mod actions;
mod configure;
mod console;
mod container_hook;
mod env_file;
mod identity;
mod listener;
mod process;
mod service;
mod session;
mod steps;
mod worker;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Serialize;

use self::console::Console;
pub use self::{
    configure::register,
    console::stamped,
    identity::Identity,
    service::Service,
    session::{Assignment, Heard, Offer, Session, Stop},
};

/// How long the real runner was measured to take, less our own work.
pub mod takes {
    use super::Duration;

    pub const TO_CONFIGURE: Duration = Duration::from_millis(600);
    pub const TO_LISTEN: Duration = Duration::from_millis(400);
    /// From acquiring a job to printing `Running job`, in which nobody outside can know of it.
    pub const TO_ANNOUNCE: Duration = Duration::from_millis(90);
    pub const TO_START_WORKER: Duration = Duration::from_millis(600);
    pub const TO_END_WORKER: Duration = Duration::from_millis(40);
}

const INPUT_PREFIX: &str = "ACTIONS_RUNNER_INPUT_";

pub fn main() -> ExitCode {
    let run = || {
        let program = std::env::current_exe()?;
        let root = Root(program.ancestors().nth(2).context("the program is not in a bin directory")?.to_owned());
        let arguments: Vec<String> = std::env::args().skip(1).collect();
        let is_worker = program.ends_with("Runner.Worker");
        let console = Console::open(&root.0, is_worker).context("Unhandled exception. System.IO.IOException")?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            match arguments.first().map(String::as_str) {
                _ if is_worker => worker::work(&root, &console).await,
                Some("configure") => {
                    configure::configure(&root, &Options::parse(&arguments, std::env::vars()), &console).await
                }
                Some("--version") => {
                    println!("{}", version());
                    Ok(0)
                }
                _ => {
                    Options::parse(&arguments, std::env::vars())
                        .get("jitconfig")
                        .map(|it| root.unpack(it))
                        .transpose()?;
                    listener::listen(&root, &console).await
                }
            }
        })
    };
    ExitCode::from(run().unwrap_or_else(|error: anyhow::Error| {
        eprintln!("{error:#}");
        1
    }))
}

pub fn version() -> String {
    std::env::var("RUNNER_STAND_IN_VERSION").unwrap_or_else(|_| "2.336.0".into())
}

fn switch_is_on(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| matches!(value.to_lowercase().as_str(), "1" | "true" | "$true"))
}

/// The command line, with `ACTIONS_RUNNER_INPUT_*` behind it. `--a=b` is not understood.
pub struct Options(HashMap<String, String>);

impl Options {
    pub fn parse(arguments: &[String], variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut options = HashMap::new();
        for (index, argument) in arguments.iter().enumerate() {
            if let Some(name) = argument.strip_prefix("--") {
                let value = arguments.get(index + 1).filter(|value| !value.starts_with('-'));
                options.entry(name.to_lowercase()).or_insert_with(|| value.cloned().unwrap_or_else(|| "true".into()));
            }
        }
        for (name, value) in variables {
            if let Some(name) = name.strip_prefix(INPUT_PREFIX) {
                options.entry(name.to_lowercase()).or_insert_with(|| value.trim().into());
            }
        }
        Self(options)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }
}

/// The runner's directory: the parent of the real location of `bin`.
struct Root(PathBuf);

impl Root {
    fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    /// The runner's files are JSON with a byte order mark.
    fn write(&self, file: &str, content: &impl Serialize) -> anyhow::Result<()> {
        Ok(std::fs::write(self.join(file), format!("\u{feff}{}", serde_json::to_string_pretty(content)?))?)
    }

    /// A just-in-time configuration is Base64 of JSON, which has each of the runner's files in Base64.
    fn unpack(&self, configuration: &str) -> anyhow::Result<()> {
        let files: HashMap<String, String> = serde_json::from_slice(&BASE64_STANDARD.decode(configuration)?)?;
        files
            .iter()
            .try_for_each(|(name, content)| Ok(std::fs::write(self.join(name), BASE64_STANDARD.decode(content)?)?))
    }

    fn read(&self, file: &str) -> Option<Vec<u8>> {
        std::fs::read(self.join(file)).ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobResult {
    Succeeded = 100,
    Failed = 102,
    Canceled = 103,
}
