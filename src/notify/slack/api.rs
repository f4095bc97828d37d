//! Slack's Web API. It reports most failures as `ok: false` in a 200, and limits each method by itself.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::{StatusCode, header::RETRY_AFTER};
use http_body_util::{BodyExt, Limited};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use url::Url;

use crate::{
    api::names::system::SLACK_SECRET,
    notify::patience::Failure,
    secret,
    text::{one_line, root_cause},
};

const MAX_BODY: usize = 1 << 20;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

pub struct Tokens {
    bot: SecretString,
    /// For Socket Mode, and so for the buttons.
    pub(super) app: Option<SecretString>,
    pub(super) channel: Option<String>,
}

impl Tokens {
    /// Each key may also have meows' name for it.
    pub fn read(secret: &Secret) -> Option<Self> {
        let value = |names: [&str; 2]| secret::value(secret.data.as_ref()?, &names);
        Some(Self {
            bot: value(["bot-token", "SLACK_BOT_TOKEN"])?.into(),
            app: value(["app-token", "SLACK_APP_TOKEN"]).map(Into::into),
            channel: value(["channel", "SLACK_CHANNEL"]),
        })
    }
}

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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "an administrator must create Secret {SLACK_SECRET}, with the key bot-token, in the controller's namespace"
    )]
    NoToken,
    #[error("Slack is not answering properly ({0})")]
    Unavailable(String),
    #[error("Slack has rate limited the app")]
    RateLimited,
    #[error("Slack answers {0}")]
    Refused(String),
}

impl Error {
    pub fn explain(self) -> Failure {
        self.explain_for("")
    }

    pub fn explain_for(self, channel: &str) -> Failure {
        let Self::Refused(code) = &self else {
            return if matches!(self, Self::RateLimited) {
                Failure::NotYet
            } else {
                Failure::Passing(self.to_string())
            };
        };
        match code.as_str() {
            "ratelimited" | "rate_limited" => Failure::NotYet,
            "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" | "team_added_to_org" => {
                Failure::Passing(self.to_string())
            }
            "invalid_auth"
            | "not_authed"
            | "token_revoked"
            | "token_expired"
            | "account_inactive"
            | "missing_scope"
            | "not_allowed_token_type" => Failure::Passing(format!(
                "{self}; an administrator must store a bot token with the scope chat:write in Secret {SLACK_SECRET}"
            )),
            "channel_not_found" | "not_in_channel" | "is_archived" => {
                Failure::Final(format!("{self} for {channel}; check the name, and invite the app to the channel"))
            }
            _ => Failure::Final(self.to_string()),
        }
    }
}

pub struct Client {
    pub(in crate::notify) http: Mutex<reqwest::Client>,
    base: String,
    pub(super) tokens: watch::Sender<Option<Arc<Tokens>>>,
    pauses: Mutex<HashMap<Method, Instant>>,
}

impl Client {
    pub fn new(base: &Url, http: reqwest::Client) -> Self {
        let base = base.as_str().trim_end_matches('/').to_owned();
        Self { http: Mutex::new(http), base, tokens: watch::Sender::new(None), pauses: Mutex::default() }
    }

    pub fn set_tokens(&self, tokens: Option<Tokens>) {
        self.tokens.send_replace(tokens.map(Arc::new));
    }

    pub(super) fn tokens(&self) -> Result<Arc<Tokens>, Error> {
        self.tokens.borrow().clone().ok_or(Error::NoToken)
    }

    /// First waits out any pause that Slack has asked for.
    pub(super) async fn call<T: DeserializeOwned>(&self, method: Method, body: &Value) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Verdict {
            ok: bool,
            #[serde(default)]
            error: String,
        }
        while let Some(until) = self.paused_until(method) {
            sleep_until(until).await;
        }
        let tokens = self.tokens()?;
        let token =
            if method == Method::OpenConnection { tokens.app.as_ref().ok_or(Error::NoToken)? } else { &tokens.bot };
        let request =
            self.http.lock().post(format!("{}/{}", self.base, method.name())).bearer_auth(token.expose_secret());
        let request =
            request.header(http::header::CONTENT_TYPE, "application/json; charset=utf-8").body(body.to_string());
        let answer = request.send().await.map_err(|error| Error::Unavailable(root_cause(&error)))?;
        if answer.status() == StatusCode::TOO_MANY_REQUESTS {
            let seconds = answer.headers().get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.trim().parse().ok());
            self.pauses
                .lock()
                .insert(method, Instant::now() + Duration::from_secs(seconds.unwrap_or(30)).min(LONGEST_PAUSE));
            return Err(Error::RateLimited);
        }
        let status = answer.status();
        let json = Limited::new(reqwest::Body::from(answer), MAX_BODY).collect().await;
        let json = json.map_err(|error| Error::Unavailable(root_cause(&*error)))?.to_bytes();
        let nonsense = |_| Error::Unavailable(format!("{status}, and not the JSON of its API"));
        match serde_json::from_slice(&json).map_err(nonsense)? {
            Verdict { ok: true, .. } => serde_json::from_slice(&json).map_err(nonsense),
            _ if status.is_server_error() => Err(Error::Unavailable(status.to_string())),
            Verdict { error, .. } => Err(Error::Refused(one_line(&error, 80))),
        }
    }

    fn paused_until(&self, method: Method) -> Option<Instant> {
        self.pauses.lock().get(&method).copied().filter(|until| *until > Instant::now())
    }
}
