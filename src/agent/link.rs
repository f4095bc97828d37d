//! The agent's side of the gateway protocol. A call is repeated until it is answered.

use std::{path::Path, time::Duration};

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use reqwest::StatusCode;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::watch, time::sleep};
use tracing::warn;

use super::layout;
use crate::{
    protocol::{self, Applicant, Architecture, Call, Caller, Hello, Registration, Report, Verdict, Welcome},
    text::{one_line, root_cause},
};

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
    NoIdentity(#[from] std::io::Error),
}

impl Link {
    pub fn with_new_secret() -> anyhow::Result<Self> {
        let mut secret = [0; 32];
        aws_lc_rs::rand::fill(&mut secret).context("no random bytes are to be had")?;
        Self::with_secret(hex::encode(secret))
    }

    pub fn with_secret(secret: String) -> anyhow::Result<Self> {
        let variable = |name| {
            std::env::var(name).with_context(|| format!("{name} is not set; the agent runs only in a pool's pod"))
        };
        let authority = reqwest::Certificate::from_pem(variable(layout::CA_VARIABLE)?.as_bytes())?;
        let http = reqwest::Client::builder()
            .tls_certs_only([authority])
            .no_proxy()
            .connect_timeout(Duration::from_secs(2))
            .timeout(Duration::from_secs(25))
            .build()?;
        let caller = Caller { pod_uid: variable(layout::POD_UID_VARIABLE)?, secret };
        Ok(Self { http, gateway: variable(layout::GATEWAY_VARIABLE)?, caller })
    }

    pub fn secret(&self) -> &str {
        &self.caller.secret
    }

    /// `None` means that an earlier agent in this pod has already said hello.
    pub async fn hello(&self) -> Option<Welcome> {
        persist("hello", || async {
            // Read each time, because the kubelet rotates it.
            let token = std::fs::read_to_string(Path::new(layout::IDENTITY_DIRECTORY).join(layout::IDENTITY_FILE))?;
            match self.call(protocol::HELLO, Hello { service_account_token: token }).await {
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
}

impl Reporter {
    pub fn start(link: Link) -> Self {
        let (latest, mut pending) = watch::channel(Report::default());
        let (mark_taken, taken) = watch::channel(Report::default());
        tokio::spawn(async move {
            while pending.changed().await.is_ok() {
                let deliver = || {
                    let (report, link) = (pending.borrow_and_update().clone(), &link);
                    async move { link.call::<()>(protocol::REPORT, &report).await.map(|()| report) }
                };
                mark_taken.send_replace(persist("report", deliver).await);
            }
        });
        Self { latest, taken }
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
        // An error means that the task above has ended, and it ends only with the process.
        let _ = self.taken.clone().wait_for(test).await;
    }
}
