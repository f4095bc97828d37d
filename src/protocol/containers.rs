//! The calls by which a job gets its containers. A job can send any of them, so they name no command and no mount.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{calls::Architecture, image::ImageReference};

pub const CONTAINERS: &str = "/v1/containers";

/// The most services and container actions that one job may start.
pub const MAX_CONTAINERS: u8 = 32;
/// The largest body of a call, which holds a service's variables.
pub const MAX_CONTAINER_CALL: usize = 256 << 10;

/// A container of the pod that a job can choose the image of. A repeated call names the same slot, and adds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Slot {
    /// The container for a job's `container:`. It is in the pod from the start, with a placeholder image.
    Job,
    /// An ephemeral container for a service or an action, whose process 1 is the agent.
    Agent(u8),
    /// An ephemeral container that runs its image's entrypoint, for a service whose entrypoint cannot be looked up.
    Entrypoint(u8),
}

impl Slot {
    pub const JOB_CONTAINER: &str = "paddock-job";
    pub const PREFIX: &str = "paddock-container-";

    pub fn container_name(self) -> String {
        match self {
            Self::Job => Self::JOB_CONTAINER.into(),
            Self::Agent(number) => format!("{}{number}", Self::PREFIX),
            Self::Entrypoint(number) => format!("{}{number}-entrypoint", Self::PREFIX),
        }
    }

    pub fn is_within_limit(self) -> bool {
        match self {
            Self::Job => true,
            Self::Agent(number) | Self::Entrypoint(number) => (1..=MAX_CONTAINERS).contains(&number),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ContainerCall {
    Start(StartContainer),
    State(Slot),
    /// Asks for the configuration of the image that the kubelet has pulled for a slot.
    Config(Slot, Architecture),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartContainer {
    pub slot: Slot,
    pub image: ImageReference,
    /// Only [`Slot::Entrypoint`] has arguments and variables here. The agent in any other slot gets them by a socket.
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ContainerAnswer {
    Pending,
    Running,
    Config(ImageConfig),
    /// The registry has not given the image's configuration, for this reason.
    NoConfig(String),
    /// The kubelet has failed to pull the image, and a later attempt may succeed.
    PullFailing(String),
    /// The container was refused, cannot start or has ended. The text gives the cause and the cure.
    Failed(String),
    /// The pod has been deleted, so the kubelet will start no container in it.
    Terminating,
}

/// The parts of an image's configuration that Kubernetes does not apply once a container has its own command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageConfig {
    pub entrypoint: Vec<String>,
    pub cmd: Vec<String>,
    pub tcp_ports: Vec<u16>,
    pub health: HealthCheck,
}

/// A health check, in which an absent field is inherited from the image or from Docker's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// An empty command turns the check off.
    pub command: Option<Vec<String>>,
    pub interval: Option<Duration>,
    pub timeout: Option<Duration>,
    pub start_period: Option<Duration>,
    pub retries: Option<u32>,
}

impl HealthCheck {
    pub fn in_a_shell(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script].map(Into::into).into()
    }

    pub fn or(self, inherited: Self) -> Self {
        Self {
            command: self.command.or(inherited.command),
            interval: self.interval.or(inherited.interval),
            timeout: self.timeout.or(inherited.timeout),
            start_period: self.start_period.or(inherited.start_period),
            retries: self.retries.or(inherited.retries),
        }
    }
}
