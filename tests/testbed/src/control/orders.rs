//! What the simulators can be told to do.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Fault, SlackFault};
use crate::workflow::Workflow;

/// An App or a personal token. Faults can be confined to one, so scenarios can run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccountId(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credentials {
    pub account: AccountId,
    /// The keys and values of a credential Secret.
    pub secret: BTreeMap<String, String>,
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

#[derive(Serialize, Deserialize)]
pub enum SlackOrder {
    /// For one channel or receiver of webhooks, so that scenarios can run side by side. `None` ends it.
    Misbehave { towards: String, fault: Option<SlackFault> },
    /// Presses the button with this text, as it was when the message was posted. Fails unless it is acknowledged in 3 s.
    Press { ts: String, button: String },
    /// Ends every Socket Mode connection, with a `disconnect` message or without a word.
    HangUp { politely: bool },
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
