//! Looks for queued jobs. GitHub has no list of them for an organization, so this goes repository by
//! repository and run by run, and one poll covers only part of a large organization.

use std::sync::atomic::Ordering::Relaxed;

use octocrab::{Page, models::Repository};
use paddock_api::Scope;
use paddock_core::demand::{QueueSearch, QueuedJob, RunRef};
use paddock_runtime::Error;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{access::Access, error::ApiError, jobs::WorkflowJob};

/// Pages are kept small, so that they fit in the ETag cache.
const REPOSITORIES_A_PAGE: usize = 10;
const RUNS_A_PAGE: usize = 15;
const MOST_RUNS: usize = 20;

impl Access {
    /// The `watched` runs are searched first. Returns `None` if the credential may not list jobs.
    pub async fn queued_jobs(
        &self,
        search: &mut QueueSearch,
        watched: Vec<RunRef>,
    ) -> Result<Option<Vec<QueuedJob>>, Error> {
        let calls_before = self.counted_calls.load(Relaxed);
        let outcome = self.search_queue(search, watched).await;
        search.counted_calls = self.counted_calls.load(Relaxed) - calls_before;
        match outcome {
            Ok(jobs) => Ok(Some(jobs)),
            Err(ApiError::Forbidden(_) | ApiError::NotFound) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    async fn search_queue(&self, search: &mut QueueSearch, mut runs: Vec<RunRef>) -> Result<Vec<QueuedJob>, ApiError> {
        let repositories = self.repositories(search).await?;
        // A run that is under way can have queued jobs too.
        for status in ["queued", "in_progress"] {
            let mut found = Vec::new();
            for repository in &repositories {
                found.extend(self.runs(repository, status).await?);
            }
            // The runs are shuffled, so that if there are too many for one poll, a later poll can reach the others.
            fastrand::shuffle(&mut found);
            found.retain(|run| !runs.contains(run));
            runs.extend(found);
        }
        let mut queued = Vec::new();
        for run in runs.into_iter().take(MOST_RUNS) {
            let route = format!("{}/actions/runs/{}/jobs?per_page=100", run.repository.api_path(), run.id);
            let jobs = self.page::<WorkflowJob>(route).await?.into_iter().flatten();
            queued.extend(jobs.filter(|job| job.status == "queued").map(|job| job.queued_in(&run)));
        }
        Ok(queued)
    }

    /// Returns the repositories with the latest pushes, and the next page of the others.
    async fn repositories(&self, search: &mut QueueSearch) -> Result<Vec<Scope>, ApiError> {
        match &self.scope {
            Scope::Repository { .. } => return Ok(vec![self.scope.clone()]),
            Scope::Enterprise(_) => return Err(ApiError::NotFound),
            Scope::Organization(_) => {}
        }
        let mut all = Vec::new();
        for page in [1, search.page.max(1) + 1] {
            let route =
                format!("{}/repos?sort=pushed&per_page={REPOSITORIES_A_PAGE}&page={page}", self.scope.api_path());
            let listed: Vec<Repository> = self.page(route).await?.ok_or(ApiError::NotFound)?;
            all.extend(
                listed.iter().take(REPOSITORIES_A_PAGE).filter_map(|it| Scope::repository(it.full_name.as_ref()?)),
            );
            if listed.len() < REPOSITORIES_A_PAGE {
                search.page = 1;
                break;
            }
            search.page = page;
        }
        Ok(all)
    }

    async fn runs(&self, repository: &Scope, status: &str) -> Result<Vec<RunRef>, ApiError> {
        #[derive(Deserialize)]
        struct Run {
            id: u64,
        }
        let route = format!("{}/actions/runs?status={status}&per_page={RUNS_A_PAGE}", repository.api_path());
        let runs = self.page::<Run>(route).await?.into_iter().flatten();
        Ok(runs.take(RUNS_A_PAGE).map(|run| RunRef { repository: repository.clone(), id: run.id }).collect())
    }

    /// Returns `None` for a repository or a run that has gone since it was listed.
    async fn page<T: DeserializeOwned>(&self, route: String) -> Result<Option<Vec<T>>, ApiError> {
        let page: Result<Page<T>, _> = self.rest_with_etags().get(route, None::<&()>).await;
        match page.map_err(ApiError::from) {
            Err(ApiError::NotFound) => Ok(None),
            outcome => outcome.map(|page| Some(page.items)),
        }
    }
}
