//! The agent's side of the gateway protocol. A call is repeated until it is answered.

use std::{io, sync::Arc, time::Duration};

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::{ClientBuilder, StatusCode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::layout;
use crate::{
    protocol::{self, Applicant, Architecture, Call, Caller, Hello, Registration, Report, Verdict, Welcome},
    text::{one_line, root_cause},
};

/// What a pod's spec tells its agent.
#[derive(Serialize, Deserialize)]
pub struct Whereabouts {
    gateway: String,
    authority: String,
    pod_uid: String,
}

impl Whereabouts {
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
pub struct Link {
    http: reqwest::Client,
    gateway: String,
    caller: Caller,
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

impl Link {
    pub fn with_new_secret(here: Whereabouts, http: ClientBuilder) -> anyhow::Result<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).context("no random bytes are to be had")?;
        Self::with_secret(hex::encode(secret), here, http)
    }

    pub fn with_secret(secret: String, here: Whereabouts, http: ClientBuilder) -> anyhow::Result<Self> {
        let http = http
            .tls_certs_only([reqwest::Certificate::from_pem(here.authority.as_bytes())?])
            .no_proxy()
            .connect_timeout(Duration::from_secs(2))
            .timeout(Duration::from_secs(25))
            .build()?;
        Ok(Self { http, gateway: here.gateway, caller: Caller { pod_uid: here.pod_uid, secret } })
    }

    pub fn secret(&self) -> &str {
        &self.caller.secret
    }

    /// `None` means that an earlier agent in this pod has already said hello.
    pub async fn hello(&self, token: impl Fn() -> io::Result<String>) -> Option<Welcome> {
        persist("hello", || async {
            // Read each time, because the kubelet rotates it.
            match self.call(protocol::HELLO, Hello { service_account_token: token()? }).await {
                Err(Unanswered::Refused(StatusCode::CONFLICT, _)) => Ok(None),
                other => other.map(Some),
            }
        })
        .await
    }

    pub async fn register(&self) -> Registration {
        let architecture = Architecture::named(std::env::consts::ARCH);
        persist("registration", || self.call(protocol::REGISTER, Applicant { architecture })).await
    }

    /// Asks once, since the caller has its own rules for asking again.
    pub async fn retire(&self) -> Option<Verdict> {
        self.call(protocol::RETIRE, ()).await.inspect_err(|error| warn!("retirement: {error}")).ok()
    }

    async fn call<R: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<R, Unanswered> {
        let call = Call { caller: self.caller.clone(), body };
        let response = self.http.post(format!("{}{route}", self.gateway)).json(&call).send().await?;
        match response.status() {
            StatusCode::OK => Ok(response.json().await?),
            status => Err(Unanswered::Refused(status, one_line(&response.text().await?, 300))),
        }
    }
}

/// Repeats `attempt` until it works, and logs each new cause of failure once.
async fn persist<T, F: Future<Output = Result<T, Unanswered>>>(what: &str, mut attempt: impl FnMut() -> F) -> T {
    const LONGEST: Duration = Duration::from_millis(500);
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(20)).with_max_delay(LONGEST);
    let mut delays = backoff.with_jitter().without_max_times().build();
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
        sleep(delays.next().unwrap_or(LONGEST)).await;
    }
}

/// Delivers the latest report in the background, so that nothing waits for a controller.
#[derive(Clone)]
pub struct Reporter {
    latest: watch::Sender<Report>,
    taken: watch::Receiver<Report>,
    _courier: Arc<AbortOnDropHandle<()>>,
}

impl Reporter {
    pub fn start(link: Link) -> Self {
        let (latest, mut pending) = watch::channel(Report::default());
        let (mark_taken, taken) = watch::channel(Report::default());
        let courier = tokio::spawn(async move {
            while pending.changed().await.is_ok() {
                let deliver = || {
                    let (report, link) = (pending.borrow_and_update().clone(), &link);
                    async move { link.call::<()>(protocol::REPORT, &report).await.map(|()| report) }
                };
                mark_taken.send_replace(persist("report", deliver).await);
            }
        });
        Self { latest, taken, _courier: Arc::new(AbortOnDropHandle::new(courier)) }
    }

    /// Queues `report` if it is news.
    pub fn send(&self, report: Report) {
        self.latest.send_if_modified(|latest| {
            let news = report.supersedes(latest);
            if news {
                *latest = report.bounded();
            }
            news
        });
    }

    /// Waits until the gateway has taken a report that passes `test`.
    pub async fn taken(&self, test: impl FnMut(&Report) -> bool) {
        // An error means that the courier has ended, and it outlives us.
        let _ = self.taken.clone().wait_for(test).await;
    }
}
