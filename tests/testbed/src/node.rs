//! Starts a cluster, serves the simulators to it, and gives the user three ports on loopback: the API
//! server, the control API and GitHub.
//!
//! For the real node this runs as root, in a network of its own. The simulated node needs no rights:
//! all of its addresses are on loopback, and it reaches the simulators by using the last port as a proxy.

use std::{fs, io::ErrorKind, net::Ipv4Addr, path::Path, process::Stdio, time::Duration};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use nix::sched::{CloneFlags, unshare};
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, UnixStream},
    process::Command,
    sync::mpsc,
};

use crate::{
    NEIGHBOUR_PORT, NODE_IP, cluster_directory,
    control::Kind,
    control_server::{ControlServer, give_to_user},
    github::tls,
    injector,
    simulators::Simulators,
};

const API_PORT: u16 = 6443;

pub fn run(kind: Kind, script: &Path) -> anyhow::Result<()> {
    // A socket stays in the network that it was made in, and threads inherit the one that we are in.
    let bind = || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let listeners = [bind()?, bind()?, bind()?];
    if kind == Kind::Real {
        unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace; this needs root")?;
    }
    tokio::runtime::Runtime::new()?.block_on(supervise(kind, script, listeners))
}

async fn supervise(kind: Kind, script: &Path, listeners: [std::net::TcpListener; 3]) -> anyhow::Result<()> {
    let [api_listener, control_listener, github_listener] =
        listeners.map(|listener| listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)));
    let (api_listener, github_listener) = (api_listener?, github_listener?);
    let (api_url, proxy) =
        (format!("https://{}", api_listener.local_addr()?), format!("http://{}", github_listener.local_addr()?));
    let (token, directory) = (uuid::Uuid::new_v4().to_string(), cluster_directory().join("node"));
    let simulators = Simulators::start();

    clean_up(kind)?;
    fs::create_dir(&directory)?;
    let (mut command, address) = match kind {
        Kind::Real => {
            serve_the_nodes_network(&simulators).await?;
            let mut unshare = Command::new("unshare");
            unshare.args(["--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]).arg(script);
            (unshare, NODE_IP.parse()?)
        }
        _ => (Command::new(script), free_part_of_loopback()?),
    };
    let mut node = command
        .envs([("ADMIN_TOKEN", &token), ("NODE_IP", &address.to_string()), ("SIMULATORS", &proxy)])
        .env("TOOLS", crate::cache().join("tools"))
        .env("PROGRAMS", std::env::current_exe()?.with_file_name(""))
        .current_dir(&directory)
        .process_group(0)
        .stdin(Stdio::piped())
        .spawn()?;
    let (commands, mut queued) = mpsc::channel::<String>(8);
    let mut input = node.stdin.take().context("the node has no input")?;

    tokio::spawn(forward(api_listener, address));
    // A client that takes it for a proxy reaches the simulators under any name.
    give_to_user(&cluster_directory().join("github-proxy"), &proxy)?;
    tokio::spawn(axum::serve(github_listener, simulators.routes()).into_future());
    let control = ControlServer::open(control_listener?, kind, simulators, Some(commands))?;

    let serve = async {
        while !directory.join("ready").exists() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let kubeconfig = kubeconfig(&api_url, &fs::read(directory.join("ca.crt"))?, &token);
        give_to_user(&cluster_directory().join("kubeconfig"), &kubeconfig)?;
        control.announce_ready();
        while let Some(line) = queued.recv().await {
            input.write_all(line.as_bytes()).await?;
        }
        anyhow::Ok(())
    };
    let outcome = tokio::select! {
        outcome = serve => outcome,
        status = node.wait() => Err(anyhow::anyhow!("the node ended by itself: {}", status?)),
        outcome = control.told_to_stop() => outcome,
    };
    drop(input);
    node.wait().await?;
    let cleaned = clean_up(kind);
    outcome.and(cleaned).and(control.close().await)
}

async fn serve_the_nodes_network(simulators: &Simulators) -> anyhow::Result<()> {
    let port = |port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port));
    // The real runner drops the port from the address that it is given.
    tokio::spawn(axum::serve(port(80).await?, simulators.routes()).into_future());
    tokio::spawn(tls::serve(port(443).await?, tls::HOSTS.map(String::from).into(), simulators.github.routes()));
    tokio::spawn(tls::serve(port(injector::PORT).await?, vec![NODE_IP.into()], injector::routes()));
    tokio::spawn(forward_out(port(NEIGHBOUR_PORT).await?));
    Ok(())
}

/// The first address of a /16 that no other simulated node has.
fn free_part_of_loopback() -> anyhow::Result<Ipv4Addr> {
    let candidates = std::iter::repeat_with(|| Ipv4Addr::new(127, fastrand::u8(1..=254), 0, 1));
    let free = candidates.take(100).find(|address| std::net::TcpListener::bind((*address, API_PORT)).is_ok());
    free.with_context(|| format!("something listens on port {API_PORT} of all addresses; stop it"))
}

async fn forward(listener: TcpListener, node: Ipv4Addr) {
    while let Ok((mut outside, _)) = listener.accept().await {
        tokio::spawn(async move {
            let mut inside = TcpStream::connect((node, API_PORT)).await?;
            outside.set_nodelay(true).and(inside.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut outside, &mut inside).await
        });
    }
}

/// A socket in the file system is the one way out of this network. It leads nowhere unless a scenario listens on it.
async fn forward_out(listener: TcpListener) {
    while let Ok((mut inside, _)) = listener.accept().await {
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut inside, &mut UnixStream::connect(crate::neighbour_socket()).await?).await
        });
    }
}

fn kubeconfig(server: &str, ca: &[u8], token: &str) -> serde_json::Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority-data": BASE64_STANDARD.encode(ca)}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin"}}],
        "current-context": "testbed",
    })
}

/// Removes all but the logs, of this cluster or of one that was killed.
fn clean_up(kind: Kind) -> anyhow::Result<()> {
    if kind == Kind::Real {
        remove_empty_cgroups()?;
    }
    let files = ["kubeconfig", "github-proxy"].map(|file| fs::remove_file(cluster_directory().join(file)));
    let mut outcomes = files.into_iter().chain([fs::remove_dir_all(cluster_directory().join("node"))]);
    outcomes
        .find(|outcome| outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound))
        .unwrap_or(Ok(()))?;
    Ok(())
}

fn remove_empty_cgroups() -> anyhow::Result<()> {
    let hierarchies =
        fs::read_dir("/sys/fs/cgroup")?.flatten().map(|entry| entry.path()).chain(["/sys/fs/cgroup".into()]);
    for group in hierarchies.filter_map(|hierarchy| fs::read_dir(hierarchy.join("k8s.io")).ok()).flatten().flatten() {
        // The kernel refuses for a group that has processes, so another cluster's are safe.
        let _ = fs::remove_dir(group.path());
    }
    Ok(())
}
