//! The one process that runs as root. It starts the cluster in a network of its own, serves the
//! simulator there, and gives the user three doors on loopback: the API server, the control API and GitHub.

use std::{
    fs,
    io::{ErrorKind, Write},
    net::Ipv4Addr,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::Path,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::post,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::StatusCode;
use nix::sched::{CloneFlags, unshare};
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream, UnixStream},
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use crate::{
    NEIGHBOUR_PORT, NODE_IP, cluster_directory,
    control::{Endpoint, Order},
    github::{Simulator, tls},
    slack::Slack,
};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Life {
    Starting,
    Ready,
    Stopping,
    Gone,
}

pub fn run(script: &Path) -> anyhow::Result<()> {
    // A socket stays in the network that it was made in, and threads inherit the one that we are in.
    let door = || std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let doors = [door()?, door()?, door()?];
    unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace; this needs root")?;
    tokio::runtime::Runtime::new()?.block_on(supervise(script, doors))
}

async fn supervise(script: &Path, doors: [std::net::TcpListener; 3]) -> anyhow::Result<()> {
    let [api_door, control_door, github_door] =
        doors.map(|door| door.set_nonblocking(true).and_then(|()| TcpListener::from_std(door)));
    let (api_door, control_door, github_door) = (api_door?, control_door?, github_door?);
    let (token, life) = (uuid::Uuid::new_v4().to_string(), watch::Sender::new(Life::Starting));
    let (api_url, directory) = (format!("https://{}", api_door.local_addr()?), cluster_directory().join("node"));
    let mut terminate = signal(SignalKind::terminate())?;

    clean_up()?;
    fs::create_dir(&directory)?;
    let mut node = Command::new("unshare")
        .args(["--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"])
        .arg(script)
        .envs([("ADMIN_TOKEN", token.as_str()), ("NODE_IP", NODE_IP)])
        .env("TOOLS", crate::cache().join("tools"))
        .current_dir(&directory)
        .stdin(Stdio::piped())
        .spawn()?;
    let leash = node.stdin.take();

    let (github, slack) = (Simulator::start(), Slack::default());
    // The real runner drops the port from the address that it is given.
    tokio::spawn(
        axum::serve(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 80)).await?, slack.routes().merge(github.routes()))
            .into_future(),
    );
    tokio::spawn(tls::serve(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 443)).await?, github.routes()));
    tokio::spawn(forward(api_door));
    tokio::spawn(forward_out(TcpListener::bind((Ipv4Addr::UNSPECIFIED, NEIGHBOUR_PORT)).await?));
    // A client that takes it for a proxy reaches the simulator under any name.
    give_to_user(&cluster_directory().join("github-proxy"), &format!("http://{}", github_door.local_addr()?))?;
    tokio::spawn(axum::serve(github_door, github.routes()).into_future());
    give_to_user(
        &Endpoint::path(),
        &json!(Endpoint { url: format!("http://{}", control_door.local_addr()?), token: token.clone() }),
    )?;
    let mut gone = life.subscribe();
    let control = axum::serve(control_door, control_routes(github, slack, &token, life.clone()));
    let control = tokio::spawn(
        control
            .with_graceful_shutdown(async move { drop(gone.wait_for(|life| *life == Life::Gone).await) })
            .into_future(),
    );

    let serve = async {
        while !directory.join("ready").exists() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        give_to_user(
            &cluster_directory().join("kubeconfig"),
            &kubeconfig(&api_url, &fs::read(directory.join("ca.crt"))?, &token),
        )?;
        life.send_replace(Life::Ready);
        std::future::pending::<anyhow::Result<()>>().await
    };
    let mut stopping = life.subscribe();
    let outcome = tokio::select! {
        outcome = serve => outcome,
        status = node.wait() => Err(anyhow::anyhow!("the node ended by itself: {}", status?)),
        _ = stopping.wait_for(|life| *life == Life::Stopping) => Ok(()),
        _ = terminate.recv() => Ok(()),
    };
    drop(leash);
    node.wait().await?;
    let cleaned = clean_up();
    life.send_replace(Life::Gone);
    tokio::time::timeout(Duration::from_secs(5), control).await???;
    outcome.and(cleaned)
}

