//! A pod's life as its agent lives it: hello, set up, register, listen, report, park.

use std::{fs::File, path::PathBuf, process::ExitCode, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    Settings,
    configure::{self, Configured},
    duty::Duty,
    layout,
    link::{Link, Reporter},
    listener::Listener,
    prepare,
    process::Children,
};
use crate::protocol::{Ending, Fault, Network, Report, Verdict};

/// How long a pod that is told to go keeps trying to deliver its last report.
const LAST_WORDS: Duration = Duration::from_secs(10);

pub async fn live(settings: &Settings) -> anyhow::Result<ExitCode> {
    super::become_undumpable()?;
    let told_to_go = on_termination()?;
    let mut children = Children::adopt()?;
    let link = Link::with_new_secret()?;

    // The gateway catches a restart too, but only one that comes after a hello.
    let first_run = File::create_new(layout::STARTED).is_ok();
    let greet = async { if first_run { link.hello().await } else { None } };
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
            let directory = &directory;
            Listener { directory, children: &children, link: &link, reporter: &reporter }.serve(duty, &told_to_go).await
        }
        Err(ending) => Report { ending: Some(ending), ..Report::default() },
    };
    info!(ending = ?last.ending, "finished");
    reporter.send(last);

    // Exiting would only make the kubelet restart the container. The controller deletes the pod.
    told_to_go.cancelled().await;
    if timeout(LAST_WORDS, reporter.taken(|report| report.ending.is_some())).await.is_err() {
        warn!("the gateway never took the last report");
    }
    Ok(ExitCode::SUCCESS)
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
        Configured::Yes if told_to_go.is_cancelled() => match link.retire().await {
            Some(Verdict::Retired) => Err(Ending::Retired),
            _ => Err(Ending::Stopped),
        },
        Configured::Yes => Ok(directory),
        Configured::NeverTried => Err(Ending::Retired),
        Configured::Failed(detail) => Err(Ending::Failed { fault: Fault::Registration, detail }),
    }
}
