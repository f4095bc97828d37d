//! A registered runner's dealings with GitHub: its session with the broker, and its job.

use chrono::{DateTime, Utc};
use http::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Identity, JobResult,
    service::{Service, text},
    switch_is_on, version,
};
use crate::{github::jwt_shaped, rsa_parameters::RsaParameters, workflow::Workflow};

pub struct Session {
    service: Service,
    broker: String,
    id: String,
}

pub enum Heard {
    Job(Offer),
    Cancellation,
    Stop(Stop),
}

pub struct Offer {
    pub id: String,
    run_service: String,
}

pub enum Stop {
    Signalled(u8),
    Deleted,
    TooOld(String),
}

impl Stop {
    /// The listener's exit code, and what it says on standard error.
    pub fn last_words(&self) -> (u8, String) {
        match self {
            Self::Signalled(code) => (*code, String::new()),
            Self::Deleted => (0, "The runner no longer exists on the server. Cleaning up local configuration.".into()),
            Self::TooOld(message) => {
                let code = if switch_is_on("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE") { 7 } else { 1 };
                (code, format!("An error occurred: {message}"))
            }
        }
    }
}

impl Session {
    /// The inner error is an exit code, and what to say.
    pub async fn open(service: &Service, identity: &Identity) -> anyhow::Result<Result<Self, (u8, String)>> {
        if !identity.key.as_ref().is_some_and(RsaParameters::is_well_formed) {
            return Ok(Err((2, "An error occurred: The specified RSA parameters are not valid.".into())));
        }
        let (oauth, broker) = (&identity.credentials.data, identity.settings.server_url_v2.clone());
        let form = format!("grant_type=client_credentials&client_assertion={}", jwt_shaped(&oauth.client_id));
        let token = service.post(&oauth.authorization_url, &form.into()).await?;
        let service = service.authorized("Bearer", &text(&token.body["access_token"]));
        let session = service.post(&format!("{broker}session"), &json!({})).await?;
        Ok(match session.status {
            StatusCode::OK => Ok(Self { service, broker, id: text(&session.body["sessionId"]) }),
            StatusCode::UNAUTHORIZED | StatusCode::NOT_FOUND => Err((
                1,
                "Failed to create a session. The runner registration has been deleted from the server, please re-configure.".into(),
            )),
            status => Err((
                if status == StatusCode::CONFLICT { 5 } else { 2 },
                format!("Failed to create session. Error: {}", status.canonical_reason().unwrap_or_default()),
            )),
        })
    }

    /// The session goes, but the registration never does.
    pub async fn close(&self) {
        let _ = self.service.call(Method::DELETE, &format!("{}session", self.broker), &Value::Null).await;
    }

    /// `status` is `Online` or `Busy`.
    pub async fn hear(&self, status: &str) -> Heard {
        let url = format!("{}message?sessionId={}&status={status}&runnerVersion={}", self.broker, self.id, version());
        loop {
            let answer = self.service.persist(2, Method::GET, &url, &Value::Null).await;
            let answer = answer.map(|answer| answer.body).unwrap_or_default();
            let body: Value = serde_json::from_str(&text(&answer["body"])).unwrap_or_default();
            return match (answer["messageType"].as_str(), answer["errorKind"].as_str()) {
                (Some("RunnerJobRequest"), _) => Heard::Job(Offer {
                    id: text(&body["runner_request_id"]),
                    run_service: text(&body["run_service_url"]),
                }),
                (Some("JobCancellation"), _) => Heard::Cancellation,
                (_, Some("RunnerNotFound")) => Heard::Stop(Stop::Deleted),
                (_, Some("RunnerVersionTooOld")) => Heard::Stop(Stop::TooOld(text(&answer["errorMessage"]))),
                _ => continue,
            };
        }
    }

    /// `None` if the job has gone to another runner.
    pub async fn acquire(&self, offer: &Offer) -> anyhow::Result<Option<Assignment>> {
        let url = format!("{}acquirejob", offer.run_service);
        let acquired = self.service.post(&url, &json!({"jobMessageId": offer.id})).await?;
        Ok((acquired.status == StatusCode::OK).then_some(Assignment(acquired.body)))
    }

