//! The jobs of a workflow run, and running one again.

use std::collections::HashMap;

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Access, Refusal, credential::Credential, error::Error, request::Request};
use crate::api::{Problem, Reason, Scope, Time};

/// One job in one attempt. An attempt that re-runs some jobs lists copies of the others.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkflowJob {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    pub run_attempt: u32,
    #[serde(default)]
    pub labels: Vec<String>,
    pub runner_name: Option<String>,
    pub started_at: Option<Time>,
    /// `None` until it has ended.
    pub conclusion: Option<Conclusion>,
    #[serde(default)]
    pub steps: Vec<Concluded>,
}

/// A step, or a whole run.
#[derive(Clone, Debug, Deserialize)]
pub struct Concluded {
    pub conclusion: Option<Conclusion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    Cancelled,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    Started,
    /// The run is under way, or has moved on to another attempt.
    NotNow,
}

impl Access {
    /// Of the run's latest attempt, or `None` while that goes on.
    pub async fn conclusion(&self, repository: &Scope, run: u64) -> Result<Option<Conclusion>, Refusal> {
        let request = Request::new(Method::GET, format!("{}/actions/runs/{run}", repository.api_path())).conditional();
        let run = self.call(request).await.and_then(|answer| answer.json::<Concluded>());
        run.map(|run| run.conclusion).map_err(|error| self.explain_for_jobs(error, repository))
    }

    /// Of every attempt.
    pub async fn jobs(&self, repository: &Scope, run: u64) -> Result<Vec<WorkflowJob>, Refusal> {
        #[derive(Deserialize)]
        struct Page {
            jobs: Vec<WorkflowJob>,
        }
        let path = format!("{}/actions/runs/{run}/jobs?filter=all&per_page=100", repository.api_path());
        let jobs = self.pages(Request::new(Method::GET, path), |page: Page| page.jobs).await;
        jobs.map_err(|error| self.explain_for_jobs(error, repository))
    }

    pub async fn rerun(&self, repository: &Scope, job: u64) -> Result<Rerun, Refusal> {
        let path = format!("{}/actions/jobs/{job}/rerun", repository.api_path());
        match self.call(Request::new(Method::POST, path).with(json!({}))).await {
            Ok(_) => Ok(Rerun::Started),
            Err(Error::Forbidden(said)) if said.contains("already running") || said.contains("current attempt") => {
                Ok(Rerun::NotNow)
            }
            Err(error) => Err(self.explain_for_jobs(error, repository)),
        }
    }

    /// `None` for a personal token, of which GitHub does not say.
    pub async fn may_rerun(&self) -> Result<Option<bool>, Refusal> {
        #[derive(Deserialize)]
        struct Installation {
            permissions: HashMap<String, String>,
        }
        let Credential::App(app) = &self.client.credential else { return Ok(None) };
        let request = Request::new(Method::GET, format!("{}/installation", self.scope.api_path()));
        let found = self.client.call_as_app(app, &request).await.and_then(|answer| answer.json::<Installation>());
        Ok(Some(
            found
                .map_err(|error| self.explain(error))?
                .permissions
                .get("actions")
                .is_some_and(|level| level == "write"),
        ))
    }

    fn explain_for_jobs(&self, error: Error, repository: &Scope) -> Refusal {
        let said = match error {
            Error::Forbidden(said) | Error::Unprocessable(said) | Error::Conflict(said) => said,
            Error::NotFound => "Not Found".into(),
            other => return self.explain(other),
        };
        let needs = match self.client.credential {
            Credential::App(_) => "the repository permission Actions (write)",
            Credential::Personal(_) => "the scope repo",
        };
        let message = format!(
            "GitHub refuses ({said}); the credential in Secret {} needs {needs} for {repository}",
            self.secret_name
        );
        Problem::new(Reason::PermissionDenied, message).into()
    }
}
