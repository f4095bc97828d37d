//! What the listener's exit means.

use paddock_protocol::{Ending, FailureKind, Interruption, JobResult};

use crate::{
    diagnostics::Diagnostics,
    listener_state::{ListenerState, Stop},
    process::{Exit, Finished},
};

/// The runner's exit codes. The results and `TOO_OLD` appear only because [`SWITCHES`] ask for them.
mod code {
    pub const RETRYABLE: i32 = 2;
    pub const UPDATED: i32 = 3;
    pub const UPDATED_ONE_JOB_RUNNER: i32 = 4;
    pub const TOO_OLD: i32 = 7;
    pub const SUCCEEDED: i32 = 100;
    pub const SUCCEEDED_WITH_ISSUES: i32 = 101;
    pub const FAILED: i32 = 102;
    pub const CANCELED: i32 = 103;
    pub const SKIPPED: i32 = 104;
    pub const ABANDONED: i32 = 105;
}

pub const SWITCHES: [(&str, &str); 2] =
    [("ACTIONS_RUNNER_RETURN_JOB_RESULT_FOR_HOSTED", "1"), ("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", "1")];

/// Whether `run.sh` would start the listener again. A pod that has seen a job never does.
pub fn wants_restart(state: &ListenerState, finished: &Finished) -> bool {
    let asked = matches!(finished.exit, Exit::Code(code::RETRYABLE | code::UPDATED | code::UPDATED_ONE_JOB_RUNNER));
    asked && state.report.job.is_none() && !state.is_draining()
}

pub fn conclude(state: &ListenerState, finished: &Finished, diagnostics: &Diagnostics) -> Ending {
    let by_code = match finished.exit {
        Exit::Code(code::SUCCEEDED | code::SUCCEEDED_WITH_ISSUES) => Some(JobResult::Success),
        Exit::Code(code::FAILED) => Some(JobResult::Failure),
        Exit::Code(code::CANCELED | code::SKIPPED) => Some(JobResult::Cancelled),
        Exit::Code(code::ABANDONED) => Some(JobResult::Interrupted),
        _ => None,
    };
    if state.report.job.is_none() && by_code.is_none() {
        return without_a_job(state, finished);
    }
    // The listener also exits with its default result, success, if it could not start the worker.
    if by_code == Some(JobResult::Success) && state.printed.or(diagnostics.worker_result).is_none() {
        let cause = "the runner could not start its worker process; see _diag/Runner_*.log in the pod";
        return Ending::Job { result: JobResult::Interrupted, cause: Some(cause.into()), interruption: None };
    }
    // A listener that was killed has printed no result, so any such line came from a step.
    let printed = state.printed.filter(|_| matches!(finished.exit, Exit::Code(_)));
    // The worker's log is preferred to the printed line: when GitHub deletes the runner just as its job
    // ends, the listener prints Canceled for a job that passed.
    let result = by_code.or(diagnostics.worker_result).or(printed).unwrap_or(JobResult::Unknown);
    of_job(result, state, finished.exit, diagnostics)
}

/// The runner's `result` stands, unless something outside the job has kept it from succeeding.
pub fn of_job(result: JobResult, state: &ListenerState, exit: Exit, diagnostics: &Diagnostics) -> Ending {
    let cause = match (state.stopped(), exit) {
        _ if result == JobResult::Success => None,
        (Some(Stop::OutOfTime), _) => Some("drainTimeout ran out".into()),
        (Some(Stop::ShortGrace), _) => Some("its pod's grace period ran out".into()),
        (Some(Stop::Kubelet), _) => {
            Some("the kubelet stopped the runner container, for an eviction, a node shutdown or a failed probe".into())
        }
        (Some(_), _) => Some("it was assigned just as its idle runner was stopped".into()),
        _ if state.has_missed_a_container => {
            Some("its pod was deleted before one of its containers could start".into())
        }
        _ if diagnostics.out_of_memory => Some("OOMKilled: a process of the job ran out of memory".into()),
        _ if diagnostics.worker_killed => Some("the runner's worker process was killed".into()),
        (_, Exit::Signal(signal)) if diagnostics.worker_result.is_none() => {
            Some(format!("the runner was killed by {signal}"))
        }
        _ if result == JobResult::Interrupted => Some("GitHub took the job away from the runner".into()),
        _ => None,
    };
    let interruption = match state.stopped() {
        Some(Stop::OutOfTime) => Some(Interruption::DrainTimeout),
        None if diagnostics.out_of_memory => Some(Interruption::OutOfMemory),
        _ => None,
    };
    match cause {
        Some(_) => Ending::Job { result: JobResult::Interrupted, cause, interruption },
        None => Ending::Job { result, cause: None, interruption: None },
    }
}