    pub async fn keep_renewing(&self, offer: &Offer) -> std::convert::Infallible {
        let (url, about) = (format!("{}renewjob", offer.run_service), json!({"planId": offer.id, "jobId": offer.id}));
        while self.service.post(&url, &about).await.is_ok() {
            tokio::time::sleep(std::time::Duration::from_mins(1)).await;
        }
        std::future::pending().await
    }

    /// For a job whose worker died before it could report.
    pub async fn give_up(&self, offer: &Offer) -> anyhow::Result<()> {
        let completion = json!({"planId": offer.id, "jobId": offer.id, "conclusion": "failed"});
        self.service.post(&format!("{}completejob", offer.run_service), &completion).await.map(drop)
    }
}

/// A job, as GitHub hands it to a runner.
#[derive(Serialize, Deserialize)]
pub struct Assignment(Value);

impl Assignment {
    pub fn name(&self) -> String {
        text(&self.0["jobDisplayName"])
    }

    pub fn workflow(&self) -> serde_json::Result<Workflow> {
        Workflow::from_message(&self.0)
    }

    /// The script of the first step.
    pub fn script(&self) -> String {
        self.workflow().ok().and_then(|workflow| workflow.steps.into_iter().next()?.run).unwrap_or_default()
    }

    /// Why "Set up job" fails, if it does.
    pub fn setup_error(&self) -> Option<String> {
        let workflow = self.workflow().ok()?;
        let action = workflow.remote_actions().find(|uses| crate::github::actions::resolve(uses).is_none())?;
        Some(format!("##[error]Unable to resolve action `{action}`, repository not found\n"))
    }

    /// The whole message as the worker logs it.
    pub(super) fn masked(&self) -> String {
        let token = text(&self.0["resources"]["endpoints"][0]["authorization"]["parameters"]["AccessToken"]);
        format!("{:#}", self.0).replace(&token, "***")
    }

    /// The `GITHUB_*` variables that do not depend on the runner.
    pub fn variables(&self) -> Vec<(String, String)> {
        let context = self.0["contextData"]["github"]["d"].as_array().into_iter().flatten();
        let job = ("GITHUB_JOB".into(), text(&self.0["variables"]["system.github.job"]["value"]));
        let variable = |pair: &Value| (format!("GITHUB_{}", text(&pair["k"]).to_uppercase()), text(&pair["v"]));
        context.map(variable).chain([job]).collect()
    }

    /// The variables that only actions get. They are set last, so no workflow can change them.
    pub(super) fn variables_of_actions(&self) -> [(String, String); 4] {
        let endpoint = &self.0["resources"]["endpoints"][0];
        [
            ("ACTIONS_RUNTIME_TOKEN", text(&endpoint["authorization"]["parameters"]["AccessToken"])),
            ("ACTIONS_RESULTS_URL", text(&endpoint["data"]["ResultsServiceUrl"])),
            ("ACTIONS_CACHE_SERVICE_V2", "True".into()),
            // GitHub's clients take the simulator's own address for an Enterprise Server, which has an older cache.
            ("GITHUB_SERVER_URL", "http://github.localhost".into()),
        ]
        .map(|(name, value)| (name.into(), value))
    }

    pub async fn report(
        &self,
        service: &Service,
        result: JobResult,
        log: &str,
        first_step_at: Option<DateTime<Utc>>,
    ) -> anyhow::Result<()> {
        let (endpoint, id) = (&self.0["resources"]["endpoints"][0], &self.0["jobId"]);
        let service = service.authorized("Bearer", &text(&endpoint["authorization"]["parameters"]["AccessToken"]));
        let results = text(&self.0["variables"]["system.github.results_endpoint"]["value"]);
        let ask = format!("{results}twirp/results.services.receiver.Receiver/GetJobLogsSignedBlobURL");
        let blob = service.post(&ask, &json!({"workflow_job_run_backend_id": id})).await?;
        service.call(Method::PUT, &text(&blob.body["logs_url"]), &log.into()).await?;
        let completion = json!({"planId": id, "jobId": id, "conclusion": format!("{result:?}").to_lowercase(), "firstStepAt": first_step_at});
        service.post(&format!("{}completejob", text(&endpoint["url"])), &completion).await.map(drop)
    }
}
