//! The agent's side of the gateway protocol. A call is repeated until it is answered.

use std::{io, sync::Arc, time::Duration};

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use paddock_protocol::{
    Architecture, Assignment, Call, Caller, ContainerAnswer, ContainerCall, Grace, Hello, HelloResponse,
    RegisterRequest, Registration, Report, RetireAnswer,
    cache::{self, Access, Action, Archive, GrantRequest, Granted},
    layout,
    text::{one_line, root_cause},
};
use reqwest::{ClientBuilder, Method, RequestBuilder, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

const CALL_TIMEOUT: Duration = Duration::from_secs(25);
/// A step waits this long for the cache. A replica may not have heard of the job yet, so the call is repeated meanwhile.
const TIME_FOR_A_GRANT: Duration = Duration::from_secs(5);
const BIND_AFTER: Duration = Duration::from_secs(5);
const QUICK_RETRY: Duration = Duration::from_millis(500);
const SLOWEST_RETRY: Duration = Duration::from_secs(4);

/// The settings that the agent reads from its container's environment.
#[derive(Serialize, Deserialize)]
pub struct GatewayConfig {
    gateway: String,
    authority: String,
    pod_uid: String,
}

impl GatewayConfig {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        let required =
            |name| variable(name).with_context(|| format!("{name} is not set; the agent runs only in a pool's pod"));
        Ok(Self {
            gateway: required(layout::GATEWAY_VARIABLE)?,
            authority: required(layout::CA_VARIABLE)?,
            pod_uid: required(layout::POD_UID_VARIABLE)?,
        })
    }

    pub fn of_this_pod() -> anyhow::Result<Self> {
        Self::read(|name| std::env::var(name).ok())
    }
}

#[derive(Clone)]
pub struct GatewayClient {
    http: reqwest::Client,
    address: String,
    caller: Caller,
    binding: Option<Arc<AbortOnDropHandle<()>>>,
}

#[derive(Debug, thiserror::Error)]
enum Unanswered {
    #[error("the gateway cannot be reached: {}", root_cause(.0))]
    Unreachable(#[from] reqwest::Error),
    #[error("the gateway answered {0}: {1}")]
    Refused(StatusCode, String),
    #[error("the pod's service account token cannot be read: {0}")]
    NoIdentity(#[from] io::Error),
}

pub fn new_secret() -> anyhow::Result<String> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).context("no random bytes are to be had")?;
    Ok(hex::encode(secret))
}

impl GatewayClient {
    pub fn with_new_secret(config: GatewayConfig, http: ClientBuilder) -> anyhow::Result<Self> {
        Self::with_secret(new_secret()?, config, http)
    }

    pub fn with_secret(secret: String, config: GatewayConfig, http: ClientBuilder) -> anyhow::Result<Self> {
        let http = http
            .tls_certs_only([reqwest::Certificate::from_pem(config.authority.as_bytes())?])
            .no_proxy()
            .connect_timeout(Duration::from_secs(2))
            .build()?;
        Ok(Self { http, address: config.gateway, caller: Caller { pod_uid: config.pod_uid, secret }, binding: None })
    }

    pub fn secret(&self) -> &str {
        &self.caller.secret
    }

    /// `None` means that an earlier agent in this pod has already said hello.
    ///
    /// With `binds_later`, a pod that registers soon is bound by the same write. Any other is bound after a few seconds,
    /// which tells the controller that its agent is running.
    pub async fn hello(
        &mut self,
        binds_later: bool,
        token: impl Fn() -> io::Result<String> + Send + Sync + 'static,
    ) -> Option<HelloResponse> {
        let mut answer = self.say_hello(binds_later, &token).await?;
        if let Some(secret) = answer.secret.take() {
            self.caller.secret = secret;
            let gateway = self.clone();
            self.binding = Some(Arc::new(AbortOnDropHandle::new(tokio::spawn(async move {
                sleep(BIND_AFTER).await;
                gateway.say_hello(false, &token).await;
            }))));
        }
        Some(answer)
    }

    async fn say_hello(&self, binds_later: bool, token: &impl Fn() -> io::Result<String>) -> Option<HelloResponse> {
        retry_for_ever("hello", || async {
            // The token is read on each attempt, because the kubelet rotates it.
            match self.call(paddock_protocol::HELLO, Hello { service_account_token: token()?, binds_later }).await {
                Err(Unanswered::Refused(StatusCode::CONFLICT, _)) => Ok(None),
                other => other.map(Some),
            }
        })
        .await
    }

    /// Spares the gateway the second hello. A pod that has got its registration is bound.
    pub fn note_registered(&self) {
        self.binding.iter().for_each(|binding| binding.abort());
    }

    /// With `may_give_up`, this returns `None` once the gateway says that the pod may not register.
    pub async fn register(&self, may_give_up: bool) -> Option<Registration> {
        let architecture = Architecture::named(std::env::consts::ARCH);
        retry_for_ever("registration", || async {
            match self.call(paddock_protocol::REGISTER, RegisterRequest { architecture }).await {
                Err(Unanswered::Refused(StatusCode::FORBIDDEN, _)) if may_give_up => Ok(None),
                other => other.map(Some),
            }
        })
        .await
    }

