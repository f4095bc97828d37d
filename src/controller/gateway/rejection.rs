//! The gateway's error responses.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use paddock_runtime::Error;
use tracing::debug;

/// An agent retries after every rejection except `AlreadyBound`.
#[derive(Debug)]
pub enum Rejection {
    /// A genuine agent also gets this rejection while this replica's cache catches up.
    Unauthenticated,
    Unavailable(String),
    Forbidden(&'static str),
    AlreadyBound,
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        debug!(rejection = ?self);
        match self {
            Self::Unauthenticated => (StatusCode::UNAUTHORIZED, "the caller is not known as a pod of any pool".into()),
            Self::Unavailable(why) => (StatusCode::SERVICE_UNAVAILABLE, why),
            Self::Forbidden(why) => (StatusCode::FORBIDDEN, why.into()),
            Self::AlreadyBound => (StatusCode::CONFLICT, "another agent has said hello for this pod".into()),
        }
        .into_response()
    }
}

impl Rejection {
    pub fn too_often() -> Self {
        Self::Unavailable("this pod has asked too often".into())
    }
}

impl<E: Into<Error>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into().message)
    }
}
