//! What `paddock shell` runs in a job's container: a shell or a command, with the container's settings in the workflow.

use std::{io::ErrorKind, os::unix::process::CommandExt, process::ExitCode};

use anyhow::{Context, bail};

use super::{files, launch::Launch};

pub fn become_shell(command: &[String]) -> anyhow::Result<ExitCode> {
    let mut job = files::job_settings()?;
    job.directory.take_if(|directory| !directory.is_dir());
    let exec = |command: &[String]| anyhow::Ok(Launch { command: command.into(), ..job.clone() }.to_command()?.exec());
    if let Some(program) = command.first() {
        return Err(exec(command)?).with_context(|| format!("{program} cannot be run"));
    }
    for shell in ["bash", "sh"] {
        let error = exec(&[shell.into()])?;
        if error.kind() != ErrorKind::NotFound {
            return Err(error).with_context(|| format!("{shell} cannot be run"));
        }
    }
    bail!("the job's image has no shell; name a command after --, or pass --runner to enter the runner's container")
}
