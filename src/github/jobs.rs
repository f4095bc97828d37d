//! The jobs of a workflow run, and running one again.

use paddock_api::{Explanation, Reason, Scope, Time};
use paddock_core::demand::{QueuedJob, RunRef};
use paddock_runtime::Error;
use serde::Deserialize;

use crate::{
    access::Access,
    credential::Credential,
    error::ApiError,
    rest::{SCOPE, all_pages},
};

/// One job in one attempt. An attempt that re-runs some jobs lists copies of the others.
/// octocrab's models of a job and of a run require names and branches that GitHub may give as null.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkflowJob {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    pub status: String,
    #[serde(default)]
    pub run_attempt: u32,
    #[serde(default)]
    pub labels: Vec<String>,
    pub runner_name: Option<String>,
    pub started_at: Option<Time>,
    /// The conclusion is `None` until the job has ended.
    pub conclusion: Option<Conclusion>,
    #[serde(default)]
    pub steps: Vec<Concluded>,
}

impl WorkflowJob {
    pub fn queued_in(self, run: &RunRef) -> QueuedJob {
        QueuedJob { id: self.id, name: self.name, run: run.clone(), labels: self.labels }
    }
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
    Unavailable,
}

impl Access {
    /// Returns the conclusion of the run's latest attempt, or `None` while that attempt is in progress.
    pub async fn conclusion(&self, repository: &Scope, run: u64) -> Result<Option<Conclusion>, Error> {
        let route = format!("{}/actions/runs/{run}", repository.api_path());
        let run: Result<Concluded, _> = self.rest_with_etags().get(route, None::<&()>).await;
        run.map(|run| run.conclusion).map_err(|error| self.explain_for_jobs(error.into(), repository, "read"))
    }

    /// Lists the jobs of every attempt of the run.
    pub async fn jobs(&self, repository: &Scope, run: u64) -> Result<Vec<WorkflowJob>, Error> {
        let path = format!("{}/actions/runs/{run}/jobs?filter=all&per_page=100", repository.api_path());
        let jobs = all_pages(&self.rest_with_etags(), path).await;
        jobs.map_err(|error| self.explain_for_jobs(error, repository, "read"))
    }

    pub async fn rerun(&self, repository: &Scope, job: u64) -> Result<Rerun, Error> {
        let Scope::Repository { owner, name } = repository else { return Ok(Rerun::Unavailable) };
        match self.rest().workflows(owner, name).rerun_job(job.into()).await.map_err(ApiError::from) {
            Ok(_) => Ok(Rerun::Started),
            Err(ApiError::Forbidden(said)) if said.contains("already running") || said.contains("current attempt") => {
                Ok(Rerun::Unavailable)
            }
            Err(error) => Err(self.explain_for_jobs(error, repository, "write")),
        }
    }

    /// Ends a run at once. An ordinary cancellation would wait five minutes for each job's runner to answer.
    pub async fn force_cancel(&self, repository: &Scope, run: u64) -> Result<(), Error> {
        let Scope::Repository { owner, name } = repository else { return Ok(()) };
        match self.rest().workflows(owner, name).force_cancel_run(run.into()).await.map_err(ApiError::from) {
            // A conflict means that the run has ended.
            Ok(()) | Err(ApiError::Conflict(_)) => Ok(()),
            Err(error) => Err(self.explain_for_jobs(error, repository, "write")),
        }
    }

    /// Whether the App may re-run jobs. Returns `None` for a personal token, whose permissions GitHub does not report.
    pub async fn may_rerun(&self) -> Result<Option<bool>, Error> {
        let Credential::App(app) = &self.client.credential else { return Ok(None) };
        let installation = self.client.as_app(app, &self.scope).apps().get_org_installation(SCOPE).await;
        Ok(Some(installation.map_err(|error| self.explain(error))?.permissions.actions.as_deref() == Some("write")))
    }

    /// `level` is the level of the permission Actions that the call needs.
    fn explain_for_jobs(&self, error: ApiError, repository: &Scope, level: &str) -> Error {
        let said = match error {
            ApiError::Forbidden(said) | ApiError::Unprocessable(said) | ApiError::Conflict(said) => said,
            // GitHub answers in the same way for a repository that the credential may not see.
            ApiError::NotFound => {
                let message = format!(
                    "GitHub has no such run in {repository}, or the credential in Secret {} may not see that repository",
                    self.secret_name
                );
                return Explanation::new(Reason::PermissionDenied, message).into();
            }
            other => return self.explain(other),
        };
        let needs = match self.client.credential {
            Credential::App(_) => format!("the repository permission Actions ({level})"),
            Credential::Personal(_) => "the scope repo".into(),
        };
        let message = format!(
            "GitHub refuses ({said}); the credential in Secret {} needs {needs} for {repository}",
            self.secret_name
        );
        Explanation::new(Reason::PermissionDenied, message).into()
    }
}
