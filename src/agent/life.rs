//! A pod's life as its agent lives it: hello, set up, register, listen, report, park.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    Settings,
    configure::{self, Configured},
    duty::Duty,
    layout,
    link::{Link, Reporter, Whereabouts},
    listener, prepare,
    process::Children,
    supervisor::Supervisor,
};
use crate::protocol::{Ending, Fault, Network, Report, Verdict};

/// How long a pod that is told to go keeps trying to deliver its last report.
const LAST_WORDS: Duration = Duration::from_secs(10);
/// How long any other pod does.
const UNHEARD: Duration = Duration::from_secs(30);

pub async fn live(settings: &Settings) -> anyhow::Result<ExitCode> {
    super::become_undumpable()?;
    let told_to_go = on_termination()?;
    let mut children = Children::adopt()?;
    let link = Link::with_new_secret(Whereabouts::of_this_pod()?, reqwest::Client::builder())?;

    // The gateway catches a restart too, but only one that comes after a hello.
    let first_run = File::create_new(layout::STARTED).is_ok();
    let token = || std::fs::read_to_string(Path::new(layout::IDENTITY_DIRECTORY).join(layout::IDENTITY_FILE));
    let greet = async { if first_run { link.hello(token).await } else { None } };
    let Some(greeting) = told_to_go.run_until_cancelled(greet).await else { return Ok(ExitCode::SUCCESS) };
    let Some(welcome) = greeting else {
        warn!("this container has run before, so its volumes are not fresh; waiting for the pod to be replaced");
        told_to_go.cancelled().await;
        return Ok(ExitCode::SUCCESS);
    };

    let reporter = Reporter::start(link.clone());
    let last = match register(settings, &welcome.network, &mut children, &link, &told_to_go).await {
        Ok(directory) => {
            let probation = Duration::from_secs(welcome.probation_seconds.into());
            let duty = Duty::new(probation, Duration::from_secs(settings.drain_timeout_seconds.into()));
            listener::serve(&directory, &children, Supervisor::new(duty, link, reporter.clone(), &told_to_go)).await
        }
        Err(ending) => Report { ending: Some(ending), ..Report::default() },
    };
    info!(ending = ?last.ending, "finished");
    leave_in_pod_status(&last);
    park(last, &reporter, &told_to_go).await;
    Ok(ExitCode::SUCCESS)
}

/// The kubelet's way to the controller works when the gateway is down or no longer trusted.
fn leave_in_pod_status(last: &Report) {
    let json = serde_json::to_vec(&last.clone().bounded()).expect("a report is plain data");
    if let Err(error) = std::fs::write(layout::TERMINATION_MESSAGE, json) {
        warn!("cannot write {}: {error}", layout::TERMINATION_MESSAGE);
    }
}

/// Waits for the controller to delete the pod, since exiting only makes the kubelet restart the
/// container. But a controller that has not heard of the end learns of it from that exit.
pub async fn park(last: Report, reporter: &Reporter, told_to_go: &CancellationToken) {
    reporter.send(last);
    let last_words = async {
        told_to_go.cancelled().await;
        sleep(LAST_WORDS).await;
    };
    tokio::select! {
        () = reporter.taken(|report| report.ending.is_some()) => told_to_go.cancelled().await,
        () = last_words => warn!("the gateway never took the last report"),
        () = sleep(UNHEARD) => warn!("the gateway has not taken the last report; leaving it in the pod's status"),
    }
}

pub fn on_termination() -> anyhow::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let told_to_go = CancellationToken::new();
    let trigger = told_to_go.clone();
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("told to stop");
        trigger.cancel();
    });
    Ok(told_to_go)
}

/// Everything before the listener starts. Returns its directory; an error is how the pod's life ends instead.
async fn register(
    settings: &Settings,
    network: &Network,
    children: &mut Children,
    link: &Link,
    told_to_go: &CancellationToken,
) -> Result<PathBuf, Ending> {
    let prepared = told_to_go.run_until_cancelled(prepare::container(settings, network, children)).await;
    let directory = prepared.unwrap_or(Err(Ending::Retired))?;
    match configure::run(&directory, children, link, told_to_go).await {
        Configured::Yes if told_to_go.is_cancelled() => Err(withdraw(link).await),
        Configured::Yes => Ok(directory),
        Configured::NeverTried => Err(Ending::Retired),
        Configured::Failed(detail) => Err(Ending::Failed { fault: Fault::Registration, detail }),
    }
}

/// For a runner that has registered, and is told to go before it listens.
pub async fn withdraw(link: &Link) -> Ending {
    if link.retire().await == Some(Verdict::Retired) { Ending::Retired } else { Ending::Stopped }
}
