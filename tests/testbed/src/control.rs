//! The testbed's control API, as its commands and the scenarios use it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::workflow::Workflow;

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

/// An App or a personal token. Faults can be confined to one, so scenarios can run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccountId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub account: AccountId,
    /// The keys and values of a credential Secret.
    pub secret: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
pub enum Fault {
    /// Everything answers 503
    Outage,
    /// The REST API answers 503, while runners that are registered carry on
    ApiOutage,
    /// The hourly quota `core` is used up
    RateLimit,
    /// The hourly quota for registering just-in-time runners is used up
    RegistrationRateLimit,
    /// The REST API answers 429 with Retry-After
    SecondaryRateLimit,
    /// The REST API takes 2 s to answer
    Latency,
    /// New tokens last 8 s
    ShortTokens,
    /// A new installation token is refused for its first 2 s
    ColdTokens,
    /// GitHub's clock is 20 minutes ahead
    ClockSkew,
    /// Jobs are assigned, but their runners do not hear of it
    HeldDispatch,
    /// The job of a runner that falls silent is given up after 3 s, not 9.5 minutes
    ShortLocks,
    /// A runner is deleted in the instant that its job ends
    HastyDeregistration,
    /// The App is not installed
    Uninstalled,
    /// The credential may not manage runners
    NoPermission,
    /// The App may read runs, and not re-run their jobs
    ReadOnlyActions,
    /// The credential may not read runs or jobs
    NoActionsPermission,
    /// The credential sees no repository, as an App with only an organization's permissions does
    NoRepositories,
    /// A just-in-time runner is made, but the call answers 502
    LostAnswers,
    /// The REST API redirects to another host
    MovedAway,
    /// There is no endpoint for runner versions, as on Enterprise Server
    NoDeprecations,
    /// A scale set's statistics count two jobs too many
    WrongStatistics,
    /// A scale set must acquire its jobs, and keeps only its first label, as on Enterprise Server before 3.21
    OldEnterpriseServer,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    NewApp,
    NewPersonalToken,
    /// The certificate of the CA behind the TLS port, as PEM.
    Authority,
    /// Uses up the hourly quota `core`, as the company's other tools might.
    Spend {
        account: AccountId,
        leaving: u32,
    },
    /// Spares the account's runners the 2 to 8 s that a job takes to reach them. `Behave` does not undo it.
    DispatchAtOnce {
        account: AccountId,
        at_once: bool,
    },
    /// Each distinct [`RequestShape`] that the account has sent.
    RequestShapes {
        account: AccountId,
    },
    Subscribe(Subscription),
    /// Makes a scale set in `acme`, as someone else might.
    AddScaleSet {
        name: String,
    },
    EraseScaleSet {
        set: u64,
    },
    /// Puts a stranger's session in the place of the set's, until it times out.
    TakeSession {
        set: u64,
        lasting: Duration,
    },
    Queue {
        repository: String,
        labels: Vec<String>,
        script: String,
        count: u32,
    },
    /// Queues jobs that may have containers and several steps.
    QueueWorkflow {
        repository: String,
        labels: Vec<String>,
        workflow: Workflow,
        origin: Origin,
        count: u32,
    },
    /// Queues a job of `acme/app` that takes exactly this long to reach a listening runner.
    QueueWithDelay {
        labels: Vec<String>,
        script: String,
        delay: Duration,
    },
    /// Creates a runner in `acme`, and answers with its just-in-time configuration.
    JitConfig {
        name: String,
        labels: Vec<String>,
    },
    /// Signs the token that such a job would get, with `changes` merged into its claims.
    JobToken {
        github: String,
        repository: String,
        origin: Origin,
        changes: serde_json::Value,
    },
    /// Queues one run of `acme/app`, with a job for each script.
    QueueRun {
        labels: Vec<String>,
        scripts: Vec<String>,
        origin: Origin,
    },
    Slack(SlackOrder),
    Buildkite(BuildkiteOrder),
    Cancel {
        job: u64,
    },
    Misbehave {
        fault: Fault,
        account: Option<AccountId>,
        lasting: Option<Duration>,
    },
    Behave {
        account: Option<AccountId>,
    },
    /// Registers an offline runner in `acme`, as someone else might.
    AddRunner {
        name: String,
        labels: Vec<String>,
    },
    /// With `silently`, the runner's listener is never told, as happens to old versions.
    EraseRunner {
        name: String,
        silently: bool,
    },
    /// All of the state, or the runners and jobs that have `label` and the requests of `account`.
    State {
        label: Option<String>,
        account: Option<AccountId>,
    },
    Census,
    /// The labels of the jobs that no runner has taken, once for each job.
    QueuedLabels,
}

/// Runners and jobs in numbers, which costs little however many there are.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Census {
    pub idle_runners: usize,
    pub unfinished: usize,
    pub passed: usize,
    pub lost: usize,
    /// The calls so far to the REST API and the scale set service. Runners' own calls are left out.
    pub operator_calls: u64,
}

/// The texts of a run that its author chooses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub workflow: String,
    pub git_ref: String,
    pub head_ref: String,
    /// GitHub gives the jobs of untrusted triggers a token that cannot write to the cache.
    pub read_only_cache: bool,
}

