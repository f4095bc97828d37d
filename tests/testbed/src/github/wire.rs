//! Requests and replies, plain enough for handlers to be ordinary functions of the world.

use std::collections::HashMap;

use axum::{
    body::Bytes,
    extract::{FromRequest, Query},
    response::{IntoResponse, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{DateTime, Utc};
use http::{HeaderMap, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub struct Request {
    pub method: Method,
    /// The address that the client used, which links must lead back to.
    pub origin: String,
    pub path: String,
    pub query: HashMap<String, String>,
    headers: HeaderMap,
    pub body: Bytes,
}

impl<S: Sync> FromRequest<S> for Request {
    type Rejection = StatusCode;

    async fn from_request(request: axum::extract::Request, _: &S) -> Result<Self, StatusCode> {
        let (head, body) = request.into_parts();
        let Query(query) = Query::try_from_uri(&head.uri).map_err(|_| StatusCode::BAD_REQUEST)?;
        let body = axum::body::to_bytes(body, 16 << 20).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let scheme = if head.extensions.get::<OverTls>().is_some() { "https" } else { "http" };
        let host = head.headers.get("host").and_then(|host| host.to_str().ok()).ok_or(StatusCode::BAD_REQUEST)?;
        Ok(Self {
            method: head.method,
            origin: format!("{scheme}://{host}"),
            path: head.uri.path().into(),
            query,
            headers: head.headers,
            body,
        })
    }
}

/// Marks a request that came by the TLS port.
#[derive(Clone)]
pub struct OverTls;

impl Request {
    /// The path below the REST API's base, if it is for that API. github.com and GHE.com have a host for it.
    pub fn route(&self) -> Option<&str> {
        match crate::has_a_host_for_its_api(&self.origin) {
            true => self.origin.contains("://api.").then_some(&self.path),
            false => self.path.strip_prefix("/api/v3"),
        }
    }

    /// Where the web pages and the runner's services are.
    pub fn web(&self) -> String {
        self.origin.replacen("://api.", "://", 1)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The scheme of the Authorization header, in lower case, and its token.
    pub fn authorization(&self) -> Option<(String, &str)> {
        self.header("authorization")?.split_once(' ').map(|(scheme, token)| (scheme.to_lowercase(), token))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Reply> {
        let value: Value =
            serde_json::from_slice(&self.body).map_err(|_| Reply::error(400, "Problems parsing JSON"))?;
        serde_json::from_value(value).map_err(|error| Reply::error(422, &format!("Invalid request. {error}")))
    }
}

pub struct Reply {
    pub status: u16,
    headers: Vec<(&'static str, String)>,
    pub body: Option<Value>,
    byte_order_mark: bool,
}

/// Both sides are replies, so that a handler can end early with `?`.
pub type Handled = Result<Reply, Reply>;

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: Some(body), byte_order_mark: false }
    }

    pub fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: None, byte_order_mark: false }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(
            status,
            json!({"message": message, "documentation_url": "https://docs.github.com/rest", "status": status.to_string()}),
        )
    }

    pub fn not_found() -> Self {
        Self::error(404, "Not Found")
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn with_byte_order_mark(self) -> Self {
        Self { byte_order_mark: true, ..self }
    }

    pub fn send(self, now: DateTime<Utc>) -> Response {
        let Self { status, headers, body, byte_order_mark } =
            self.with("date", now.format("%a, %d %b %Y %H:%M:%S GMT"));
        let head = (StatusCode::from_u16(status).unwrap_or_default(), axum::response::AppendHeaders(headers));
        match body {
            Some(body) if byte_order_mark => (head.0, head.1, format!("\u{feff}{body}")).into_response(),
            Some(body) => (head.0, head.1, axum::Json(body)).into_response(),
            None => head.into_response(),
        }
    }
}

/// Text in the shape of a JWT. Runners look inside their tokens, but check no signature.
pub fn jwt_shaped(subject: &str) -> String {
    jwt_claiming(json!({"sub": subject}))
}

pub fn jwt_claiming(claims: Value) -> String {
    let parts = [json!({"typ": "JWT", "alg": "HS256"}), claims, json!(uuid::Uuid::new_v4())];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

/// A JWT's claims, unverified.
pub fn claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}
