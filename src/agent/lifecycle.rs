//! The agent's steps in order: say hello, set up, register, listen, report, and wait for the pod's deletion.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use paddock_protocol::{Ending, FailureKind, Network, Report, RetireAnswer, layout};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{
    configure::{self, Configured},
    gateway::{GatewayClient, GatewayConfig, Reporter},
    listener,
    listener_state::ListenerState,
    own_process::{become_undumpable, on_termination},
    prepare,
    process::Children,
    settings::Settings,
    supervisor::Supervisor,
};

/// How long the agent of a terminating pod keeps trying to deliver its last report.
const LAST_REPORT_GRACE: Duration = Duration::from_secs(10);
/// How long the agent keeps trying when its pod is not terminating.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(settings: &Settings) -> anyhow::Result<ExitCode> {
    become_undumpable()?;
    let terminating = on_termination()?;
    let mut children = Children::adopt()?;
    let gateway = GatewayClient::with_new_secret(GatewayConfig::of_this_pod()?, reqwest::Client::builder())?;

    // The gateway also detects a container restart, but only one that comes after a hello.
    let first_run = File::create_new(layout::STARTED).is_ok();
    let token = || std::fs::read_to_string(Path::new(layout::IDENTITY_DIRECTORY).join(layout::IDENTITY_FILE));
    let greet = async { if first_run { gateway.hello(token).await } else { None } };
    let Some(greeting) = terminating.run_until_cancelled(greet).await else { return Ok(ExitCode::SUCCESS) };
    let Some(answer) = greeting else {
        warn!("this container has run before, so its volumes are not fresh; waiting for the pod to be replaced");
        terminating.cancelled().await;
        return Ok(ExitCode::SUCCESS);
    };

    let reporter = Reporter::start(gateway.clone());
    let last = match register(settings, &answer.network, &mut children, &gateway, &terminating).await {
        Ok(directory) => {
            let probation = Duration::from_secs(answer.probation_seconds.into());
            let state = ListenerState::new(probation, Duration::from_secs(settings.drain_timeout_seconds.into()));
            listener::serve(&directory, &children, Supervisor::new(state, gateway, reporter.clone(), &terminating))
                .await
        }
        Err(ending) => Report { ending: Some(ending), ..Report::default() },
    };
    info!(ending = ?last.ending, "finished");
    leave_in_pod_status(&last);
    await_deletion(last, &reporter, &terminating).await;
    Ok(ExitCode::SUCCESS)
}

/// Writes the termination message, which reaches the controller even if the gateway is down or untrusted.
fn leave_in_pod_status(last: &Report) {
    let json = serde_json::to_vec(&last.clone().bounded()).expect("a report is plain data");
    if let Err(error) = std::fs::write(layout::TERMINATION_MESSAGE, json) {
        warn!("cannot write {}: {error}", layout::TERMINATION_MESSAGE);
    }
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

/// Prepares the container and registers the runner. Returns the runner's directory, or the ending to report.
async fn register(
    settings: &Settings,
    network: &Network,
    children: &mut Children,
    gateway: &GatewayClient,
    terminating: &CancellationToken,
) -> Result<PathBuf, Ending> {
    let prepared = terminating.run_until_cancelled(prepare::container(settings, network, children)).await;
    let directory = prepared.unwrap_or(Err(Ending::Retired))?;
    match configure::run(&directory, children, gateway, terminating).await {
        Configured::Yes if terminating.is_cancelled() => Err(retire_before_listening(gateway).await),
        Configured::Yes => Ok(directory),
        Configured::NeverTried => Err(Ending::Retired),
        Configured::Failed(detail) => Err(Ending::Failed { fault: FailureKind::Registration, detail }),
    }
}

/// Retires a runner whose pod is terminated after the runner has registered but before it listens.
pub async fn retire_before_listening(gateway: &GatewayClient) -> Ending {
    if gateway.retire().await == Some(RetireAnswer::Retired) { Ending::Retired } else { Ending::Stopped }
}
