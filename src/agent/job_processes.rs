//! The processes of the running job, as `/proc` shows them.

use std::{
    fs::{self, File},
    io::{IsTerminal, Write},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
};

use nix::{
    libc::{O_NOCTTY, O_NONBLOCK},
    sys::signal::{Signal, kill},
    unistd::Pid,
};

const WORKER: &str = "Runner.Worker";
/// The runner gives this variable to every step, and finds a job's processes by it too.
const TRACKING: &[u8] = b"RUNNER_TRACKING_ID=";

#[derive(Clone, Copy)]
struct Process(i32);

impl Process {
    fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    fn status(self, field: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
    }

    fn is_worker(self) -> bool {
        self.status("Name").is_some_and(|name| name == WORKER)
    }

    fn is_step(self) -> bool {
        self.status("PPid").and_then(|id| id.parse().ok()).is_some_and(|parent| Self(parent).is_worker())
    }

    fn has_variable(self, test: impl Fn(&[u8]) -> bool) -> bool {
        fs::read(format!("/proc/{}/environ", self.0)).unwrap_or_default().split(|byte| *byte == 0).any(test)
    }

    /// A process may have sent its output to a file, and its pipe or terminal may be full.
    fn print(self, text: &str) {
        let output = (1..=2).map(|descriptor| format!("/proc/{}/fd/{descriptor}", self.0)).find_map(|path| {
            let file = File::options().write(true).custom_flags(O_NONBLOCK | O_NOCTTY).open(path).ok()?;
            (file.is_terminal() || file.metadata().ok()?.file_type().is_fifo()).then_some(file)
        });
        output.map(|mut output| output.write_all(text.as_bytes()));
    }

    /// A signal fails only for a process that has just ended, or that is another user's.
    fn kill(self) {
        let _ = kill(Pid::from_raw(self.0), Signal::SIGKILL);
    }
}

pub fn worker_is_running() -> bool {
    Process::all().any(Process::is_worker)
}

/// Writes to the output of the running step, which the worker sends to GitHub as the job's log.
pub fn print(text: &str) {
    Process::all().filter(|process| process.is_step()).for_each(|step| step.print(text));
}

/// Writes to the output of a runner's child, which the runner takes for the job's.
pub fn print_through_child_of(runner: Pid, text: &str) {
    let runner = runner.to_string();
    Process::all()
        .filter(|process| process.status("PPid").as_ref() == Some(&runner))
        .for_each(|child| child.print(text));
}

pub fn kill_all() {
    let is_tracked = |process: &Process| process.has_variable(|variable| variable.starts_with(TRACKING));
    Process::all()
        .filter(|process| process.is_step() || is_tracked(process) && !process.is_worker())
        .for_each(Process::kill);
}

/// Kills the processes whose environment has `variable`, which is written as `NAME=VALUE`.
pub fn kill_those_with(variable: &str) {
    Process::all().filter(|process| process.has_variable(|it| it == variable.as_bytes())).for_each(Process::kill);
}
