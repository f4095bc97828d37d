//! A pod's life as its agent lives it: hello, set up, register, listen, report, park.

use std::{
    fs::File,
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use nix::sys::signal::Signal;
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
    listener_path, network,
    process::{Children, Wiring},
};
use crate::protocol::{Ending, Fault, Report, Verdict};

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

    children.variables = network::variables(&welcome.network)?;
    let reporter = Reporter::start(link.clone());
    let last = match prepare(settings, &children, &link, &told_to_go).await {
        Ok(()) => {
            let probation = Duration::from_secs(welcome.probation_seconds.into());
            let duty = Duty::new(probation, Duration::from_secs(settings.drain_timeout_seconds.into()));
            let directory = &settings.runner_directory;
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

fn on_termination() -> anyhow::Result<CancellationToken> {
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

/// Everything before the listener starts. An error is how the pod's life ends instead.
async fn prepare(
    settings: &Settings,
    children: &Children,
    link: &Link,
    told_to_go: &CancellationToken,
) -> Result<(), Ending> {
    told_to_go.run_until_cancelled(set_up(settings, children)).await.unwrap_or(Err(Ending::Retired))?;
    // After the setup command, which may be what installs the runner.
    find_runner(&settings.runner_directory)?;
    match configure::run(&settings.runner_directory, children, link, told_to_go).await {
        Configured::Yes if told_to_go.is_cancelled() => match link.retire().await {
            Some(Verdict::Retired) => Err(Ending::Retired),
            _ => Err(Ending::Stopped),
        },
        Configured::Yes => Ok(()),
        Configured::NeverTried => Err(Ending::Retired),
        Configured::Failed(detail) => Err(Ending::Failed { fault: Fault::Registration, detail }),
    }
}

async fn set_up(settings: &Settings, children: &Children) -> Result<(), Ending> {
    let Some((program, arguments)) = settings.setup_command.split_first() else { return Ok(()) };
    let failed = |detail| Ending::Failed { fault: Fault::Setup, detail };
    let mut child = children
        .spawn(Command::new(program).args(arguments), Wiring::Pipes)
        .map_err(|error| failed(format!("{program} could not be started: {error}")))?;
    let limit = settings.setup_timeout_seconds;
    match timeout(Duration::from_secs(limit.into()), child.finish()).await {
        Ok(finished) if finished.succeeded() => Ok(()),
        Ok(finished) => Err(failed(format!("{program} {finished}"))),
        Err(_) => {
            child.signal_group(Signal::SIGKILL);
            Err(failed(format!("{program} was still running after setupTimeout ({limit}s)")))
        }
    }
}

fn find_runner(directory: &Path) -> Result<(), Ending> {
    const USUAL: [&str; 5] = ["/home/runner", "/runner", "/actions-runner", "/runnertmp", "/opt/actions-runner"];
    if listener_path(directory).is_file() {
        return Ok(());
    }
    let found = USUAL.iter().find(|usual| listener_path(Path::new(usual)).is_file());
    let hint = found.map(|usual| format!(", but there is one in {usual}")).unwrap_or_default();
    Err(Ending::Failed {
        fault: Fault::RunnerMissing,
        detail: format!("{} has no bin/Runner.Listener{hint}", directory.display()),
    })
}
