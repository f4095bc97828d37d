//! The calls of one stack, within Buildkite's rate limits.

use std::{collections::HashMap, sync::Arc, time::Duration};

use http::{Method, Response, StatusCode, header};
use hyper::body::Bytes;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use paddock_api::{BuildkiteUrl, Reason, policy::PolicyInForce};
use paddock_core::secret;
use paddock_protocol::text::{fingerprint, one_line};
use paddock_runtime::{Clock, Error, Http, Live, Retry};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use crate::credential::SecretRef;

/// The second key is the one that agent-stack-k8s uses.
const TOKEN_KEYS: [&str; 2] = ["buildkite-agent-token", "BUILDKITE_AGENT_TOKEN"];
const TIMEOUT: Duration = Duration::from_secs(10);
/// A call waits out a pause of up to this long, and otherwise fails with the time at which the pause ends.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// A pool that has not listed its jobs for this long no longer keeps the stack registered.
const IN_USE_FOR: Duration = Duration::from_mins(2);

/// Buildkite limits each of these for each stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Limit {
    Registration,
    List,
    Reserve,
    States,
    Job,
    Tokens,
    Finish,
    Notify,
}

impl Limit {
    /// The time between two calls, which keeps a fifth of the documented limit spare.
    fn interval(self) -> Duration {
        let calls_a_second = match self {
            Self::Registration | Self::List | Self::Reserve => 10,
            Self::States => 20,
            Self::Tokens | Self::Finish => 100,
            Self::Notify => 200,
            Self::Job => 1000,
        };
        Duration::from_millis(1250) / calls_a_second
    }
}

/// An endpoint, and a stack's key there.
type StackId = (BuildkiteUrl, String);

/// What all pools' stacks share.
pub struct Stacks {
    client: Client,
    http: Arc<dyn Http>,
    pub(super) policy: Live<PolicyInForce>,
    pub(super) clock: Clock,
    states: Mutex<HashMap<StackId, Arc<Mutex<State>>>>,
}

#[derive(Default)]
struct State {
    next_call: HashMap<Limit, Instant>,
    paused_until: HashMap<Limit, Instant>,
    /// When each pool, by its UID, last used the stack.
    pools: HashMap<String, Instant>,
    /// The pool that has reserved each job, and until when. Buildkite grants a stack the same reservation again.
    reservations: HashMap<String, (String, Instant)>,
    /// A pool must clean up even if its Secret, or its namespace, is deleted first.
    last_credential: Option<Credential>,
}

#[derive(Clone)]
struct Credential {
    token: SecretString,
    /// The Secret's UID. It outlasts a change of the token, and only those who can read the Secret know it.
    signing_key: String,
}

pub struct Stack {
    stacks: Arc<Stacks>,
    pub endpoint: BuildkiteUrl,
    pub key: String,
    secret: String,
    credential: Credential,
    state: Arc<Mutex<State>>,
}

impl Stacks {
    pub fn new(client: Client, http: Arc<dyn Http>, policy: Live<PolicyInForce>, clock: Clock) -> Self {
        Self { client, http, policy, clock, states: Mutex::default() }
    }

    pub(super) async fn open(
        self: &Arc<Self>,
        place: &SecretRef,
        endpoint: BuildkiteUrl,
        key: &str,
        is_cleaning_up: bool,
    ) -> Result<Stack, Error> {
        let secret = Api::<Secret>::namespaced(self.client.clone(), &place.namespace).get_opt(&place.name).await?;
        let id = (endpoint.clone(), key.to_owned());
        let remembered = || self.states.lock().get(&id)?.lock().last_credential.clone().filter(|_| is_cleaning_up);
        let credential = match secret {
            Some(secret) => Credential::of(secret, &place.shown)?,
            None => remembered().ok_or_else(|| place.not_found("--from-file=buildkite-agent-token=FILE"))?,
        };
        let state = self.states.lock().entry(id).or_default().clone();
        state.lock().last_credential = Some(credential.clone());
        Ok(Stack { stacks: self.clone(), endpoint, key: key.into(), secret: place.shown.clone(), credential, state })
    }
}

impl Credential {
    fn of(found: Secret, shown: &str) -> Result<Self, Error> {
        let missing = format!("Secret {shown} has no key {}; store a cluster's agent token under it", TOKEN_KEYS[0]);
        let token = found.data.as_ref().and_then(|data| secret::value(data, &TOKEN_KEYS));
        let token = token.ok_or_else(|| Error::new(Reason::SecretKeyMissing, missing))?;
        if !token.chars().all(|c| c.is_ascii_graphic()) {
            let message = format!("the token in Secret {shown} has spaces or other text in it; store the token alone");
            return Err(Error::new(Reason::CredentialMalformed, message));
        }
        Ok(Self { token: token.into(), signing_key: found.uid().unwrap_or_default() })
    }
}

/// A response that is not an error of the credential's or of Buildkite's own.
pub struct Answer(Response<Bytes>);

impl Answer {
    pub fn is_success(&self) -> bool {
        self.0.status().is_success()
    }

    pub fn refusal(&self) -> String {
        #[derive(Deserialize)]
        struct Body {
            message: String,
        }
        let message = serde_json::from_slice(self.0.body()).map(|body: Body| one_line(&body.message, 200));
        format!("Buildkite answered {}{}", self.0.status(), message.map(|it| format!(": {it}")).unwrap_or_default())
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let unreadable = |_| unavailable("Buildkite's answer cannot be read; check spec.buildkite.endpoint");
        if self.is_success() {
            serde_json::from_slice(self.0.body()).map_err(unreadable)
        } else {
            Err(unavailable(&self.refusal()))
        }
    }

