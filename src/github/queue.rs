//! Looks for queued jobs. GitHub has no list of them for an organization, so this goes repository by
//! repository and run by run, and one look covers only part of a large organization.

use http::Method;
use serde::{Deserialize, de::DeserializeOwned};

use super::{Access, Refusal, error::Error, request::Request};
use crate::api::Scope;

/// Small enough that a page is kept for its ETag.
const REPOSITORIES_A_PAGE: usize = 10;
const RUNS_A_PAGE: usize = 15;
const MOST_RUNS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct RunRef {
    pub repository: Scope,
    pub id: u64,
}

#[derive(Clone, Debug)]
pub struct QueuedJob {
    pub id: u64,
    pub run: RunRef,
    pub labels: Vec<String>,
}

/// One look at a scope's queue, and what the next needs to know of it.
#[derive(Clone, Default)]
pub struct QueueSearch {
    /// The page of repositories that was last read beside the first.
    page: usize,
    /// The calls of the last look that cost quota.
    pub paid_calls: u32,
}

impl QueueSearch {
    /// `watched` are looked at whatever else is. `None` means that the credential may not list jobs.
    pub async fn look(&mut self, access: &Access, watched: Vec<RunRef>) -> Result<Option<Vec<QueuedJob>>, Refusal> {
        self.paid_calls = 0;
        match self.jobs(access, watched).await {
            Ok(jobs) => Ok(Some(jobs)),
            Err(Error::Forbidden(_) | Error::NotFound) => Ok(None),
            Err(error) => Err(access.explain(error)),
        }
    }

    async fn jobs(&mut self, access: &Access, mut runs: Vec<RunRef>) -> Result<Vec<QueuedJob>, Error> {
        #[derive(Deserialize)]
        struct Page {
            jobs: Vec<Job>,
        }
        #[derive(Deserialize)]
        struct Job {
            id: u64,
            status: String,
            #[serde(default)]
            labels: Vec<String>,
        }
        let repositories = self.repositories(access).await?;
        // A run that is under way can have queued jobs too.
        for status in ["queued", "in_progress"] {
            let mut found = Vec::new();
            for repository in &repositories {
                found.extend(self.runs(access, repository, status).await?);
            }
            // Where there are too many, each has its chance at a later look.
            fastrand::shuffle(&mut found);
            found.retain(|run| !runs.contains(run));
            runs.extend(found);
        }
        let mut queued = Vec::new();
        for run in runs.into_iter().take(MOST_RUNS) {
            let path = format!("{}/actions/runs/{}/jobs?per_page=100", run.repository.api_path(), run.id);
            let jobs = self.get::<Page>(access, path).await?.into_iter().flat_map(|page| page.jobs);
            let waiting = jobs.filter(|job| job.status == "queued");
            queued.extend(waiting.map(|Job { id, labels, .. }| QueuedJob { id, run: run.clone(), labels }));
        }
        Ok(queued)
    }

    /// Those with the latest pushes, and the next page of the others.
    async fn repositories(&mut self, access: &Access) -> Result<Vec<Scope>, Error> {
        #[derive(Deserialize)]
        struct Repository {
            full_name: String,
        }
        match &access.scope {
            Scope::Repository { .. } => return Ok(vec![access.scope.clone()]),
            Scope::Enterprise(_) => return Err(Error::NotFound),
            Scope::Organization(_) => {}
        }
        let mut all = Vec::new();
        for page in [1, self.page.max(1) + 1] {
            let path =
                format!("{}/repos?sort=pushed&per_page={REPOSITORIES_A_PAGE}&page={page}", access.scope.api_path());
            let listed: Vec<Repository> = self.get(access, path).await?.ok_or(Error::NotFound)?;
            all.extend(listed.iter().take(REPOSITORIES_A_PAGE).filter_map(|it| Scope::repository(&it.full_name)));
            if listed.len() < REPOSITORIES_A_PAGE {
                self.page = 1;
                break;
            }
            self.page = page;
        }
        Ok(all)
    }

    async fn runs(&mut self, access: &Access, repository: &Scope, status: &str) -> Result<Vec<RunRef>, Error> {
        #[derive(Deserialize)]
        struct Page {
            workflow_runs: Vec<Run>,
        }
        #[derive(Deserialize)]
        struct Run {
            id: u64,
        }
        let path = format!("{}/actions/runs?status={status}&per_page={RUNS_A_PAGE}", repository.api_path());
        let runs = self.get::<Page>(access, path).await?.into_iter().flat_map(|page| page.workflow_runs);
        Ok(runs.take(RUNS_A_PAGE).map(|run| RunRef { repository: repository.clone(), id: run.id }).collect())
    }

    /// `None` for a repository or a run that has gone since it was listed.
    async fn get<T: DeserializeOwned>(&mut self, access: &Access, path: String) -> Result<Option<T>, Error> {
        let outcome = access.call(Request::new(Method::GET, path).conditional()).await;
        self.paid_calls += u32::from(!outcome.as_ref().is_ok_and(|response| response.unchanged));
        match outcome {
            Err(Error::NotFound) => Ok(None),
            outcome => outcome?.json().map(Some),
        }
    }
}
