//! The kinds of provider, and what each can do.
//!
//! Code outside the providers asks for a capability and never for a kind, so a new provider needs only a row here.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RegistrationKind {
    #[default]
    Token,
    #[serde(rename = "JIT")]
    Jit,
    ScaleSet,
    // A pool has this kind by setting `spec.buildkite`, and not by its `spec.registration`.
    Buildkite,
}

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The pool keeps a registration token in its namespace, so registering a runner costs no call to GitHub.
    pub stores_token: bool,
    /// The provider tells the pool of its waiting jobs, so the pool needs no webhook and no polling.
    pub assigns_jobs: bool,
    /// The runners are members of a scale set, which has the name and the labels that workflows ask for.
    pub has_scale_set: bool,
    /// Paddock reserves each job and chooses its pod, so the service knows nothing of idle pods.
    pub dispatches_jobs: bool,
    /// The service's name, for messages.
    pub service: &'static str,
    /// The agent's driver for the runner, if that is not GitHub's. Such a runner works in `/workspace`.
    pub driver: Option<&'static str>,
}

impl RegistrationKind {
    pub const ALL: [Self; 4] = [Self::Token, Self::Jit, Self::ScaleSet, Self::Buildkite];

    pub fn capabilities(self) -> Capabilities {
        let github = Capabilities {
            stores_token: false,
            assigns_jobs: false,
            has_scale_set: false,
            dispatches_jobs: false,
            service: "GitHub",
            driver: None,
        };
        match self {
            Self::Token => Capabilities { stores_token: true, ..github },
            Self::Jit => github,
            Self::ScaleSet => Capabilities { assigns_jobs: true, has_scale_set: true, ..github },
            Self::Buildkite => Capabilities {
                assigns_jobs: true,
                dispatches_jobs: true,
                service: "Buildkite",
                driver: Some(paddock_protocol::buildkite::DRIVER),
                ..github
            },
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Token => "Token",
            Self::Jit => "JIT",
            Self::ScaleSet => "ScaleSet",
            Self::Buildkite => "Buildkite",
        }
    }

    /// The kind of a pool that names a queue in place of a scope.
    pub(crate) fn of_a_queue() -> Self {
        Self::Buildkite
    }

    /// The values of `spec.registration` that have a capability.
    pub fn names_with(has: fn(Capabilities) -> bool) -> Vec<&'static str> {
        let of_github = Self::ALL.into_iter().filter(|kind| kind.capabilities().driver.is_none());
        of_github.filter(|kind| has(kind.capabilities())).map(Self::as_str).collect()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}