    fn seconds(&self, header: &str) -> Option<u64> {
        self.0.headers().get(header)?.to_str().ok()?.parse().ok()
    }
}

impl Stack {
    /// Registering a stack again changes nothing, so this also tests the credential.
    pub async fn register(&self, queue: &str) -> Result<(), Error> {
        let metadata = json!({"operator": paddock_runtime::USER_AGENT});
        let body = json!({"key": self.key, "type": "custom", "queue_key": queue, "metadata": metadata});
        let answer = self.send(Limit::Registration, Method::POST, "stacks/register", Some(body)).await?;
        if answer.is_success() { Ok(()) } else { Err(no_such_queue(queue, &answer)) }
    }

    /// Deregisters the stack, unless a pool other than this one still uses it.
    pub async fn leave(&self, pool: &str) -> Result<(), Error> {
        let is_in_use = {
            let pools = &mut self.state.lock().pools;
            pools.retain(|other, at| other != pool && at.elapsed() < IN_USE_FOR);
            !pools.is_empty()
        };
        if !is_in_use {
            // Buildkite refuses only a stack that is not registered.
            self.call(Limit::Registration, Method::POST, "deregister", None).await?;
            self.stacks.states.lock().remove(&(self.endpoint.clone(), self.key.clone()));
        }
        Ok(())
    }

    pub fn note_use_by(&self, pool: &str) {
        self.state.lock().pools.insert(pool.into(), Instant::now());
    }

    /// Returns whether `pool` may reserve the job, which it may unless another pool of this stack has just done so.
    pub fn claim(&self, pool: &str, job: &str, length: Duration) -> bool {
        let (now, reservations) = (Instant::now(), &mut self.state.lock().reservations);
        reservations.retain(|_, (_, until)| now < *until);
        reservations.entry(job.into()).or_insert((pool.into(), now + length)).0 == pool
    }

    pub fn signature(&self, pool: &str, job: &str) -> String {
        fingerprint(&[pool, job, &self.credential.signing_key], 32)
    }

    /// `route` follows the stack's key in the address.
    pub async fn call(&self, limit: Limit, method: Method, route: &str, body: Option<Value>) -> Result<Answer, Error> {
        self.send(limit, method, &format!("stacks/{}/{route}", self.key), body).await
    }

    pub async fn send(&self, limit: Limit, method: Method, path: &str, body: Option<Value>) -> Result<Answer, Error> {
        self.await_turn(limit).await?;
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}/{path}", self.endpoint))
            .header(header::AUTHORIZATION, format!("Token {}", self.credential.token.expose_secret()))
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.map(|json| json.to_string()).unwrap_or_default().into())
            .map_err(|error| unavailable(&format!("a request to Buildkite cannot be made: {error}")))?;
        let sent = self.stacks.http.send(request, TIMEOUT).await;
        let answer =
            Answer(sent.map_err(|error| unavailable(&format!("{} does not answer ({error})", self.endpoint)))?);

        let status = answer.0.status();
        if status == StatusCode::TOO_MANY_REQUESTS || answer.seconds("ratelimit-remaining") == Some(0) {
            let seconds = answer.seconds("retry-after").or(answer.seconds("ratelimit-reset")).unwrap_or(1).max(1);
            let until = Instant::now() + Duration::from_secs(seconds).min(LONGEST_PAUSE);
            self.state.lock().paused_until.insert(limit, until);
            if status == StatusCode::TOO_MANY_REQUESTS {
                return Err(self.rate_limited(until));
            }
        }
        let (secret, refusal) = (&self.secret, answer.refusal());
        match status {
            StatusCode::UNAUTHORIZED => Err(Error::new(
                Reason::CredentialRejected,
                format!(
                    "the token in Secret {secret} is refused; store a current agent token of the queue's cluster. {refusal}"
                ),
            )),
            StatusCode::FORBIDDEN => Err(Error::new(
                Reason::PermissionDenied,
                format!(
                    "the token in Secret {secret} may not run this stack; check its permissions and allowed addresses, or share a credential if the organization has too many stacks. {refusal}"
                ),
            )),
            _ if status.is_server_error() || status.is_redirection() => Err(unavailable(&refusal)),
            _ => Ok(answer),
        }
    }

    async fn await_turn(&self, limit: Limit) -> Result<(), Error> {
        let turn = {
            let (now, mut state) = (Instant::now(), self.state.lock());
            let resumes_at = state.paused_until.get(&limit).map_or(now, |until| now.max(*until));
            if resumes_at > now + LONGEST_WAIT {
                return Err(self.rate_limited(resumes_at));
            }
            let turn = state.next_call.get(&limit).map_or(resumes_at, |next| resumes_at.max(*next));
            state.next_call.insert(limit, turn + limit.interval());
            turn
        };
        sleep_until(turn).await;
        Ok(())
    }

    fn rate_limited(&self, until: Instant) -> Error {
        let at = self.stacks.clock.now() + until.saturating_duration_since(Instant::now());
        Error::new(Reason::RateLimited, "Buildkite is limiting the stack's calls; Paddock waits")
            .with_retry(Retry::At(at))
    }
}

pub fn no_such_queue(queue: &str, answer: &Answer) -> Error {
    let cure = "create it, or store a token of the cluster that has it";
    Error::new(Reason::QueueNotFound, format!("the token's cluster has no queue {queue}; {cure}. {}", answer.refusal()))
}

fn unavailable(message: &str) -> Error {
    Error::new(Reason::ServiceUnavailable, message)
}
