//! The processes of the running job, as `/proc` shows them.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
};

use nix::{
    libc::O_NONBLOCK,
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
    for step in Process::all().filter(|process| process.is_step()) {
        // A step may have sent its output to a file, and its pipe may be full.
        let pipe = (1..=2).map(|descriptor| format!("/proc/{}/fd/{descriptor}", step.0)).find_map(|path| {
            fs::metadata(&path).ok().filter(|file| file.file_type().is_fifo())?;
            File::options().write(true).custom_flags(O_NONBLOCK).open(path).ok()
        });
        pipe.map(|mut pipe| pipe.write_all(text.as_bytes()));
    }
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
