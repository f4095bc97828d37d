//! What can go wrong with a call, and how to say so to the pool's owner.

use http::StatusCode;

use super::credential::Credential;
use crate::api::{GithubUrl, Problem, Reason, Scope, Time, time::rfc3339};

#[derive(Clone, Debug)]
pub(super) enum Error {
    /// No answer, a 5xx, or one that makes no sense.
    Unavailable(String),
    RateLimited {
        until: Time,
    },
    /// By us, to stay within the limits.
    HeldBack {
        until: Time,
    },
    Unauthorized(String),
    Forbidden(String),
    /// Also what GitHub says of things that the credential may not see.
    NotFound,
    Unprocessable(String),
    Conflict(String),
    GroupUnknown(String),
    NotInstalled,
    OwnerUnknown,
}

/// Why GitHub did not do as asked, and how long it must be left alone.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Refusal {
    pub problem: Problem,
    pub not_before: Option<Time>,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, not_before: None }
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        refusal.problem
    }
}

impl Error {
    /// Serde's own message can quote the body, which may hold a token.
    pub(super) fn unreadable() -> Self {
        Self::Unavailable("its answer is not the JSON of GitHub's API".into())
    }

    pub(super) fn of(status: StatusCode, message: String) -> Self {
        match status {
            StatusCode::UNAUTHORIZED => Self::Unauthorized(message),
            StatusCode::FORBIDDEN => Self::Forbidden(message),
            StatusCode::NOT_FOUND => Self::NotFound,
            StatusCode::CONFLICT => Self::Conflict(message),
            StatusCode::UNPROCESSABLE_ENTITY => Self::Unprocessable(message),
            _ => Self::Unavailable(format!("{status} {message}").trim().to_owned()),
        }
    }

    pub(super) fn explain(self, github: &GithubUrl, scope: &Scope, credential: &Credential, secret: &str) -> Refusal {
        let (who, needs) = match (credential, scope) {
            (Credential::App(app), Scope::Organization(_)) => {
                (format!("App {}", app.id), "the organization permission Self-hosted runners (write)")
            }
            (Credential::App(app), Scope::Repository { .. }) => {
                (format!("App {}", app.id), "the repository permission Administration (write)")
            }
            (Credential::Personal(_), Scope::Organization(_)) => {
                ("the token".into(), "the scope admin:org, from an owner of the organization")
            }
            (Credential::Personal(_), Scope::Repository { .. }) => {
                ("the token".into(), "the scope repo, from an administrator of the repository")
            }
            (_, Scope::Enterprise(_)) => {
                ("the token".into(), "the scope manage_runners:enterprise, from an owner of the enterprise")
            }
        };
        let who = format!("{who} in Secret {secret}");
        let (reason, message) = match &self {
            Self::Unprocessable(said) | Self::Conflict(said) => (
                Reason::RegistrationFailed,
                format!("{github} refused the runner ({said}); check the pool's labels and runnerGroup"),
            ),
            Self::GroupUnknown(name) => (
                Reason::RunnerGroupNotFound,
                format!("{scope} has no runner group named {name:?}; correct spec.runnerGroup, or create the group"),
            ),
            Self::HeldBack { until } => (
                Reason::RateLimited,
                format!("{who} is close to a rate limit of {github}; Paddock resumes at {}", rfc3339(*until)),
            ),
            Self::Unavailable(cause) => (
                Reason::GitHubUnavailable,
                format!("{github} is not answering properly ({cause}){}", Problem::RETRYING),
            ),
            Self::RateLimited { until } => (
                Reason::RateLimited,
                format!("{github} has rate limited {who}; Paddock resumes at {}", rfc3339(*until)),
            ),
            Self::Unauthorized(said) => {
                let cure = match credential {
                    Credential::App(_) => "check that app-private-key is a current key of that App",
                    Credential::Personal(_) => "it may have expired or been revoked, so store a new one",
                };
                (Reason::CredentialRejected, format!("{github} rejected {who} ({said}); {cure}"))
            }
            Self::Forbidden(said) => (
                Reason::PermissionDenied,
                format!("{who} may not manage the runners of {scope} ({said}); it needs {needs}"),
            ),
            Self::NotFound => (
                Reason::PermissionDenied,
                format!("{who} cannot see the runners of {scope}; check the name, and that it has {needs}"),
            ),
            Self::NotInstalled => (
                Reason::AppNotInstalled,
                format!(
                    "{who} is not installed on {scope}; check the name and any app-installation-id, and install the App from its settings page"
                ),
            ),
            Self::OwnerUnknown => (
                Reason::OrganizationNotFound,
                format!(
                    "{github} shows no account named {}; check the spelling, and if the account is private, install the App on it",
                    scope.owner()
                ),
            ),
        };
        let not_before =
            if let Self::RateLimited { until } | Self::HeldBack { until } = self { Some(until) } else { None };
        Refusal { problem: Problem::new(reason, message), not_before }
    }
}
