//! A running `buildkite-agent`, and what its exit means.
//!
//! The program also exits with code 0 when it could not take its job, so its log must show that the job ran.

use nix::sys::signal::Signal;
use paddock_protocol::{Ending, FailureKind, JobResult};
use serde::Deserialize;
use tracing::warn;

use crate::{
    diagnostics::Diagnostics,
    ending, job_processes,
    listener_state::ListenerState,
    process::{Child, ChildEvent, Exit, Finished},
    supervisor::Listener,
};

/// The job has been cancelled, or another agent has it.
const TAKEN: Exit = Exit::Code(27);

pub struct JobProcess {
    child: Child,
    job_id: String,
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    has_started: bool,
    was_cancelled: bool,
    has_finished: bool,
    last_error: Option<String>,
}

#[derive(Deserialize)]
struct LogLine {
    level: String,
    msg: String,
}

impl JobProcess {
    pub fn new(child: Child, job_id: &str) -> Self {
        Self { child, job_id: job_id.into(), progress: Progress::default() }
    }
}

impl Listener for &mut JobProcess {
    async fn next(&mut self) -> ChildEvent {
        loop {
            match self.child.next().await {
                ChildEvent::Line(line) => {
                    let had_finished = self.progress.has_finished;
                    self.progress.note(&line);
                    // Left alone, the program would wait up to ten seconds to ask whether it has been paused.
                    if self.progress.has_finished && !had_finished {
                        self.child.signal(Signal::SIGTERM);
                    }
                }
                finished => return finished,
            }
        }
    }

    /// This cancels the job with the reason `agent_stop`, which a retry rule can match.
    fn interrupt(&self) {
        self.child.signal(Signal::SIGQUIT);
    }

    fn log_to_job(&self, error: &str) {
        warn!("{error}");
        job_processes::print_through_child_of(self.child.pid(), &format!("\n^^^ +++\n{error}\n"));
    }

    fn kill_job(&self) {
        job_processes::kill_those_with(&format!("BUILDKITE_JOB_ID={}", self.job_id));
    }

    fn kill(&self) {
        self.child.signal_group(Signal::SIGKILL);
    }
}

impl Progress {
    fn note(&mut self, line: &str) {
        let Ok(LogLine { level, msg }) = serde_json::from_str(line) else { return };
        self.has_started |= msg.starts_with("Starting job");
        self.was_cancelled |= !self.has_finished && msg.starts_with("Canceling job");
        self.has_finished |= msg.starts_with("Finished job");
        if matches!(level.as_str(), "WARN" | "ERROR" | "FATAL") {
            self.last_error = Some(msg);
        }
    }

    pub fn conclude(&self, state: &ListenerState, finished: &Finished, diagnostics: &Diagnostics) -> Ending {
        let result = match finished.exit {
            _ if !self.has_started && (finished.exit == TAKEN || state.stopped().is_some()) => return Ending::Stopped,
            _ if !self.has_started => {
                let said = self.last_error.as_ref().map(|error| format!(", after: {error}")).unwrap_or_default();
                return Ending::Failed {
                    fault: FailureKind::Registration,
                    detail: format!("buildkite-agent {finished}{said}"),
                };
            }
            _ if !self.has_finished => JobResult::Unknown,
            _ if self.was_cancelled => JobResult::Cancelled,
            Exit::Code(0) => JobResult::Success,
            _ => JobResult::Failure,
        };
        ending::of_job(result, state, finished.exit, diagnostics)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_exit_code_counts_only_if_the_job_has_run() {
        for (messages, exit, expected) in [
            ("Starting job 1|Finished job 1", Exit::Code(0), "Success"),
            ("Starting job 1|Finished job 1", Exit::Code(27), "Failure"),
            ("Starting job 1|Canceling job 1|Finished job 1", Exit::Code(0), "Cancelled"),
            ("Starting job 1|Finished job 1|Canceling job 1", Exit::Code(0), "Success"),
            ("Starting job 1", Exit::Code(0), "Unknown"),
            ("Starting job 1", Exit::Signal(Signal::SIGKILL), "Interrupted"),
            ("Failed to acquire job", Exit::Code(0), "Failed to acquire job"),
            ("", Exit::Code(27), "Stopped"),
        ] {
            let mut progress = Progress::default();
            messages
                .split('|')
                .for_each(|msg| progress.note(&serde_json::json!({"level": "WARN", "msg": msg}).to_string()));
            let (state, finished) =
                (ListenerState::new(Duration::ZERO, Duration::MAX), Finished { exit, stderr_tail: String::new() });
            let ending = format!("{:?}", progress.conclude(&state, &finished, &Diagnostics::default()));
            assert!(ending.contains(expected), "{messages}: {ending}");
        }
    }
}
