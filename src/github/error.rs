//! What can go wrong with a call, and how to say so to the pool's owner.

use http::StatusCode;
use paddock_api::{GithubUrl, Reason, Scope, Time, time::rfc3339};
use paddock_runtime::{Error, NoAnswer, Retry};

use crate::credential::Credential;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{self:?}")]
pub(crate) enum ApiError {
    /// GitHub gave no response, a 5xx, or a response that cannot be parsed.
    Unavailable(String),
    RateLimited {
        until: Time,
    },
    /// Paddock itself held the call back, to stay within GitHub's rate limits.
    Throttled {
        until: Time,
    },
    Unauthorized(String),
    Forbidden(String),
    /// GitHub also answers 404 for things that the credential may not see.
    NotFound,
    Unprocessable(String),
    Conflict(String),
    GroupUnknown(String),
    NotInstalled,
    OwnerUnknown,
}

impl From<octocrab::Error> for ApiError {
    fn from(error: octocrab::Error) -> Self {
        match error {
            octocrab::Error::Service { source, .. } => source.downcast().map_or(Self::unreadable(), |ours| *ours),
            _ => Self::unreadable(),
        }
    }
}

impl From<NoAnswer> for ApiError {
    fn from(NoAnswer(cause): NoAnswer) -> Self {
        Self::Unavailable(cause)
    }
}

impl From<http::Error> for ApiError {
    fn from(error: http::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl ApiError {
    /// Serde's own message is left out, because it can quote the body, which may hold a token.
    pub(crate) fn unreadable() -> Self {
        Self::Unavailable("its answer is not the JSON of GitHub's API".into())
    }

    pub(crate) fn of(status: StatusCode, message: String) -> Self {
        match status {
            StatusCode::UNAUTHORIZED => Self::Unauthorized(message),
            StatusCode::FORBIDDEN => Self::Forbidden(message),
            StatusCode::NOT_FOUND => Self::NotFound,
            StatusCode::CONFLICT => Self::Conflict(message),
            StatusCode::UNPROCESSABLE_ENTITY => Self::Unprocessable(message),
            _ => Self::Unavailable(format!("{status} {message}").trim().to_owned()),
        }
    }

    pub(crate) fn explain(self, github: &GithubUrl, scope: &Scope, credential: &Credential, secret: &str) -> Error {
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
            Self::Throttled { until } => (
                Reason::RateLimited,
                format!("{who} is close to a rate limit of {github}; Paddock resumes at {}", rfc3339(*until)),
            ),
            Self::Unavailable(cause) => {
                (Reason::GitHubUnavailable, format!("{github} is not answering properly ({cause})"))
            }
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
        match self {
            Self::RateLimited { until } | Self::Throttled { until } => {
                Error::new(reason, message).with_retry(Retry::At(until))
            }
            _ => Error::new(reason, message),
        }
    }
}