fn control_routes(github: Simulator, slack: Slack, token: &str, life: watch::Sender<Life>) -> Router {
    let failed = |error: anyhow::Error| (StatusCode::BAD_REQUEST, format!("{error:#}"));
    let obey = async move |body: Bytes| {
        let answer = async {
            match serde_json::from_slice(&body)? {
                Order::Slack(order) => slack.obey(order).await.map(|()| json!(null)),
                order @ Order::State { label: None, .. } => {
                    Ok(json!(slack.add_to(serde_json::from_value(github.obey(order)?)?)))
                }
                order => github.obey(order),
            }
        };
        answer.await.map(Json).map_err(failed)
    };
    let now = life.subscribe();
    let shut_down = async move || {
        life.send_replace(Life::Stopping);
        drop(life.subscribe().wait_for(|life| *life == Life::Gone).await);
    };
    Router::new()
        .route("/github", post(obey))
        .route("/images", post(async move |archive: Bytes| import(&archive).await.map_err(failed)))
        .route("/ready", post(async move || Json(*now.borrow() == Life::Ready)))
        .route("/shutdown", post(shut_down))
        .layer(DefaultBodyLimit::max(4 << 30))
        .layer(middleware::from_fn_with_state(format!("Bearer {token}"), authorize))
}

async fn authorize(State(expected): State<String>, request: Request, next: Next) -> Response {
    match request.headers().get("authorization") {
        Some(given) if *given == expected => next.run(request).await,
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}

async fn import(archive: &[u8]) -> anyhow::Result<()> {
    let mut ctr = Command::new("ctr");
    ctr.env("CONTAINERD_ADDRESS", cluster_directory().join("node/containerd.sock"))
        .args(["-n", "k8s.io", "images", "import", "-"]);
    let mut ctr = ctr.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let written = ctr.stdin.take().context("ctr has no input")?.write_all(archive).await;
    let output = ctr.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(written?)
}

async fn forward(door: TcpListener) {
    while let Ok((mut outside, _)) = door.accept().await {
        tokio::spawn(async move {
            let mut inside = TcpStream::connect((NODE_IP, 6443)).await?;
            outside.set_nodelay(true).and(inside.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut outside, &mut inside).await
        });
    }
}

/// A socket in the file system is the one way out of this network. It leads nowhere unless a scenario listens on it.
async fn forward_out(door: TcpListener) {
    while let Ok((mut inside, _)) = door.accept().await {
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

/// Writes a file that only the owner of the cluster's directory can read.
fn give_to_user(path: &Path, content: &impl ToString) -> anyhow::Result<()> {
    let user = fs::metadata(cluster_directory())?;
    let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
    std::os::unix::fs::fchown(&file, Some(user.uid()), Some(user.gid()))?;
    Ok(file.write_all(content.to_string().as_bytes())?)
}

/// Removes all but the logs, of this cluster or of one that was killed.
fn clean_up() -> anyhow::Result<()> {
    let hierarchies =
        fs::read_dir("/sys/fs/cgroup")?.flatten().map(|entry| entry.path()).chain(["/sys/fs/cgroup".into()]);
    for group in hierarchies.filter_map(|hierarchy| fs::read_dir(hierarchy.join("k8s.io")).ok()).flatten().flatten() {
        // The kernel refuses for a group that has processes, so another cluster's are safe.
        let _ = fs::remove_dir(group.path());
    }
    let files =
        ["endpoint.json", "kubeconfig", "github-proxy"].map(|file| fs::remove_file(cluster_directory().join(file)));
    let mut outcomes = files.into_iter().chain([fs::remove_dir_all(cluster_directory().join("node"))]);
    outcomes
        .find(|outcome| outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound))
        .unwrap_or(Ok(()))?;
    Ok(())
}