fn without_a_job(state: &ListenerState, finished: &Finished) -> Ending {
    if let Some(unfit) = &state.unfit {
        return unfit.clone().into();
    }
    let says = |words| finished.stderr_tail.contains(words);
    let removed = says("no longer exists on the server") || says("registration has been deleted");
    let fault = match state.stopped() {
        Some(Stop::Retired) => return Ending::Retired,
        Some(Stop::Unanswered | Stop::OutOfTime | Stop::ShortGrace | Stop::Kubelet) => return Ending::Stopped,
        Some(Stop::NeverListened) => {
            let detail = format!("Runner.Listener was not listening after 5 minutes, and {finished}");
            return Ending::Failed { fault: FailureKind::Crashed, detail };
        }
        // The listener can learn that its runner was deleted before the agent gets the gateway's answer.
        None if state.is_draining() => return if removed { Ending::Retired } else { Ending::Stopped },
        None if finished.exit == Exit::Code(code::TOO_OLD) || says("is deprecated and cannot receive messages") => {
            FailureKind::Outdated
        }
        None if removed => FailureKind::Removed,
        // The listener exits with code 0 when the job that it was offered has been withdrawn.
        None if finished.succeeded() && state.report.listened => return Ending::Stopped,
        None => FailureKind::Crashed,
    };
    Ending::Failed { fault, detail: format!("Runner.Listener {finished}") }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use nix::sys::signal::Signal;
    use paddock_protocol::RetireAnswer;

    use super::*;
    use crate::{listener_state::Input, output::Line};
    use paddock_protocol::JobResult::*;

    fn after(inputs: Vec<Input>) -> ListenerState {
        let mut state = ListenerState::new(Duration::ZERO, Duration::from_hours(1));
        for input in inputs {
            state.on(input, Instant::now());
        }
        state
    }

    fn job() -> Input {
        Input::Line(Line::JobStarted("build".into()))
    }

    fn exited(code: i32, stderr_tail: &str) -> Finished {
        Finished { exit: Exit::Code(code), stderr_tail: stderr_tail.into() }
    }

    #[test]
    fn a_jobs_result_comes_from_the_best_witness() {
        let quiet = Diagnostics::default();
        let passed = Diagnostics { worker_result: Some(Success), ..quiet };
        let killed = Finished { exit: Exit::Signal(Signal::SIGKILL), stderr_tail: String::new() };
        for (finished, printed, diagnostics, expected) in [
            (exited(100, ""), Some(Failure), quiet, Success),
            (exited(102, ""), Some(Success), quiet, Failure),
            (exited(103, ""), None, quiet, Cancelled),
            (exited(105, ""), None, quiet, Interrupted),
            (exited(0, "no longer exists"), Some(Cancelled), passed, Success),
            (exited(0, ""), Some(Failure), quiet, Failure),
            (exited(2, ""), None, quiet, Unknown),
            (exited(102, ""), None, Diagnostics { worker_killed: true, ..quiet }, Interrupted),
            (exited(102, ""), None, Diagnostics { out_of_memory: true, ..quiet }, Interrupted),
            (exited(100, ""), None, Diagnostics { out_of_memory: true, ..passed }, Success),
            (exited(100, ""), None, quiet, Interrupted),
            (killed.clone(), Some(Success), quiet, Interrupted),
            (killed.clone(), None, quiet, Interrupted),
            (killed, None, Diagnostics { worker_result: Some(Failure), ..quiet }, Failure),
        ] {
            let state = after(
                [job()].into_iter().chain(printed.map(|result| Input::Line(Line::JobCompleted(result)))).collect(),
            );
            let Ending::Job { result, cause, .. } = conclude(&state, &finished, &diagnostics) else {
                panic!("{finished}")
            };
            assert_eq!((result, cause.is_some()), (expected, expected == Interrupted), "{finished} {diagnostics:?}");
        }
    }

    #[test]
    fn a_job_that_missed_a_container_is_interrupted_only_if_its_pod_is_terminating() {
        for (inputs, expected) in [
            (vec![job(), Input::Terminating, Input::MissedContainer], Interrupted),
            (vec![job(), Input::MissedContainer], Failure),
        ] {
            let ending = conclude(&after(inputs), &exited(102, ""), &Diagnostics::default());
            assert!(matches!(ending, Ending::Job { result, .. } if result == expected), "{ending:?}");
        }
    }

    #[test]
    fn an_exit_before_any_job_is_a_fault() {
        for (finished, expected) in [
            (exited(0, "The runner no longer exists on the server."), FailureKind::Removed),
            (exited(1, "The runner registration has been deleted from the server"), FailureKind::Removed),
            (exited(1, "Runner version v2.300.0 is deprecated and cannot receive messages."), FailureKind::Outdated),
            (exited(7, ""), FailureKind::Outdated),
            (exited(1, "Not configured."), FailureKind::Crashed),
            (exited(5, "Failed to create session. Error: Conflict"), FailureKind::Crashed),
        ] {
            let ending = conclude(&after(vec![]), &finished, &Diagnostics::default());
            assert!(matches!(ending, Ending::Failed { fault, .. } if fault == expected), "{ending:?}");
        }
    }

    #[test]
    fn an_exit_that_we_asked_for_is_no_fault() {
        for inputs in [vec![Input::Terminating], vec![Input::Terminating, Input::Answer(Some(RetireAnswer::Retired))]] {
            let gone = exited(0, "The runner no longer exists on the server.");
            assert_eq!(conclude(&after(inputs), &gone, &Diagnostics::default()), Ending::Retired);
        }
        let withdrawn = conclude(&after(vec![Input::Line(Line::Listening)]), &exited(0, ""), &Diagnostics::default());
        assert_eq!(withdrawn, Ending::Stopped);
    }

    #[test]
    fn only_an_unused_listener_is_restarted() {
        let restarted: Vec<i32> = (0..=255).filter(|code| wants_restart(&after(vec![]), &exited(*code, ""))).collect();
        assert_eq!(restarted, [2, 3, 4]);
        assert!(!wants_restart(&after(vec![job()]), &exited(2, "")));
        assert!(!wants_restart(&after(vec![Input::Terminating]), &exited(2, "")));
    }
}
