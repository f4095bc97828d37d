//! Serves the control API, on loopback.

use std::{
    fs,
    io::Write,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::post,
};
use http::StatusCode;
use serde_json::json;
use tokio::{
    io::AsyncWriteExt,
    net::TcpListener,
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::JoinHandle,
};

use crate::{
    cluster_directory,
    control::{Endpoint, Kind, NodeAction, Order},
    simulators::Simulators,
};

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Starting,
    Ready,
    Stopping,
    Gone,
}

pub struct ControlServer {
    phase: watch::Sender<Phase>,
    server: JoinHandle<std::io::Result<()>>,
}

impl ControlServer {
    pub fn open(listener: TcpListener, kind: Kind, simulators: Simulators, commands: Commands) -> anyhow::Result<Self> {
        let (token, phase) = (uuid::Uuid::new_v4().to_string(), watch::Sender::new(Phase::Starting));
        let routes = routes(kind, simulators, &token, phase.clone(), commands);
        give_to_user(&Endpoint::path(), &json!(Endpoint { url: format!("http://{}", listener.local_addr()?), token }))?;
        let mut now = phase.subscribe();
        let gone = async move { drop(now.wait_for(|phase| *phase == Phase::Gone).await) };
        Ok(Self {
            phase,
            server: tokio::spawn(axum::serve(listener, routes).with_graceful_shutdown(gone).into_future()),
        })
    }

    pub fn announce_ready(&self) {
        self.phase.send_replace(Phase::Ready);
    }

    /// Returns on `testbed down` or a signal.
    pub async fn told_to_stop(&self) -> anyhow::Result<()> {
        let (mut terminate, mut phase) = (signal(SignalKind::terminate())?, self.phase.subscribe());
        tokio::select! {
            _ = phase.wait_for(|phase| *phase == Phase::Stopping) => {}
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        Ok(())
    }

    /// Lets `testbed down` return.
    pub async fn close(self) -> anyhow::Result<()> {
        let removed = fs::remove_file(Endpoint::path());
        self.phase.send_replace(Phase::Gone);
        tokio::time::timeout(Duration::from_secs(5), self.server).await???;
        Ok(removed?)
    }
}

fn routes(kind: Kind, simulators: Simulators, token: &str, phase: watch::Sender<Phase>, commands: Commands) -> Router {
    let failed = |error: anyhow::Error| (StatusCode::BAD_REQUEST, format!("{error:#}"));
    let obey = async move |body: Bytes| {
        let answer = async {
            match serde_json::from_slice(&body)? {
                // A Service's address would lead out to the machine's own network.
                Order::Subscribe(_) if kind == Kind::Simulated => bail!("deliveries need the real node"),
                Order::Slack(order) => simulators.slack.obey(order).await.map(|()| json!(null)),
                order => simulators.obey(order),
            }
        };
        answer.await.map(Json).map_err(failed)
    };
    let now = phase.subscribe();
    let shut_down = async move || {
        phase.send_replace(Phase::Stopping);
        drop(phase.subscribe().wait_for(|phase| *phase == Phase::Gone).await);
    };
    let act = async move |body: Bytes| act_on_node(&body, &commands).await.map_err(failed);
    Router::new()
        .route("/github", post(obey))
        .route("/nodes", post(act))
        .route("/images", post(async move |archive: Bytes| import(kind, &archive).await.map_err(failed)))
        .route("/ready", post(async move || Json((*now.borrow() == Phase::Ready).then_some(kind))))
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

/// Takes lines for the script that runs the cluster. It is `None` where there is no cluster.
pub type Commands = Option<mpsc::Sender<String>>;

/// The socket of each real node's containerd.
fn nodes() -> Vec<PathBuf> {
    let socket = |number| cluster_directory().join(format!("node/node{number}/containerd.sock"));
    (1..).map(socket).take_while(|socket| socket.exists()).collect()
}

async fn act_on_node(body: &[u8], commands: &Commands) -> anyhow::Result<()> {
    let ((action, name), count) = (serde_json::from_slice::<(NodeAction, String)>(body)?, nodes().len());
    let commands = commands.as_ref().filter(|_| count > 1).context("this needs several nodes; run make up NODES=3")?;
    let number = (1..=count).find(|number| name == format!("node{number}"));
    let number = number.with_context(|| format!("there is no {name}; the nodes are node1 to node{count}"))?;
    Ok(commands.send(format!("{} {number}\n", format!("{action:?}").to_lowercase())).await?)
}

async fn import(kind: Kind, archive: &[u8]) -> anyhow::Result<()> {
    ensure!(kind == Kind::Real, "only the real node runs images");
    futures::future::try_join_all(nodes().iter().map(|socket| import_into(socket, archive))).await.map(drop)
}

async fn import_into(socket: &Path, archive: &[u8]) -> anyhow::Result<()> {
    let mut ctr = Command::new("ctr");
    ctr.env("CONTAINERD_ADDRESS", socket).args(["-n", "k8s.io", "images", "import", "-"]);
    let mut ctr = ctr.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let written = ctr.stdin.take().context("ctr has no input")?.write_all(archive).await;
    let output = ctr.wait_with_output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(written?)
}

/// Writes a file that only the owner of the cluster's directory can read.
pub fn give_to_user(path: &Path, content: &impl ToString) -> anyhow::Result<()> {
    let user = fs::metadata(cluster_directory())?;
    // One that a killed testbed has left.
    let _ = fs::remove_file(path);
    let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
    std::os::unix::fs::fchown(&file, Some(user.uid()), Some(user.gid()))?;
    Ok(file.write_all(content.to_string().as_bytes())?)
}
