//! The command of the `dind` container. It detects settings that only the running pod knows, and execs dockerd.

use std::{
    collections::BTreeSet,
    fs,
    io::ErrorKind,
    os::unix::{fs::symlink, process::CommandExt},
    process::{Command, ExitCode},
};

use anyhow::Context;
use paddock_protocol::{layout, text::decoded};
use serde::de::IgnoredAny;
use tracing::warn;

use crate::{network, own_process::on_termination, runc};

/// The official image's entrypoint, which sets up cgroups and iptables before it starts dockerd.
const ENTRYPOINT: &str = "dockerd-entrypoint.sh";
const NETWORK_DEFAULTS: &str = "--default-network-opt";
/// These are on a volume, so a dockerd that crashed has left them, and the next would take it for alive.
const PID_FILES: [&str; 2] = ["/var/run/docker.pid", "/var/run/docker/containerd/containerd.pid"];
/// A rootless dockerd has a private `/var/run`, so its socket is here, and the usual path is a link.
const ROOTLESS_SOCKET: &str = "/paddock/docker.sock";
const ROOTLESS_STATE: &str = "/tmp/docker-state";
/// This is how the official entrypoint starts a rootless dockerd, for images that lack that script.
const ROOTLESSKIT: [&str; 6] = [
    "rootlesskit",
    "--net=slirp4netns",
    "--disable-host-loopback",
    "--port-driver=builtin",
    "--copy-up=/etc",
    "--copy-up=/run",
];

#[derive(clap::Args, Default)]
pub struct Settings {
    /// [default: the pod's]
    #[arg(long)]
    mtu: Option<u32>,
    #[arg(long)]
    registry_mirror: Vec<String>,
    /// Run dockerd in a user namespace
    #[arg(long)]
    rootless: bool,
    /// Wait for the runner's agent to pass on the proxy and the private CAs
    #[arg(long)]
    await_network: bool,
    /// The template's own flags, which come last and so win
    #[arg(last = true)]
    theirs: Vec<String>,
}

/// What the agent detects about the pod and the image.
#[derive(Default)]
struct Findings {
    mtu: Option<u32>,
    /// Whether dockerd accepts `--default-network-opt`, as Docker 24 and later do.
    has_network_defaults: bool,
    /// The keys of `daemon.json`. dockerd refuses to start if a flag repeats one.
    configured: BTreeSet<String>,
}

pub async fn become_dockerd(settings: &Settings) -> anyhow::Result<ExitCode> {
    let (terminating, mut variables) = (on_termination()?, Vec::new());
    if settings.await_network {
        let Some(passed) = terminating.run_until_cancelled(network::passed_on()).await else {
            return Ok(ExitCode::SUCCESS);
        };
        variables = network::variables(&passed, layout::DOCKER_CA_BUNDLE)?;
        variables.push(runc::install()?);
    }
    let help = tokio::process::Command::new("dockerd").arg("--help").output().await.context("dockerd cannot be run")?;
    let findings = Findings {
        mtu: pod_mtu(),
        has_network_defaults: String::from_utf8_lossy(&help.stdout).contains(NETWORK_DEFAULTS),
        configured: configured().unwrap_or_default(),
    };
    // SIGTERM is sent only once, so a dockerd started after it would run for the whole of drainTimeout.
    if terminating.is_cancelled() {
        return Ok(ExitCode::SUCCESS);
    }
    for file in PID_FILES {
        // The file is absent unless the container has run before.
        let _ = fs::remove_file(file);
    }
    if settings.rootless {
        // The link is there already if the container has run before.
        let _ = symlink(ROOTLESS_SOCKET, layout::DOCKER_SOCKET);
        fs::create_dir_all(ROOTLESS_STATE).with_context(|| format!("cannot create {ROOTLESS_STATE}"))?;
        variables.push(("XDG_RUNTIME_DIR".into(), ROOTLESS_STATE.into()));
    }
    // The child stays as dockerd's own after the exec, and ends with the container.
    if let Err(error) = Command::new(layout::PROGRAM).arg("measure-dockerd").spawn() {
        warn!("jobs will be measured without Docker: {error}");
    }
    let flags = flags(settings, &findings);
    let exec = |launcher: &[&str]| {
        let mut words = launcher.iter().copied().chain(["dockerd"]);
        Command::new(words.next().unwrap_or_default()).args(words).args(&flags).envs(variables.clone()).exec()
    };
    let error = match exec(&[ENTRYPOINT]) {
        error if error.kind() == ErrorKind::NotFound => exec(if settings.rootless { &ROOTLESSKIT } else { &[] }),
        error => error,
    };
    Err(error).context("dockerd could not be started")
}

