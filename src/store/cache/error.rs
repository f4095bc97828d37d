//! Why the cache cannot serve a call. Each text may end up in a job's log.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use paddock_protocol::text::root_cause;
use tracing::warn;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the grant or the address has expired, or is not this pod's")]
    Unauthorized,
    #[error("{0}")]
    Malformed(String),
    #[error("the entry has been deleted")]
    Gone,
    #[error("the range is outside the entry")]
    OutsideEntry,
    #[error("{0}")]
    NoRoom(String),
    #[error("the store is too busy")]
    Busy,
    #[error("the store's database has failed: {}", root_cause(.0))]
    Database(#[from] sqlx::Error),
    /// The cause is only logged, because it can name the bucket and its account.
    #[error("the store's volume or bucket has failed; an administrator can look at its log")]
    Storage(#[from] anyhow::Error),
}

impl From<object_store::Error> for Failure {
    fn from(error: object_store::Error) -> Self {
        Self::Storage(error.into())
    }
}

impl Failure {
    pub fn log(&self) {
        match self {
            Self::Storage(error) => warn!("the cache's volume or bucket has failed: {error:#}"),
            Self::Database(_) => warn!("{self}"),
            _ => {}
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.log();
        let status = match self {
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Gone => StatusCode::NOT_FOUND,
            Self::OutsideEntry => StatusCode::RANGE_NOT_SATISFIABLE,
            Self::NoRoom(_) => StatusCode::INSUFFICIENT_STORAGE,
            Self::Busy | Self::Database(_) | Self::Storage(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, self.to_string()).into_response()
    }
}
