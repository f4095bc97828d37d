//! Calls the store, with a grant that is renewed before it expires. Each error is a cause for the job's log.

use std::time::Duration;

use http::Method;
use paddock_protocol::{
    cache::Access,
    text::{one_line, root_cause},
};
use reqwest::{RequestBuilder, Response};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::Instant};

use crate::gateway::GatewayClient;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failure, calls fail at once for this long. A job waits for a store that hangs only now and then.
const PAUSE: Duration = Duration::from_secs(30);
/// A call must not arrive with a grant that has expired on the way.
const MARGIN: Duration = Duration::from_secs(15);

pub struct Store {
    gateway: GatewayClient,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The grant, and when it was asked for.
    grant: Option<(Access, Instant)>,
    /// Why the gateway has given no grant, and when.
    refusal: Option<(String, Instant)>,
    /// Why the store has not answered, and when.
    outage: Option<(String, Instant)>,
}

fn recent(failure: &Option<(String, Instant)>) -> Option<String> {
    failure.as_ref().filter(|(_, at)| at.elapsed() < PAUSE).map(|(why, _)| why.clone())
}

impl Store {
    pub fn new(gateway: GatewayClient) -> Self {
        Self { gateway, state: Mutex::default() }
    }

    /// The old grant serves while the gateway is away, so a controller's restart interrupts no save.
    async fn access(&self, job_token: &str) -> Result<Access, String> {
        let mut state = self.state.lock().await;
        let life = |access: &Access| Duration::from_secs(access.seconds.into());
        let is_due = state.grant.as_ref().is_none_or(|(access, at)| at.elapsed() > life(access) / 2);
        if is_due && recent(&state.refusal).is_none() {
            let asked_at = Instant::now();
            match self.gateway.cache_grant(job_token).await {
                Ok(access) => state.grant = Some((access, asked_at)),
                Err(why) => state.refusal = Some((why, Instant::now())),
            }
        }
        let valid = state.grant.as_ref().filter(|(access, at)| at.elapsed() + MARGIN < life(access));
        valid.map(|(access, _)| access.clone()).ok_or_else(|| recent(&state.refusal).unwrap_or_default())
    }

    pub async fn request(&self, job_token: &str, method: Method, path: &str) -> Result<RequestBuilder, String> {
        Ok(self.gateway.to_store(&self.access(job_token).await?, method, path))
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        job_token: &str,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, String> {
        if let Some(why) = recent(&self.state.lock().await.outage) {
            return Err(why);
        }
        let sent = self.request(job_token, Method::POST, route).await?.json(body).timeout(CALL_TIMEOUT).send().await;
        if let Err(error) = &sent {
            self.state.lock().await.outage = Some((no_answer(error), Instant::now()));
        }
        accepted(sent).await?.json().await.map_err(|error| no_answer(&error))
    }
}

pub async fn accepted(sent: reqwest::Result<Response>) -> Result<Response, String> {
    match sent.map_err(|error| no_answer(&error))? {
        response if response.status().is_success() => Ok(response),
        response => {
            let (status, text) = (response.status(), tokio::time::timeout(CALL_TIMEOUT, response.text()).await);
            Err(text
                .ok()
                .and_then(Result::ok)
                .map_or(format!("the store has answered {status}"), |it| one_line(&it, 300)))
        }
    }
}

pub fn no_answer(error: &reqwest::Error) -> String {
    format!("the store does not answer ({})", root_cause(error))
}