    pub async fn assignment(&self) -> Assignment {
        retry_for_ever("assignment", || self.call(paddock_protocol::ASSIGNMENT, ())).await
    }

    pub async fn grace(&self) -> Grace {
        retry_for_ever("grace period", || self.call(paddock_protocol::GRACE, ())).await
    }

    pub async fn containers(&self, call: &ContainerCall) -> ContainerAnswer {
        retry_for_ever("container", || self.call(paddock_protocol::CONTAINERS, call)).await
    }

    /// Makes a single attempt, because the caller has its own rules for retrying.
    pub async fn retire(&self) -> Option<RetireAnswer> {
        self.call(paddock_protocol::RETIRE, ()).await.inspect_err(|error| warn!("retirement: {error}")).ok()
    }

    /// The error says why the job cannot use the store.
    pub async fn cache_grant(&self, job_token: &str) -> Granted<Access> {
        let (request, mut why) =
            (GrantRequest { job_token: job_token.into() }, "the gateway does not answer".to_owned());
        let ask = async {
            loop {
                match self.call(cache::GRANT, &request).await {
                    Ok(answer) => return answer,
                    Err(error) => why = error.to_string(),
                }
                sleep(QUICK_RETRY).await;
            }
        };
        timeout(TIME_FOR_A_GRANT, ask).await.unwrap_or(Err(why))
    }

    pub async fn action_archive(&self, action: &Action) -> Granted<Archive> {
        retry_for_ever("action", || self.call(cache::ACTION, action)).await
    }

    /// Begins a request to the store, whose certificate has the same CA. The caller limits its time.
    pub fn to_store(&self, access: &Access, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", access.origin)).bearer_auth(&access.grant)
    }

    async fn call<R: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<R, Unanswered> {
        let call = Call { caller: self.caller.clone(), body };
        let response =
            self.http.post(format!("{}{route}", self.address)).json(&call).timeout(CALL_TIMEOUT).send().await?;
        match response.status() {
            StatusCode::OK => Ok(response.json().await?),
            status => Err(Unanswered::Refused(status, one_line(&response.text().await?, 300))),
        }
    }
}

/// Repeats `attempt` until it works, and logs each new cause of failure once.
async fn retry_for_ever<T, F: Future<Output = Result<T, Unanswered>>>(what: &str, mut attempt: impl FnMut() -> F) -> T {
    // The pause stays short for the few seconds that a failover takes. In a longer outage it grows,
    // so that the agents do not all call at once when the controller comes back.
    let pauses = |first, longest| ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).with_jitter();
    let quick = pauses(Duration::from_millis(20), QUICK_RETRY).with_max_times(20).build();
    let mut delays = quick.chain(pauses(QUICK_RETRY, SLOWEST_RETRY).without_max_times().build());
    let mut logged = String::new();
    loop {
        match attempt().await {
            Ok(answer) => return answer,
            Err(error) if error.to_string() == logged => {}
            Err(error) => {
                logged = error.to_string();
                warn!("{what}: {logged}; trying again");
            }
        }
        sleep(delays.next().unwrap_or(SLOWEST_RETRY)).await;
    }
}

/// Delivers the latest report in the background, so that nothing waits for a controller.
#[derive(Clone)]
pub struct Reporter {
    latest: watch::Sender<Report>,
    taken: watch::Receiver<Report>,
    _sender: Arc<AbortOnDropHandle<()>>,
}

impl Reporter {
    pub fn start(gateway: GatewayClient) -> Self {
        let (latest, mut pending) = watch::channel(Report::default());
        let (mark_taken, taken) = watch::channel(Report::default());
        let sender = tokio::spawn(async move {
            while pending.changed().await.is_ok() {
                let deliver = || {
                    let (report, gateway) = (pending.borrow_and_update().clone(), &gateway);
                    async move { gateway.call::<()>(paddock_protocol::REPORT, &report).await.map(|()| report) }
                };
                mark_taken.send_replace(retry_for_ever("report", deliver).await);
            }
        });
        Self { latest, taken, _sender: Arc::new(AbortOnDropHandle::new(sender)) }
    }

    /// Queues `report` if it supersedes the latest one.
    pub fn send(&self, report: Report) {
        self.latest.send_if_modified(|latest| {
            let news = report.supersedes(latest);
            if news {
                *latest = report.bounded();
            }
            news
        });
    }

    /// Waits until the latest report passes `test`, whether or not the gateway has it.
    pub async fn queued(&self, test: impl FnMut(&Report) -> bool) {
        // An error would mean that the sender is gone, but `self` holds it.
        let _ = self.latest.subscribe().wait_for(test).await;
    }

    /// Waits until the gateway has accepted a report that passes `test`.
    pub async fn taken(&self, test: impl FnMut(&Report) -> bool) {
        // An error would mean that the sending task has ended, but `self` keeps that task running.
        let _ = self.taken.clone().wait_for(test).await;
    }
}
