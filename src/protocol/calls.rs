//! The routes of the gateway, and the bodies that go to and from them.

use serde::{Deserialize, Serialize};

use crate::Report;

pub const HELLO: &str = "/v1/hello";
pub const REGISTER: &str = "/v1/register";
pub const REPORT: &str = "/v1/report";
pub const RETIRE: &str = "/v1/retire";
pub const GRACE: &str = "/v1/grace";
pub const ASSIGNMENT: &str = "/v1/assignment";

/// The audience of the service account token that an agent shows in its [`Hello`].
pub const AUDIENCE: &str = "paddock";

/// The body of every request: the pod that is calling, and the route's own payload.
#[derive(Serialize, Deserialize)]
pub struct Call<T> {
    pub caller: Caller,
    pub body: T,
}

/// A pod, and the secret that its agent made when it started.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Caller {
    pub pod_uid: String,
    pub secret: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hello {
    pub service_account_token: String,
    /// Asks for a secret that needs no write to the pod yet. The pod's next write, for any call, binds it to that secret.
    #[serde(default)]
    pub binds_later: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelloResponse {
    /// How long the runner must listen before the agent reports it as idle. A runner that GitHub finds too old
    /// prints that it is listening, and then exits.
    pub probation_seconds: u8,
    pub network: Network,
    /// The secret for the agent's further calls, if it has asked to bind later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// The proxy and CA settings for reaching GitHub. The gateway sends them, instead of the pod's spec holding them,
/// because a proxy's address can contain a password.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    pub http_proxy: Option<String>,
    pub https_proxy: Option<String>,
    pub no_proxy: Option<String>,
    /// Certificates to trust beside the image's own, as PEM.
    pub authorities: String,
}

/// The credential for cloning a task's source. It is in a Secret that only the clone container mounts.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum GitCredential {
    /// The password is sent only to `origin`, even if a run that began before an edit clones another address.
    Password {
        origin: String,
        username: String,
        password: String,
    },
    Ssh {
        key: String,
        known_hosts: String,
    },
    /// No credential is available. The repository may be public; if it is not, `why` explains the failure.
    None {
        why: String,
    },
}

/// The facts that the controller needs from the pod to create a just-in-time runner.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct RegisterRequest {
    pub architecture: Architecture,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Architecture {
    #[default]
    X64,
    Arm64,
    Arm,
}

impl Architecture {
    /// Parses the name that Kubernetes or Rust uses for an architecture.
    pub fn named(name: &str) -> Self {
        match name {
            "arm64" | "aarch64" => Self::Arm64,
            "arm" => Self::Arm,
            _ => Self::X64,
        }
    }

    /// The labels that `Runner.Listener configure` gives a runner by default.
    pub fn default_labels(self) -> [&'static str; 3] {
        ["self-hosted", "Linux", self.label()]
    }

    /// The label that the runner itself uses for this architecture.
    pub fn label(self) -> &'static str {
        match self {
            Self::X64 => "X64",
            Self::Arm64 => "ARM64",
            Self::Arm => "ARM",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Registration {
    Token(Configure),
    /// The runner's files, as GitHub encodes them.
    Jit {
        jit_config: String,
    },
    /// The pod registers nothing until it has an [`Assignment`]. It only checks that it can reach this address.
    Deferred {
        endpoint: String,
    },
}

/// The gateway's answer to an agent that waits for the controller to choose its job.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Assignment {
    NotYet,
    /// The pod's job has been cancelled, or has gone to another pod.
    Withdrawn,
    /// The report is the one that the controller has written for the pod, and names the job.
    Job {
        access: JobAccess,
        report: Box<Report>,
    },
}

/// What a runner needs to take one job.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobAccess {
    pub endpoint: String,
    pub job_id: String,
    /// The token is good for this job alone.
    pub token: String,
    pub name: String,
    pub labels: Vec<String>,
}

/// The arguments of `Runner.Listener configure`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Configure {
    pub url: String,
    pub token: String,
    pub name: String,
    pub labels: Vec<String>,
    pub default_labels: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner_group: Option<String>,
}

/// The gateway's answer to an idle agent that has received SIGTERM and asks to retire its runner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum RetireAnswer {
    /// GitHub has deleted the runner, so no job can reach it.
    Retired,
    /// GitHub has assigned a job to the runner.
    Busy,
    /// GitHub is rate limiting the controller, so the agent must ask again later.
    Wait { seconds: u64 },
}

/// The gateway's answer to a busy agent that has received SIGTERM and asks how long it has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "camelCase")]
pub enum Grace {
    /// The pod was deleted with this grace period, which can be shorter than the one in its spec.
    Deleted { seconds: u32 },
    /// The pod was not deleted, so the kubelet is evicting it, shutting down, or acting on a failed probe.
    /// It does not say how long it will wait, and that can be as little as two seconds.
    Kubelet,
}
