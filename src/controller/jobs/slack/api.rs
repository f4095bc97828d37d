//! A client for Slack's Web API, which reports most failures as `ok: false` in a 200, and rate limits each method.

use std::{collections::HashMap, fmt, hash::Hash, sync::Arc, time::Duration};

use http::{StatusCode, header::RETRY_AFTER};
use hyper::body::Bytes;
use paddock_api::{Reason, names::system::SLACK_SECRET};
use paddock_protocol::text::one_line;
use paddock_runtime::{Error, Http, Live, Retry};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::state::SlackTokens;

const TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    PostMessage,
    PostEphemeral,
    Update,
    OpenConnection,
}

impl Method {
    fn name(self) -> &'static str {
        match self {
            Self::PostMessage => "chat.postMessage",
            Self::PostEphemeral => "chat.postEphemeral",
            Self::Update => "chat.update",
            Self::OpenConnection => "apps.connections.open",
        }
    }
}

pub struct SlackClient {
    http: Arc<dyn Http>,
    base: String,
    tokens: Live<Option<SlackTokens>>,
    pauses: Mutex<HashMap<Method, Instant>>,
}

impl SlackClient {
    pub fn new(base: &Url, http: Arc<dyn Http>, tokens: Live<Option<SlackTokens>>) -> Arc<Self> {
        Arc::new(Self { http, base: base.as_str().trim_end_matches('/').into(), tokens, pauses: Mutex::default() })
    }

    pub(super) fn with_tokens<T>(&self, read: impl FnOnce(&SlackTokens) -> Option<T>) -> Result<T, Error> {
        Option::as_ref(&self.tokens.load()).and_then(read).ok_or_else(|| {
            failed(format!("an administrator must create Secret {SLACK_SECRET}, with the key bot-token, in the controller's namespace"))
        })
    }

    /// Calls `method`, after waiting out any `Retry-After` that Slack has given for it.
    pub(super) async fn call<T: DeserializeOwned>(&self, method: Method, body: &Value) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Answer {
            ok: bool,
            #[serde(default)]
            error: String,
        }
        while let Some(until) = self.paused_until(method) {
            sleep_until(until).await;
        }
        let token = self
            .with_tokens(|it| if method == Method::OpenConnection { it.app.clone() } else { Some(it.bot.clone()) })?;
        let request = http::Request::post(format!("{}/{}", self.base, method.name()))
            .header(http::header::AUTHORIZATION, format!("Bearer {}", token.expose_secret()))
            .header(http::header::CONTENT_TYPE, "application/json; charset=utf-8")
            .body(Bytes::from(body.to_string()));
        let answer = self.http.send(request.map_err(unavailable)?, TIMEOUT).await.map_err(unavailable)?;
        let status = answer.status();
        if status == StatusCode::TOO_MANY_REQUESTS {
            let seconds = answer.headers().get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.trim().parse().ok());
            let pause = Duration::from_secs(seconds.unwrap_or(30)).min(LONGEST_PAUSE);
            self.pauses.lock().insert(method, Instant::now() + pause);
            return Err(Error::not_ready("Slack has rate limited the app"));
        }
        let unreadable = |_| unavailable(format!("{status}, and not the JSON of its API"));
        match serde_json::from_slice(answer.body()).map_err(unreadable)? {
            Answer { ok: true, .. } => serde_json::from_slice(answer.body()).map_err(unreadable),
            _ if status.is_server_error() => Err(unavailable(status)),
            Answer { error, .. } => {
                Err(refused(&one_line(&error, 80), method, body["channel"].as_str().unwrap_or_default()))
            }
        }
    }

    fn paused_until(&self, method: Method) -> Option<Instant> {
        self.pauses.lock().get(&method).copied().filter(|until| *until > Instant::now())
    }
}

fn failed(message: String) -> Error {
    Error::new(Reason::NotificationFailed, message)
}

fn unavailable(cause: impl fmt::Display) -> Error {
    failed(format!("Slack is not answering properly ({cause})"))
}

fn refused(code: &str, method: Method, channel: &str) -> Error {
    let token = if method == Method::OpenConnection { "an app token" } else { "a bot token with the scope chat:write" };
    let (cure, retry) = match code {
        "ratelimited" | "rate_limited" => (String::new(), Retry::NotReady),
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" | "team_added_to_org" => {
            (String::new(), Retry::Backoff)
        }
        "invalid_auth"
        | "not_authed"
        | "token_revoked"
        | "token_expired"
        | "account_inactive"
        | "missing_scope"
        | "not_allowed_token_type" => {
            (format!("; an administrator must store {token} in Secret {SLACK_SECRET}"), Retry::Backoff)
        }
        "channel_not_found" | "not_in_channel" | "is_archived" => {
            (format!(" for {channel}; check the name, and invite the app to the channel"), Retry::Never)
        }
        _ => (String::new(), Retry::Never),
    };
    failed(format!("Slack answers {code}{cure}")).with_retry(retry)
}
