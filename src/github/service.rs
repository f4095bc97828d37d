//! The Actions service, where scale sets live. It has an address and tokens of its own, which GitHub
//! gives in exchange for a registration token. No App's or person's credential goes there.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use http::{Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{
    Access,
    budget::{Bucket, Signs},
    error::Error,
    request::{Request, Response},
    transport::MAX_BODY,
};
use crate::{api::Time, text::root_cause};

pub const VERSION: &str = "6.0-preview";

#[derive(Clone, Deserialize)]
pub struct Tenant {
    url: Url,
    token: SecretString,
}

impl Tenant {
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.url.clone();
        url.set_path(&format!("{}/_apis/{path}", self.url.path().trim_end_matches('/')));
        url.query_pairs_mut().extend_pairs(query).append_pair("api-version", VERSION);
        url
    }

    /// By GitHub's clock.
    fn expires_at(&self) -> Option<Time> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.token.expose_secret().split('.').nth(1)?).ok()?;
        Time::from_timestamp(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?, 0)
    }
}

impl Access {
    pub(super) async fn tenant(&self) -> Result<Tenant, Error> {
        let (known, scope) = (self.client.memory.tenants.lock().await, self.scope.api_path());
        if let Some(tenant) = known.get(&scope) {
            return Ok(tenant);
        }
        let body = json!({"url": self.scope.web_url(&self.client.github), "runner_event": "register"});
        let request =
            Request { scheme: "RemoteAuth", ..Request::new(Method::POST, "/actions/runner-registration").with(body) };
        let token = self.mint().await?.value;
        // GitHub's own client expects a new registration token to be refused at first.
        let exchange = || self.client.transport.send(&request, Some(&token), &self.client.service_quota);
        let too_soon = |error: &Error| matches!(error, Error::Unauthorized(_) | Error::Forbidden(_));
        let tenant: Tenant =
            exchange.retry(ExponentialBuilder::new().with_max_times(2)).when(too_soon).await?.json()?;
        let life =
            tenant.expires_at().map_or(TimeDelta::minutes(5), |at| at - Utc::now() - self.client.transport.skew());
        known.keep(scope, tenant.clone(), Utc::now() + life.min(TimeDelta::hours(2)) / 10 * 9);
        Ok(tenant)
    }

    /// A call with the token that administers the scope.
    pub(super) async fn administer(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: Option<Value>,
    ) -> Result<Response, Error> {
        let attempt = || async {
            let tenant = self.tenant().await?;
            let call = self.service_call(method.clone(), tenant.url(path, query), body.as_ref());
            let outcome = self.serve(call, &tenant.token).await;
            if matches!(outcome, Err(Error::Unauthorized(_))) {
                self.forget(&tenant).await;
            }
            Ok::<_, Error>(outcome)
        };
        // The token can die before it says so. A 401 means that nothing was done, so even a POST is safe to send again.
        let outcome = match attempt().await? {
            Err(Error::Unauthorized(_)) => attempt().await?,
            outcome => outcome,
        };
        outcome.map(|(_, response)| response)
    }

    /// Leaves a newer one alone, so that calls which are refused together share one renewal.
    async fn forget(&self, refused: &Tenant) {
        let (known, scope) = (self.client.memory.tenants.lock().await, self.scope.api_path());
        if known.get(&scope).is_some_and(|tenant| tenant.token.expose_secret() == refused.token.expose_secret()) {
            known.forget(&scope);
        }
    }

    /// Like GitHub's own client, it names the type even with no body, and gives the length of an empty write.
    pub(super) fn service_call(&self, method: Method, url: Url, body: Option<&Value>) -> reqwest::RequestBuilder {
        let is_write = matches!(method, Method::POST | Method::PATCH | Method::PUT);
        let call = self.client.http.request(method, url).header(header::CONTENT_TYPE, "application/json");
        match body {
            Some(body) => call.body(body.to_string()),
            None if is_write => call.header(header::CONTENT_LENGTH, 0),
            None => call,
        }
    }

    pub(super) async fn serve(
        &self,
        call: reqwest::RequestBuilder,
        token: &SecretString,
    ) -> Result<(StatusCode, Response), Error> {
        let (quota, failed) = (&self.client.service_quota, |error: &(dyn std::error::Error + 'static)| {
            Error::Unavailable(root_cause(error))
        });
        quota.budget.lock().check(Bucket::Core, Utc::now())?;
        let call = call.bearer_auth(token.expose_secret()).header("user-agent", super::transport::USER_AGENT);
        let request = call.build().map_err(|error| failed(&error))?;
        if request.url().scheme() != "https" && self.client.github.to_string().starts_with("https") {
            return Err(Error::Unavailable("it points to an address with no TLS".into()));
        }
        let (head, body) =
            http::Response::from(self.client.http.execute(request).await.map_err(|error| failed(&error))?).into_parts();
        let mut body = Limited::new(body, MAX_BODY).collect().await.map_err(|error| failed(&*error))?.to_bytes();
        if body.starts_with("\u{feff}".as_bytes()) {
            body = body.slice(3..);
        }
        let response = Response { headers: head.headers, body, unchanged: false };
        quota.record(None, Signs::read(head.status, &response.headers, "", Utc::now()), Utc::now())?;
        if head.status.is_success() { Ok((head.status, response)) } else { Err(refusal(head.status, &response)) }
    }
}

/// The service's statuses are not documented, so the exception's name decides where there is one.
fn refusal(status: StatusCode, response: &Response) -> Error {
    let kind = response.json::<Value>().map(|body| body["typeName"].to_string()).unwrap_or_default();
    let activity = response.headers.get("activityid").and_then(|id| id.to_str().ok());
    let message = response.message() + &activity.map(|id| format!(" [activity {id:.40}]")).unwrap_or_default();
    match status {
        _ if kind.contains("JobStillRunningException") => Error::Unprocessable(message),
        _ if kind.contains("ExistsException") => Error::Conflict(message),
        _ if kind.contains("NotFoundException") => Error::NotFound,
        StatusCode::BAD_REQUEST => Error::Unprocessable(message),
        status => Error::of(status, message),
    }
}

/// The service answers after 50 to 90 s if it has nothing to say. GitHub's own client waits this long.
pub const LONG_POLL: Duration = Duration::from_mins(5);