fn flags(settings: &Settings, found: &Findings) -> Vec<String> {
    let template_flags_contain = |words: &str| settings.theirs.iter().any(|flag| flag.contains(words));
    // In the user namespace, group 0 is dockerd's own. An ordinary user cannot take over the volume's top directory.
    let (group, socket) =
        if settings.rootless { (0, ROOTLESS_SOCKET) } else { (layout::DOCKER_GROUP, layout::DOCKER_SOCKET) };
    let mut ours = vec![("group", format!("--group={group}"))];
    ours.extend(settings.rootless.then(|| ("data-root", format!("--data-root={}/rootless", layout::DOCKER_DATA))));
    if settings.rootless || !template_flags_contain("/run/docker.sock") {
        ours.push(("hosts", format!("--host=unix://{socket}")));
    }
    if let Some(mtu) = settings.mtu.or(found.mtu) {
        // `--mtu` applies only to the default bridge, and the runner gives each job a network of its own.
        ours.push(("mtu", format!("--mtu={mtu}")));
        if found.has_network_defaults && !template_flags_contain("driver.mtu") {
            ours.push((
                "default-network-opts",
                format!("{NETWORK_DEFAULTS}=bridge=com.docker.network.driver.mtu={mtu}"),
            ));
        }
    }
    ours.extend(settings.registry_mirror.iter().map(|url| ("registry-mirrors", format!("--registry-mirror={url}"))));
    let ours = ours.into_iter().filter(|(key, _)| !found.configured.contains(*key)).map(|(_, flag)| flag);
    ours.chain(settings.theirs.iter().cloned()).collect()
}

fn configured() -> Option<BTreeSet<String>> {
    let text = decoded(&fs::read("/etc/docker/daemon.json").ok()?);
    let keys: std::collections::BTreeMap<String, IgnoredAny> = serde_json::from_str(&text).ok()?;
    Some(keys.into_keys().collect())
}

fn pod_mtu() -> Option<u32> {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let interface = default_route(&routes).unwrap_or("eth0");
    fs::read_to_string(format!("/sys/class/net/{interface}/mtu")).ok()?.trim().parse().ok()
}

/// Returns the interface of the default route.
fn default_route(table: &str) -> Option<&str> {
    table.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [interface, "00000000", _, _, _, _, _, "00000000", ..] => Some(interface),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB_NETWORKS: &str = "--default-network-opt=bridge=com.docker.network.driver.mtu";
    const HOST: &str = "--host=unix:///var/run/docker.sock";

    #[test]
    fn nothing_is_said_twice_or_to_a_dockerd_that_would_refuse_it() {
        let modern = || Findings { mtu: Some(1450), has_network_defaults: true, ..Findings::default() };
        let theirs =
            |flags: &str| Settings { theirs: flags.split(' ').map(Into::into).collect(), ..Settings::default() };
        let tuned = || Settings { mtu: Some(1400), registry_mirror: vec!["https://m".into()], ..Settings::default() };
        for (settings, found, expected) in [
            (Settings::default(), modern(), format!("--group=123 {HOST} --mtu=1450 {JOB_NETWORKS}=1450")),
            (tuned(), Findings::default(), format!("--group=123 {HOST} --mtu=1400 --registry-mirror=https://m")),
            (
                theirs("-H unix:///run/docker.sock"),
                Findings::default(),
                "--group=123 -H unix:///run/docker.sock".into(),
            ),
            (
                tuned(),
                Findings { configured: ["mtu", "registry-mirrors"].map(Into::into).into(), ..modern() },
                format!("--group=123 {HOST} {JOB_NETWORKS}=1400"),
            ),
        ] {
            assert_eq!(flags(&settings, &found).join(" "), expected);
        }
    }

    #[test]
    fn finds_the_default_route() {
        let table = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT\n\
                     net1\t0000F40A\t00000000\t0001\t0\t0\t0\t00F0FFFF\t0\t0\t0\n\
                     ens5\t00000000\t0100F40A\t0003\t0\t0\t0\t00000000\t0\t0\t0\n";
        assert_eq!(default_route(table), Some("ens5"));
    }
}
