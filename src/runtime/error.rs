//! The error type of all code that does I/O. An error gives a condition's reason and message, and when to retry.

use std::time::Duration;

use paddock_api::{Explanation, Reason, Time};
use paddock_core::backoff::Backoff;
use paddock_protocol::text::root_cause;

use crate::write::is_conflict;

/// A conflict means that a newer version exists, and its watch event usually comes sooner than this.
const AFTER_CONFLICT: Duration = Duration::from_millis(300);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}: {message}")]
pub struct Error {
    pub reason: Reason,
    /// The message names the object, the cause and the fix, and never contains a secret.
    pub message: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// The object was changed or deleted after it was read. Reading it again is enough.
    Conflict,
    /// Nothing is wrong, but something else must happen first.
    NotReady,
    /// The error may clear with time, or when an administrator acts.
    Backoff,
    /// The server must not be called again before this time.
    At(Time),
    /// The same call would fail again.
    Never,
}

impl Error {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        Explanation::new(reason, message).into()
    }

    pub fn not_ready(message: impl AsRef<str>) -> Self {
        Self::new(Reason::Starting, message).with_retry(Retry::NotReady)
    }

    pub fn with_retry(self, retry: Retry) -> Self {
        Self { retry, ..self }
    }

    /// Returns when to retry after this error, which is the last of `failures` in a row.
    pub fn retry_at(&self, backoff: Backoff, failures: u32, now: Time) -> Time {
        match self.retry {
            Retry::Conflict => now + AFTER_CONFLICT,
            Retry::At(at) => at,
            Retry::NotReady | Retry::Backoff | Retry::Never => now + backoff.delay(failures),
        }
    }

    /// Returns the reason and message that a condition shows while the controller keeps retrying.
    pub fn condition(&self) -> Explanation {
        let cure = if self.reason.is_an_outage() { "; Paddock keeps trying" } else { "" };
        Explanation::new(self.reason, format!("{}{cure}", self.message))
    }
}

impl From<Explanation> for Error {
    fn from(Explanation { reason, message }: Explanation) -> Self {
        let is_final = reason.needs_an_edit() || reason == Reason::PermissionDenied;
        Self { reason, message, retry: if is_final { Retry::Never } else { Retry::Backoff } }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let (cause, retry) = match &error {
            kube::Error::Api(status) if is_conflict(&error) => (status.message.clone(), Retry::Conflict),
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                (status.message.clone(), Retry::Never)
            }
            kube::Error::Api(status) => (status.message.clone(), Retry::Backoff),
            other => (root_cause(other), Retry::Backoff),
        };
        Self::new(Reason::KubernetesError, format!("a call to Kubernetes failed ({cause})")).with_retry(retry)
    }
}
