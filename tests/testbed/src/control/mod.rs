//! The testbed's control API, as its commands and the scenarios use it.

mod faults;
mod orders;
mod state;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::{faults::*, orders::*, state::*};

/// Where the running testbed listens. The token is needed because loading an image amounts to root.
#[derive(Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    pub token: String,
}

impl Endpoint {
    pub fn path() -> PathBuf {
        crate::cluster_directory().join("endpoint.json")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A cluster whose node has a kubelet. Needs root
    Real,
    /// A cluster whose pods are played by `simulated-node`
    Simulated,
    /// The GitHub simulator alone
    #[value(skip)]
    Github,
}

/// What can be done to one node of a cluster that has several.
#[derive(Clone, Copy, Debug, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeAction {
    /// End all of its processes at once, as a power cut would
    Stop,
    Start,
    /// Cut it off from the API server, while its pods still reach GitHub
    Disconnect,
    Reconnect,
}

pub struct Control {
    http: reqwest::Client,
    endpoint: Endpoint,
}

impl Control {
    pub fn connect() -> anyhow::Result<Self> {
        let json = std::fs::read(Endpoint::path()).context("the testbed is not running; start it with `make up`")?;
        Ok(Self { http: crate::http_trusting(b"")?.no_proxy().build()?, endpoint: serde_json::from_slice(&json)? })
    }

    pub async fn order<T: DeserializeOwned>(&self, order: &Order) -> anyhow::Result<T> {
        Ok(self.post("github", serde_json::to_vec(order)?).await?.json().await?)
    }

    pub async fn load(&self, archive: &Path) -> anyhow::Result<()> {
        let image = std::fs::read(archive).with_context(|| format!("cannot read {}", archive.display()))?;
        self.post("images", image).await.map(drop)
    }

    /// Returns once the cluster has been told. `node` is a name such as `node2`.
    pub async fn act_on_node(&self, action: NodeAction, node: &str) -> anyhow::Result<()> {
        self.post("nodes", serde_json::to_vec(&(action, node))?).await.map(drop)
    }

    /// `None` while it is starting.
    pub async fn kind(&self) -> anyhow::Result<Option<Kind>> {
        Ok(self.post("ready", Vec::new()).await?.json().await?)
    }

    /// Returns when the cluster and its files are gone.
    pub async fn shut_down(&self) -> anyhow::Result<()> {
        self.post("shutdown", Vec::new()).await.map(drop)
    }

    async fn post(&self, route: &str, body: Vec<u8>) -> anyhow::Result<reqwest::Response> {
        let request =
            self.http.post(format!("{}/{route}", self.endpoint.url)).bearer_auth(&self.endpoint.token).body(body);
        let response = request.send().await.context("the testbed does not answer; start it with `make up`")?;
        ensure!(response.status().is_success(), "{}", response.text().await?);
        Ok(response)
    }
}
