//! The driver for Buildkite's agent. That program is started only when the pod has a job, with a token for that job alone.

pub mod container;
mod job;
mod program;

use std::{
    io::{self, Write},
    time::Duration,
};

use futures::future::OptionFuture;
use paddock_protocol::{Assignment, Ending, FailureKind, JobAccess, Registration, Report, buildkite};
use tokio::time::sleep;

use self::{job::JobProcess, program::Program};
use crate::{
    diagnostics::Diagnostics,
    health::Checks,
    job_requests,
    listener_state::Stop,
    process::{ChildStdio, Children, Exit},
    reach,
    supervisor::Pod,
    usage::{Cgroup, JobMeter},
};

/// The gateway answers at once, and not when there is a job, only if too many pods are waiting.
const BETWEEN_REQUESTS: Duration = Duration::from_secs(1);

/// Returns the last report, and why the job was stopped if it was.
pub async fn serve(pod: &Pod<'_>, checks: Checks, children: &Children) -> (Report, Option<Stop>) {
    let mut report = Report::default();
    // A job that is assigned just as the pod is deleted is still only reserved, so the controller gives it to another pod.
    let assigned = pod.terminating.run_until_cancelled(await_job(pod, checks, children, &mut report)).await;
    let outcome = match assigned.unwrap_or(Err(Ending::Retired)) {
        Ok((program, access)) => run(pod, children, &program, &access, report.clone()).await.map_err(crashed),
        Err(ending) => Err(ending),
    };
    outcome.unwrap_or_else(|ending| (Report { ending: Some(ending), ..report }, None))
}

async fn await_job(
    pod: &Pod<'_>,
    checks: Checks,
    children: &Children,
    report: &mut Report,
) -> Result<(Program, JobAccess), Ending> {
    let program =
        Program::find(children).await.map_err(|detail| Ending::Failed { fault: FailureKind::RunnerMissing, detail })?;
    report.runner_version = Some(program.version.clone());
    let is_warm = std::env::var_os(buildkite::CONTAINER_COUNT).is_none();
    if is_warm {
        let Some(Registration::Deferred { endpoint }) = pod.gateway.register(false).await else {
            return Err(Ending::Retired);
        };
        reach::await_answer(&endpoint, children, pod.reporter).await?;
        report.listened = true;
        pod.reporter.send(report.clone());
    } else {
        program.share().map_err(crashed)?;
    }
    loop {
        let pause = sleep(BETWEEN_REQUESTS);
        tokio::select! {
            assignment = pod.gateway.assignment() => match assignment {
                Assignment::NotYet => pause.await,
                Assignment::Withdrawn => return Err(Ending::Stopped),
                Assignment::Job { access, report: assigned } => {
                    *report = Report { runner_version: report.runner_version.take(), ..*assigned };
                    return Ok((program, access));
                }
            },
            Some(unfit) = OptionFuture::from(is_warm.then(|| checks.first_failure())) => return Err(unfit.into()),
        }
    }
}

async fn run(
    pod: &Pod<'_>,
    children: &Children,
    program: &Program,
    access: &JobAccess,
    report: Report,
) -> io::Result<(Report, Option<Stop>)> {
    let mut supervisor = pod.supervisor(Duration::ZERO);
    supervisor.state.report = report;
    job_requests::listen(supervisor.inputs.clone())?;

    // The token goes through a pipe, so that it is in no file, variable or argument.
    let ((input, mut token), oom_kills) = (io::pipe()?, Cgroup::own().oom_kills());
    token.write_all(access.token.as_bytes())?;
    drop(token);
    let meter = JobMeter::start(pod.settings.work_directory());
    let child = children.spawn(&mut program.start_command(access), ChildStdio::PipesAndInput(input))?;
    let mut job = JobProcess::new(child, &access.job_id);
    let finished = supervisor.supervise(&mut job).await;
    let has_failed = finished.exit != Exit::Code(0);
    let out_of_memory = Cgroup::own().oom_kills() > oom_kills || has_failed && container::any_is_out_of_memory().await;
    let diagnostics = Diagnostics { out_of_memory, ..Diagnostics::default() };
    let ending = job.progress.conclude(&supervisor.state, &finished, &diagnostics);
    let usage = meter.map(JobMeter::finish);
    Ok((Report { ending: Some(ending), usage, ..supervisor.state.report.clone() }, supervisor.state.stopped()))
}

fn crashed(error: io::Error) -> Ending {
    Ending::Failed { fault: FailureKind::Crashed, detail: format!("buildkite-agent could not be started: {error}") }
}