impl Default for Origin {
    fn default() -> Self {
        Self {
            workflow: "CI".into(),
            git_ref: "refs/heads/main".into(),
            head_ref: String::new(),
            read_only_cache: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum BuildkiteOrder {
    /// Makes a cluster token, which suffers the faults of this account.
    NewToken {
        account: AccountId,
    },
    /// Starts builds that each have this command step, and answers with their jobs' ids. A build with no repository
    /// checks nothing out.
    Queue {
        queue: String,
        step: serde_json::Value,
        repository: Option<String>,
        count: u32,
    },
    Pause {
        queue: String,
        paused: bool,
    },
    Cancel {
        job: u64,
    },
}

/// What only a job of Buildkite's has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildkiteJob {
    pub state: String,
    pub exit_status: Option<i32>,
    /// Retry rules match this and the exit status.
    pub signal_reason: Option<String>,
    /// What the stack has said about the job, and why it failed the job if it did.
    pub notifications: Vec<String>,
    /// The agents that tried to acquire the job after another had.
    pub refused_agents: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub enum SlackOrder {
    /// For one channel or receiver of webhooks, so that scenarios can run side by side. `None` ends it.
    Misbehave { towards: String, fault: Option<SlackFault> },
    /// Presses the button with this text, as it was when the message was posted. Fails unless it is acknowledged in 3 s.
    Press { ts: String, button: String },
    /// Ends every Socket Mode connection, with a `disconnect` message or without a word.
    HangUp { politely: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlackFault {
    Outage,
    InternalError,
    /// 429, with a `Retry-After` of 2 s.
    RateLimit,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlackMessage {
    /// Its name, without the `#`.
    pub channel: String,
    pub ts: String,
    pub at: DateTime<Utc>,
    pub text: String,
    pub blocks: serde_json::Value,
    /// The one user who sees it, if it is ephemeral.
    pub only_for: Option<String>,
    pub edits: u32,
    /// What Slack would read as a mention or a link in it.
    pub markup: Vec<String>,
}

/// A request to `/hooks/NAME`, which stands for a company's own receiver.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notification {
    pub signature: String,
    pub body: String,
}

/// A `workflow_job` webhook.
#[derive(Serialize, Deserialize)]
pub struct Subscription {
    pub url: String,
    pub secret: String,
    /// Only for jobs that ask for this.
    pub label: Option<String>,
    /// Of every ten deliveries, one is dropped, one repeated and one late.
    pub unreliable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScaleSet {
    pub id: u64,
    pub name: String,
    pub group: String,
    pub labels: Vec<String>,
    /// As its listener last gave it.
    pub capacity: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    pub scale_sets: Vec<ScaleSet>,
    pub runners: Vec<Runner>,
    pub jobs: Vec<Job>,
    pub requests: Vec<Request>,
    /// The keys of the stacks that are registered at Buildkite.
    pub stacks: Vec<String>,
    pub slack: Vec<SlackMessage>,
    /// When each call that a fault of Slack's refused came, by channel.
    pub slack_refusals: BTreeMap<String, Vec<DateTime<Utc>>>,
    pub notifications: Vec<Notification>,
    /// How often the archive of each public action has been downloaded.
    pub archive_downloads: BTreeMap<String, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runner {
    pub id: u64,
    pub name: String,
    pub status: Presence,
    pub online_since: Option<DateTime<Utc>>,
    pub busy: bool,
    pub labels: Vec<String>,
    /// `acme`, `acme/app` or `enterprises/acme-corp`.
    pub scope: String,
    pub group: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Online,
    Offline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub run_id: u64,
    pub run_attempt: u32,
    pub name: String,
    pub status: Status,
    pub conclusion: Option<Conclusion>,
    pub runner: Option<String>,
    pub log: String,
    pub labels: Vec<String>,
    pub created_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub completed_at: Option<DateTime<Utc>>,
    /// When the first step began, after the job-started hook. The runner says so when the job ends.
    #[serde(default)]
    pub first_step_at: Option<DateTime<Utc>>,
    /// When the job's runner was registered, and when it began to listen.
    #[serde(default)]
    pub runner_times: Option<[DateTime<Utc>; 2]>,
    /// How long the simulator took to hand the job to a runner that was listening.
    #[serde(default)]
    pub dispatch_seconds: f64,
    /// The calls of the job's actions that have reached GitHub, such as `CacheService/CreateCacheEntry`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub results_calls: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buildkite: Option<BuildkiteJob>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Queued,
    InProgress,
    Completed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    Cancelled,
}

/// A call made with an App's or a personal credential.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    pub at: DateTime<Utc>,
    pub method: String,
    pub origin: String,
    pub path: String,
    pub status: u16,
    pub account: Option<AccountId>,
}

/// A request of the scale set protocol, without its ids, its values and its token.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestShape {
    /// The method and the path, such as `PATCH runtime/runnerscalesets/{id}`.
    pub route: String,
    /// Such as `header accept: application/json`, `query name` and `body labels[].type`.
    pub parts: BTreeSet<String>,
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
