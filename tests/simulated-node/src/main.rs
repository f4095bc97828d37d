//! Stands in for a kubelet under a real control plane, with no container and no root.
//!
//! The [`controller`]'s pods are real processes. A runner's pod is played in this one: Paddock's
//! [`agent`] logic talks to the real gateway, and a [`runner`] with no worker to the GitHub simulator.
//! Any other pod stays pending.

mod agent;
mod controller;
mod kubelet;
mod network;
mod pod;
mod runner;
mod script;
mod status;
mod store;

use std::{fs::File, net::Ipv4Addr, path::PathBuf, sync::Arc};

use clap::Parser;
use paddock_runtime::clients;
use testbed::runner::Service;

use self::network::Network;

#[derive(Parser)]
struct Flags {
    /// The API server's address. The pods get the rest of its /16
    #[arg(long)]
    address: Ipv4Addr,
    /// The proxy that leads to the simulators of GitHub and Slack
    #[arg(long)]
    simulators: String,
    /// Where the API server asks for connections to pods
    #[arg(long)]
    socket: PathBuf,
    #[arg(long)]
    logs: PathBuf,
}

struct Node {
    flags: Flags,
    client: kube::Client,
    network: Arc<Network>,
    github: Service,
    /// A line for each job: the microseconds from its agent seeing it until the gateway had marked its pod.
    busy_log: File,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::WARN).init();
    let flags = Flags::parse();
    let mut config = kube::Config::infer().await?;
    config.proxy_url = None;
    File::create(flags.logs.join("busy"))?;
    let node = Arc::new(Node {
        client: clients::for_calls(&config)?,
        network: Arc::new(Network::new(flags.address)),
        github: Service::through(&flags.simulators)?,
        busy_log: File::options().append(true).open(flags.logs.join("busy"))?,
        flags,
    });
    tokio::select! {
        outcome = node.network.serve_api_server(&node.flags.socket) => outcome,
        outcome = kubelet::stay_registered(clients::for_calls(&config)?) => outcome,
        outcome = kubelet::run_pods(node.clone(), clients::for_watches(&config)?) => outcome,
    }
}
