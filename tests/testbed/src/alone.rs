//! The GitHub simulator with no cluster, for measuring any operator against it.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;
use tokio::net::TcpListener;

use crate::{cluster_directory, control::Kind, control_server::ControlServer, github::tls, simulators::Simulators};

pub async fn run(address: SocketAddr, hosts: Vec<String>) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let (simulators, authority) = (Simulators::start(), cluster_directory().join("github-ca.pem"));
    std::fs::create_dir_all(cluster_directory())?;
    std::fs::write(&authority, tls::authority())?;
    let control_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let control = ControlServer::open(control_listener, Kind::Github, simulators.clone(), None)?;
    control.announce_ready();
    println!("serving on {}; its clients must trust {}", listener.local_addr()?, authority.display());
    let outcome = tokio::select! {
        outcome = tls::serve(listener, hosts, simulators.github.routes()) => outcome,
        outcome = control.told_to_stop() => outcome,
    };
    outcome.and(control.close().await)
}
