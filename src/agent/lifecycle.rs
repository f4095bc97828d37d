//! The agent's steps in order: say hello, set up, register, listen, report, and wait for the pod's deletion.

use std::{fs::File, path::Path, process::ExitCode, time::Duration};

use paddock_protocol::{Ending, FailureKind, Report, RetireAnswer, layout};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    buildkite,
    configure::{self, Configured},
    containers,
    gateway::{GatewayClient, GatewayConfig, Reporter},
    health::Checks,
    last_report, listener,
    listener_state::Stop,
    own_process::{become_undumpable, create_files_for_the_group, on_termination},
    prepare,
    process::Children,
    settings::{DriverKind, Settings},
    supervisor::Pod,
};

/// How long the agent of a terminating pod keeps trying to deliver its last report. It must exit well within the
/// shortest grace period, because the termination message of a container that is killed counts for nothing.
const LAST_REPORT_GRACE: Duration = Duration::from_secs(2);
/// How long the agent keeps trying when its pod is not terminating.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(30);
/// A pod's network can come up late. A new pod would wait for its own just as long, so registration is repeated here.
const TIME_TO_REGISTER: Duration = Duration::from_mins(2);
const BETWEEN_REGISTRATIONS: Duration = Duration::from_secs(5);

pub async fn run(settings: &Settings) -> anyhow::Result<ExitCode> {
    become_undumpable()?;
    if settings.group_writable {
        create_files_for_the_group();
    }
    let terminating = on_termination()?;
    let mut children = Children::adopt()?;
    let mut gateway = GatewayClient::with_new_secret(GatewayConfig::of_this_pod()?, reqwest::Client::builder())?;

    // The gateway also detects a container restart, but only one that comes after a hello.
    let started = File::create_new(layout::STARTED);
    let first_run = started.is_ok();
    // The job's containers end when this lock is released.
    started.iter().filter(|_| settings.container_jobs).try_for_each(File::lock)?;
    let token = || std::fs::read_to_string(Path::new(layout::IDENTITY_DIRECTORY).join(layout::IDENTITY_FILE));
    // A pod that is made for one job counts as having taken it once it is bound.
    let greet = async { if first_run { gateway.hello(settings.driver.is_none(), token).await } else { None } };
    let Some(greeting) = terminating.run_until_cancelled(greet).await else { return Ok(ExitCode::SUCCESS) };
    let Some(answer) = greeting else {
        warn!("this container has run before, so its volumes are not fresh; waiting for the pod to be replaced");
        last_report::leave_again();
        terminating.cancelled().await;
        return Ok(ExitCode::SUCCESS);
    };

    let reporter = Reporter::start(gateway.clone());
    let prepared = terminating.run_until_cancelled(prepare::container(settings, &answer.network, &mut children)).await;
    let pod = Pod { settings, gateway: &gateway, reporter: &reporter, terminating: &terminating };
    let served = match (prepared.unwrap_or(Err(Ending::Retired)), settings.driver) {
        (Err(ending), _) => Err(ending),
        (Ok(checks), Some(DriverKind::Buildkite)) => Ok(buildkite::serve(&pod, checks, &children).await),
        (Ok(checks), None) => serve_github(&pod, checks, &mut children, answer.probation_seconds).await,
    };
    let (last, stop) = served.unwrap_or_else(|ending| (Report { ending: Some(ending), ..Report::default() }, None));
    info!(ending = ?last.ending, "finished");
    last_report::leave(&last);
    // The kubelet gives its reason only once the container has ended, so the report must arrive together with that.
    if stop == Some(Stop::Kubelet) {
        return Ok(layout::STOPPED_BY_KUBELET.into());
    }
    await_deletion(last, &reporter, &terminating).await;
    Ok(ExitCode::SUCCESS)
}

/// Returns the last report, and why the listener was stopped if it was. The error is the ending to report.
async fn serve_github(
    pod: &Pod<'_>,
    checks: Checks,
    children: &mut Children,
    probation_seconds: u8,
) -> Result<(Report, Option<Stop>), Ending> {
    let Pod { settings, gateway, reporter, terminating } = *pod;
    let directory = terminating.run_until_cancelled(prepare::for_github(settings, children)).await;
    let directory = directory.unwrap_or(Err(Ending::Retired))?;
    let cache = terminating.run_until_cancelled(prepare::cache(settings, &directory, gateway, children)).await;
    let cache = cache.ok_or(Ending::Retired)?;
    register(&directory, children, gateway, reporter, terminating).await?;
    gateway.note_registered();
    let mut supervisor = pod.supervisor(Duration::from_secs(probation_seconds.into()));
    if settings.container_jobs {
        containers::relay::listen(gateway.clone(), supervisor.inputs.clone())
            .map_err(|error| Ending::Failed { fault: FailureKind::Crashed, detail: error.to_string() })?;
    }
    let last = listener::serve(&directory, checks, settings.container_jobs, children, &mut supervisor).await;
    Ok((Report { cache: cache.and_then(|relay| relay.counts()), ..last }, supervisor.state.stopped()))
}

/// Waits for the controller to delete the pod, since exiting only makes the kubelet restart the
/// container. If the last report cannot be delivered, the agent exits, so that the pod's status carries it.
pub async fn await_deletion(last: Report, reporter: &Reporter, terminating: &CancellationToken) {
    reporter.send(last);
    let grace = async {
        terminating.cancelled().await;
        sleep(LAST_REPORT_GRACE).await;
    };
    tokio::select! {
        () = reporter.taken(|report| report.ending.is_some()) => terminating.cancelled().await,
        () = grace => warn!("the gateway never took the last report"),
        () = sleep(LAST_REPORT_TIMEOUT) => warn!("the gateway has not taken the last report; leaving it in the pod's status"),
    }
}

/// Registers the runner. The error is the ending to report.
async fn register(
    directory: &Path,
    children: &Children,
    gateway: &GatewayClient,
    reporter: &Reporter,
    terminating: &CancellationToken,
) -> Result<(), Ending> {
    let failed = |detail| Ending::Failed { fault: FailureKind::Registration, detail };
    let (give_up_at, mut last_error) = (Instant::now() + TIME_TO_REGISTER, None);
    loop {
        let detail = match configure::run(directory, last_error.is_some(), children, gateway, terminating).await {
            Configured::Yes if terminating.is_cancelled() => return Err(retire_before_listening(gateway).await),
            Configured::Yes => return Ok(()),
            Configured::NeverTried => return Err(last_error.map_or(Ending::Retired, failed)),
            Configured::Failed(detail) if configure::is_worth_repeating(&detail) && Instant::now() < give_up_at => {
                detail
            }
            Configured::Failed(detail) => return Err(failed(detail)),
        };
        reporter.send(Report { registration_error: Some(detail.clone()), ..Report::default() });
        terminating.run_until_cancelled(sleep(BETWEEN_REGISTRATIONS)).await.ok_or_else(|| failed(detail.clone()))?;
        last_error = Some(detail);
    }
}

/// Retires a runner whose pod is terminated after the runner has registered but before it listens.
pub async fn retire_before_listening(gateway: &GatewayClient) -> Ending {
    if gateway.retire().await == Some(RetireAnswer::Retired) { Ending::Retired } else { Ending::Stopped }
}
