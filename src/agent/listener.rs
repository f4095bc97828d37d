//! Runs `Runner.Listener`, and restarts it in the cases where `run.sh` would.

use std::{io, path::Path, process::Command, time::Duration};

use futures::FutureExt;
use nix::sys::signal::Signal;
use paddock_protocol::{Ending, FailureKind, Report};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::{
    diagnostics::Diagnostics,
    directory::listener_path,
    ending,
    health::Checks,
    hook, job_processes, job_requests,
    listener_state::Input,
    process::{Child, ChildEvent, ChildStdio, Children, Exit},
    supervisor::{Listener, Supervisor},
    usage::{Cgroup, JobMeter},
    worker_log,
};

/// After this many restarts the pod is replaced, which shows in the pool's status and starts its backoff.
const MAX_RESTARTS: u32 = 3;
const BEFORE_RESTART: Duration = Duration::from_secs(5);
const WORKER_POLL: Duration = Duration::from_millis(500);

/// Returns the last report.
pub async fn serve(
    directory: &Path,
    checks: Checks,
    has_containers: bool,
    children: &Children,
    supervisor: &mut Supervisor,
) -> Report {
    if let Err(error) = hook::listen(supervisor.inputs.clone(), supervisor.reporter.clone(), has_containers) {
        warn!("jobs will be reported without their details: {error}");
    }
    if let Err(error) = job_requests::listen(supervisor.inputs.clone()) {
        warn!("jobs will not be able to ask for a hold: {error}");
    }
    let (reporter, work) = (supervisor.reporter.clone(), checks.work().to_owned());
    let meter = AbortOnDropHandle::new(tokio::spawn(async move {
        reporter.queued(|report| report.job.is_some()).await;
        JobMeter::start(work)
    }));
    let (inputs, reporter) = (supervisor.inputs.clone(), supervisor.reporter.clone());
    let _checks = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! {
            () = reporter.taken(|report| report.job.is_some()) => Ok(()),
            unfit = checks.first_failure() => inputs.send(Input::Unfit(unfit)).await,
        }
    }));
    let ending = run(directory, children, supervisor).await.unwrap_or_else(|error| Ending::Failed {
        fault: FailureKind::Crashed,
        detail: format!("Runner.Listener could not be started: {error}"),
    });
    let usage = meter.now_or_never().and_then(Result::ok).flatten().map(JobMeter::finish);
    let mut report = Report { ending: Some(ending), usage, ..supervisor.state.report.clone() };
    // A job that fails in "Set up job" never runs the hook.
    if let Some(job) = report.job.as_mut().filter(|job| job.run.is_none()) {
        job.run = worker_log::run(directory);
    }
    report
}

async fn run(directory: &Path, children: &Children, supervisor: &mut Supervisor) -> io::Result<Ending> {
    let (oom_kills, mut restarts) = (Cgroup::own().oom_kills(), 0);
    loop {
        let mut command = Command::new(listener_path(directory));
        command.arg("run").current_dir(directory).envs(ending::SWITCHES);
        let finished = supervisor.supervise(children.spawn(&mut command, ChildStdio::Sockets)?).await;
        // The worker outlives a listener that is killed, and finishes the job by itself.
        while matches!(finished.exit, Exit::Signal(_)) && job_processes::worker_is_running() {
            sleep(WORKER_POLL).await;
        }
        if restarts == MAX_RESTARTS || !ending::wants_restart(&supervisor.state, &finished) {
            return Ok(ending::conclude(&supervisor.state, &finished, &Diagnostics::gather(directory, oom_kills)));
        }
        warn!("Runner.Listener {finished}; starting it again");
        restarts += 1;
        sleep(BEFORE_RESTART).await;
    }
}

impl Listener for Child {
    async fn next(&mut self) -> ChildEvent {
        Child::next(self).await
    }

    fn interrupt(&self) {
        self.signal(Signal::SIGINT);
    }

    fn log_to_job(&self, error: &str) {
        job_processes::print(&format!("\n::error::{error}\n"));
    }

    fn kill_job(&self) {
        job_processes::kill_all();
    }

    fn kill(&self) {
        self.signal_group(Signal::SIGKILL);
    }
}
