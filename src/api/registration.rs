//! The values of `spec.registration`, and what the provider behind each can do.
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
}

#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// The pool keeps a registration token in its namespace, so registering a runner costs no call to GitHub.
    pub stores_token: bool,
    /// The provider tells the pool of its waiting jobs, so the pool needs no webhook and no polling.
    pub assigns_jobs: bool,
    /// The runners are members of a scale set, which has the name and the labels that workflows ask for.
    pub has_scale_set: bool,
}

impl RegistrationKind {
    pub const ALL: [Self; 3] = [Self::Token, Self::Jit, Self::ScaleSet];

    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::Token => Capabilities { stores_token: true, assigns_jobs: false, has_scale_set: false },
            Self::Jit => Capabilities { stores_token: false, assigns_jobs: false, has_scale_set: false },
            Self::ScaleSet => Capabilities { stores_token: false, assigns_jobs: true, has_scale_set: true },
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Token => "Token",
            Self::Jit => "JIT",
            Self::ScaleSet => "ScaleSet",
        }
    }

    pub fn names_with(has: fn(Capabilities) -> bool) -> Vec<&'static str> {
        Self::ALL.into_iter().filter(|kind| has(kind.capabilities())).map(Self::as_str).collect()
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}
