//! A call to GitHub's REST API.

use std::sync::Arc;

use http::Method;
use hyper::body::Bytes;
use paddock_protocol::text::{decoded, one_line};
use serde::{Deserialize, de::DeserializeOwned};

use crate::error::ApiError;

pub const DELETE_ENDPOINT: &str = "delete";

pub type Response = http::Response<Bytes>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// A job or a pod is waiting for the call.
    Urgent,
    Background,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// A path below the API's base, or a whole URL from one of GitHub's responses.
    pub target: String,
    pub json: Bytes,
    /// The scheme of the Authorization header.
    pub scheme: &'static str,
    pub priority: Priority,
    /// The namespace that the call is made for. It is empty for a call that serves all who share the credential.
    pub tenant: Arc<str>,
    /// Whether to cache the response and send its ETag next time. A 304 response costs no quota.
    pub conditional: bool,
}

impl Request {
    pub fn new(method: Method, target: impl Into<String>) -> Self {
        Self {
            method,
            target: target.into(),
            json: Bytes::new(),
            scheme: "Bearer",
            priority: Priority::Urgent,
            tenant: "".into(),
            conditional: false,
        }
    }

    /// Returns a name for a write's endpoint, or `None` for a GET. GitHub limits each endpoint separately.
    pub fn written_endpoint(&self) -> Option<&str> {
        let last = self.target.rsplit('/').next().filter(|_| self.method != Method::GET)?;
        Some(if self.method == Method::DELETE { DELETE_ENDPOINT } else { last })
    }
}

/// The Actions service may put a byte order mark before its JSON.
pub fn parse<T: DeserializeOwned>(response: &Response) -> Result<T, ApiError> {
    serde_json::from_str(&decoded(response.body())).map_err(|_| ApiError::unreadable())
}

pub fn error_message(response: &Response) -> String {
    #[derive(Deserialize)]
    struct Body {
        message: String,
    }
    parse::<Body>(response).map(|body| one_line(&body.message, 200)).unwrap_or_default()
}
