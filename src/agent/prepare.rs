//! Prepares the container for a runner, between the hello and the registration.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use nix::sys::signal::Signal;
use paddock_protocol::{Ending, FailureKind, Network, layout};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::{
    cache::{self, Relay, prefetch, wrapper},
    containers, directory, docker, export,
    gateway::GatewayClient,
    health::Checks,
    hook, network,
    process::{ChildStdio, Children},
    settings::Settings,
};

/// ARC's images wait for this long before they start, which gives a service mesh's proxy time to come up.
const DELAY_VARIABLE: &str = "STARTUP_DELAY_IN_SECONDS";

/// Does what every kind of runner needs. The error is the ending to report.
pub async fn container(settings: &Settings, network: &Network, children: &mut Children) -> Result<Checks, Ending> {
    if let Some(seconds) = std::env::var(DELAY_VARIABLE).ok().and_then(|text| text.trim().parse::<u16>().ok()) {
        sleep(Duration::from_secs(seconds.into())).await;
    }
    children.variables = variables(settings, network).map_err(crashed)?;
    // Docker is awaited before the setup command, so that the command can pull images.
    if settings.docker {
        network::pass_on(network).map_err(crashed)?;
        docker::await_managed_dockerd().await.map_err(failed(FailureKind::Docker))?;
    } else {
        docker::await_template_dockerd(children).await.map_err(failed(FailureKind::Docker))?;
    }
    set_up(settings, children).await.map_err(failed(FailureKind::Setup))?;

    // These steps follow the setup command, which may install the runner or a certificate, or chown the work directory.
    if settings.driver.is_none() {
        directory::find_runner(&settings.runner_directory).map_err(failed(FailureKind::RunnerMissing))?;
    }
    let socket = if settings.docker { Some(layout::DOCKER_SOCKET.into()) } else { docker::working_socket().await };
    let checks = Checks::new(settings.work_directory(), socket);
    checks.run().await?;
    let exported = export::take(&children.variables).map_err(crashed)?;
    children.variables = [variables(settings, network).map_err(crashed)?, exported].concat();
    save_for_shells(&children.variables).map_err(crashed)?;
    prefetch::images(&settings.images, children).await;
    Ok(checks)
}

/// Returns the directory to run GitHub's runner from.
pub async fn for_github(settings: &Settings, children: &mut Children) -> Result<PathBuf, Ending> {
    let home = copy_runner_files(settings.runner_directory.clone(), settings.cache)
        .await
        .map_err(|error| crashed(error.context("cannot copy the runner's files")))?;
    for hook in hook::HOOKS {
        children.variables.push(hook.install(&home, children).map_err(crashed)?);
    }
    if settings.container_jobs {
        children.variables.push(containers::setup::install_hook(&home, &settings.work_directory()).map_err(crashed)?);
        containers::setup::await_placeholder().await;
    }
    Ok(home)
}

/// Returns `None` if the pool has no cache, or if jobs must do without it.
pub async fn cache(
    settings: &Settings,
    home: &Path,
    gateway: &GatewayClient,
    children: &mut Children,
) -> Option<Arc<Relay>> {
    let archives = prefetch::actions(&settings.actions, gateway, children).await;
    children.variables.extend(archives);
    let started =
        if settings.cache { cache::start(gateway, &settings.runner_directory, home).await } else { return None };
    started.inspect_err(|error| warn!("jobs will use GitHub's cache: {error:#}")).ok()
}

fn failed(fault: FailureKind) -> impl Fn(String) -> Ending {
    move |detail| Ending::Failed { fault, detail }
}

fn crashed(error: anyhow::Error) -> Ending {
    Ending::Failed { fault: FailureKind::Crashed, detail: format!("{error:#}") }
}

/// A process that Kubernetes starts in the container gets only the variables of the pod's spec.
fn save_for_shells(variables: &[(String, String)]) -> anyhow::Result<()> {
    let export = |(name, value): &(String, String)| Ok(format!("export {name}={}\n", shlex::try_quote(value)?));
    let is_a_word = |(name, _): &&(String, String)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let script = variables.iter().filter(is_a_word).map(export).collect::<anyhow::Result<String>>()?;
    // A proxy's address can hold a password.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(layout::ENVIRONMENT);
    file.and_then(|mut file| file.write_all(script.as_bytes()))
        .with_context(|| format!("cannot write {}", layout::ENVIRONMENT))
}

fn variables(settings: &Settings, network: &Network) -> anyhow::Result<Vec<(String, String)>> {
    let mut variables = network::variables(network, layout::CA_BUNDLE)?;
    // The agent's directory is added to `PATH`, so that a step can run `paddock-agent hold`.
    variables.extend(std::env::var("PATH").ok().map(|path| ("PATH".into(), format!("{path}:{}", layout::DIRECTORY))));
    // Under an arbitrary uid, `HOME` is `/`, which is not writable. In GitHub's image it is the runner's directory.
    if !std::env::var_os("HOME").is_some_and(|theirs| directory::is_writable(Path::new(&theirs))) {
        let own = Some(settings.runner_directory.as_path()).filter(|own| directory::is_writable(own));
        let home = own.unwrap_or(Path::new(layout::SPARE_RUNNER_DIRECTORY));
        std::fs::create_dir_all(home)?;
        variables.push(("HOME".into(), home.display().to_string()));
    }
    Ok(variables)
}

async fn copy_runner_files(image: PathBuf, has_cache: bool) -> anyhow::Result<PathBuf> {
    let copy = move || -> io::Result<PathBuf> {
        docker::share_externals(&image)?;
        directory::writable(&image, Path::new(layout::SPARE_RUNNER_DIRECTORY), has_cache && !wrapper::fits_into(&image))
    };
    Ok(tokio::task::spawn_blocking(copy).await??)
}

async fn set_up(settings: &Settings, children: &Children) -> Result<(), String> {
    let Some((program, arguments)) = settings.setup_command.split_first() else { return Ok(()) };
    let mut child = children
        .spawn(Command::new(program).args(arguments), ChildStdio::Pipes)
        .map_err(|error| format!("{program} could not be started: {error}"))?;
    let limit = settings.setup_timeout_seconds;
    match timeout(Duration::from_secs(limit.into()), child.finish()).await {
        Ok(finished) if finished.succeeded() => Ok(()),
        Ok(finished) => Err(format!("{program} {finished}")),
        Err(_) => {
            child.signal_group(Signal::SIGKILL);
            Err(format!("{program} was still running after setupTimeout ({limit}s)"))
        }
    }
}
