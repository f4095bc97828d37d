//! A client for the Actions service, which manages scale sets. It has its own address and tokens, which GitHub
//! gives in exchange for a registration token. The pool's own credential is never sent to it.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::TimeDelta;
use http::{Method, StatusCode, header};
use hyper::body::Bytes;
use paddock_api::Time;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use crate::{
    access::Access,
    auth::ServiceAuth,
    error::ApiError,
    limits::{Bucket, RateLimitHeaders},
    request::{Request, Response, error_message, parse},
    transport::TIMEOUT,
};

pub const SETS: &str = "runtime/runnerscalesets";
pub const AGENTS: &str = "distributedtask/pools/0/agents";
pub const VERSION: &str = "6.0-preview";

impl ServiceAuth {
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/_apis/{path}", self.url.path().trim_end_matches('/')));
        url.query_pairs_mut().extend_pairs(query).append_pair("api-version", VERSION);
        url
    }

    /// Returns the token's expiry, by GitHub's clock.
    fn expires_at(&self) -> Option<Time> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.token.expose_secret().split('.').nth(1)?).ok()?;
        Time::from_timestamp(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?, 0)
    }
}

impl Access {
    pub(crate) async fn service_auth(&self) -> Result<ServiceAuth, ApiError> {
        let exchange = async {
            let body = json!({"url": self.scope.web_url(&self.client.github), "runner_event": "register"});
            let request = Request::new(Method::POST, "/actions/runner-registration");
            let request = Request { scheme: "RemoteAuth", json: body.to_string().into(), ..request };
            let token = self.mint().await?.value;
            // A new registration token can be refused at first, so this retries, as GitHub's own client does.
            let send = || self.client.transport.send(&request, Some(&token), &self.client.service_quota);
            let too_soon = |error: &ApiError| matches!(error, ApiError::Unauthorized(_) | ApiError::Forbidden(_));
            let auth: ServiceAuth =
                parse(&send.retry(ExponentialBuilder::new().with_max_times(2)).when(too_soon).await?)?;
            let now = self.client.now();
            let life = auth.expires_at().map_or(TimeDelta::minutes(5), |at| at - now - self.client.transport.skew());
            Ok((auth, now + life.min(TimeDelta::hours(2)) / 10 * 9))
        };
        self.client.service_auths.get_or_fetch(&self.scope.api_path(), exchange).await
    }

    /// Calls the Actions service with the scope's admin token.
    pub(crate) async fn admin_call(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Response, ApiError> {
        let attempt = || async {
            let auth = self.service_auth().await?;
            let call = service_call(method.clone(), auth.url(path, query), body.as_ref())?;
            let outcome = self.serve(call, &auth.token, TIMEOUT).await;
            // A newer token is left alone, so that calls which are refused together share one renewal.
            self.client.service_auths.remove_if(&self.scope.api_path(), |cached| {
                matches!(outcome, Err(ApiError::Unauthorized(_)))
                    && cached.token.expose_secret() == auth.token.expose_secret()
            });
            Ok::<_, ApiError>(outcome)
        };
        // The token can be refused before it expires. A 401 means that nothing was done, so even a POST can be resent.
        match attempt().await? {
            Err(ApiError::Unauthorized(_)) => attempt().await?,
            outcome => outcome,
        }
    }

    pub(crate) async fn serve(
        &self,
        mut request: http::Request<Bytes>,
        token: &SecretString,
        timeout: Duration,
    ) -> Result<Response, ApiError> {
        let quota = &self.client.service_quota;
        quota.limits.lock().check(Bucket::Core, self.client.now())?;
        if request.uri().scheme_str() != Some("https") && self.client.github.to_string().starts_with("https") {
            return Err(ApiError::Unavailable("it points to an address with no TLS".into()));
        }
        let bearer = format!("Bearer {}", token.expose_secret()).try_into().map_err(|_| ApiError::unreadable())?;
        request.headers_mut().insert(header::AUTHORIZATION, bearer);
        let response = self.client.transport.http.send(request, timeout).await?;
        let now = self.client.now();
        quota.record(None, RateLimitHeaders::read(response.status(), response.headers(), "", now), now)?;
        if response.status().is_success() { Ok(response) } else { Err(refusal(&response)) }
    }
}

/// Builds a request as GitHub's own client does: always with a Content-Type, and with a Content-Length on writes.
pub fn service_call(method: Method, url: Url, body: Option<&Value>) -> http::Result<http::Request<Bytes>> {
    let body = body.map(Value::to_string).unwrap_or_default();
    let mut call = http::Request::builder().uri(url.as_str()).header(header::CONTENT_TYPE, "application/json");
    if matches!(method, Method::POST | Method::PATCH | Method::PUT) {
        call = call.header(header::CONTENT_LENGTH, body.len());
    }
    call.method(method).body(body.into())
}

/// The service's statuses are not documented, so the exception's name decides where there is one.
fn refusal(response: &Response) -> ApiError {
    let kind = parse::<Value>(response).map(|body| body["typeName"].to_string()).unwrap_or_default();
    let activity = response.headers().get("activityid").and_then(|id| id.to_str().ok());
    let message = error_message(response) + &activity.map(|id| format!(" [activity {id:.40}]")).unwrap_or_default();
    match response.status() {
        _ if kind.contains("JobStillRunningException") => ApiError::Unprocessable(message),
        _ if kind.contains("ExistsException") => ApiError::Conflict(message),
        _ if kind.contains("NotFoundException") => ApiError::NotFound,
        StatusCode::BAD_REQUEST => ApiError::Unprocessable(message),
        status => ApiError::of(status, message),
    }
}

/// The service ends a poll with no message after 50 to 90 s. This timeout is that of GitHub's own client.
pub const LONG_POLL: Duration = Duration::from_mins(5);
