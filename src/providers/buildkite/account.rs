//! A pool's cluster token, as a [`Provider`] and an [`Account`]. An idle pod has no agent at Buildkite, so there are
//! never runners to list or delete.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::TimeDelta;
use http::Method;
use paddock_api::{Buildkite, OwnerLabel, Reason, RunnerPool, Server, Time};
use paddock_core::{
    demand::{QueueSearch, QueuedJob, RunRef},
    job::{FinishedJob, RerunState},
    provider::{Deletion, RemoteRunner},
};
use paddock_protocol::{Registration, text::one_line};
use paddock_runtime::{Error, Retry};
use parking_lot::Mutex;
use secrecy::SecretString;
use serde::Deserialize;
use tokio::{sync::OnceCell, time::Instant};
use url::form_urlencoded;

use super::stack::{Limit, Stack, Stacks, no_such_queue};
use crate::{
    credential::SecretRef,
    provider::{Account, Ownership, Provider, RerunOutcome, RunnerIdentity},
    state::{CredentialState, ProviderState},
};

const BETWEEN_TESTS: TimeDelta = TimeDelta::minutes(30);
const PAGE_SIZE: &str = "1000";
/// The list is in order of age, so a job further back than this cannot use its priority yet.
const MOST_PAGES: usize = 5;

pub struct QueueAccount {
    pub(super) pool: Arc<RunnerPool>,
    pub(super) spec: Buildkite,
    pub(super) stacks: Arc<Stacks>,
    pub(super) listed_at: Mutex<Option<Instant>>,
    key: OwnerLabel,
    credential: Result<(SecretRef, Server), Error>,
    stack: OnceCell<Stack>,
}

#[derive(Deserialize)]
struct Page {
    jobs: Option<Vec<ScheduledJob>>,
    page_info: PageInfo,
    cluster_queue: ClusterQueue,
}

#[derive(Deserialize)]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

/// Buildkite's documentation has the first name, and its own client the second.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ClusterQueue {
    dispatch_paused: bool,
    paused: bool,
}

#[derive(Deserialize)]
pub(super) struct ScheduledJob {
    pub id: String,
    pub priority: Option<i64>,
    pub agent_query_rules: Option<Vec<String>>,
    pub scheduled_at: Time,
    pipeline: Option<Pipeline>,
    build: Option<Build>,
    step: Option<Step>,
}

#[derive(Deserialize)]
struct Pipeline {
    slug: String,
}

#[derive(Deserialize)]
struct Build {
    number: u64,
}

#[derive(Deserialize)]
struct Step {
    key: Option<String>,
}

impl QueueAccount {
    pub fn new(
        pool: &Arc<RunnerPool>,
        spec: &Buildkite,
        key: OwnerLabel,
        credential: Result<(SecretRef, Server), Error>,
        stacks: &Arc<Stacks>,
    ) -> Self {
        let (pool, spec, stacks) = (pool.clone(), spec.clone(), stacks.clone());
        Self { pool, spec, stacks, listed_at: Mutex::default(), key, credential, stack: OnceCell::new() }
    }

    pub(super) async fn stack(&self) -> Result<&Stack, Error> {
        let open = async || match self.credential.clone()? {
            (secret, Server::Buildkite(endpoint)) => {
                self.stacks.open(&secret, endpoint, self.key.as_str(), self.pool.is_deleting()).await
            }
            _ => Err(Error::new(Reason::PolicyDenied, "the pool is bound to another service")),
        };
        self.stack.get_or_try_init(open).await
    }

    /// Returns the queue's scheduled jobs, oldest first, and whether it is paused.
    pub(super) async fn scheduled(&self) -> Result<(Vec<ScheduledJob>, bool), Error> {
        let (stack, queue) = (self.stack().await?, self.spec.queue.as_str());
        let (mut jobs, mut after, mut is_paused) = (Vec::new(), None::<String>, false);
        for _ in 0..MOST_PAGES {
            let pairs = [("queue_key", queue), ("limit", PAGE_SIZE)]
                .into_iter()
                .chain(after.as_deref().map(|it| ("after", it)));
            let route = format!(
                "scheduled-jobs?{}",
                form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
            );
            let mut answer = stack.call(Limit::List, Method::GET, &route, None).await?;
            if !answer.is_success() {
                // The stack is new, or the deletion of another pool has deregistered it.
                stack.register(queue).await?;
                answer = stack.call(Limit::List, Method::GET, &route, None).await?;
            }
            let page: Page =
                if answer.is_success() { answer.json()? } else { return Err(no_such_queue(queue, &answer)) };
            is_paused |= page.cluster_queue.dispatch_paused || page.cluster_queue.paused;
            jobs.extend(page.jobs.into_iter().flatten());
            after = page.page_info.end_cursor.filter(|_| page.page_info.has_next_page);
            if after.is_none() {
                break;
            }
        }
        Ok((jobs, is_paused))
    }
}

#[async_trait]
impl Provider for Arc<QueueAccount> {
    async fn maintain(&self, _state: &mut CredentialState) -> Result<Time, Error> {
        self.stack().await?.register(&self.spec.queue).await?;
        Ok(self.stacks.clock.now() + BETWEEN_TESTS)
    }

    async fn register(&self, _runner: &RunnerIdentity) -> Result<Registration, Error> {
        Ok(Registration::Deferred { endpoint: self.stack().await?.endpoint.to_string() })
    }

    fn ownership(&self, _listed: &RemoteRunner) -> Ownership {
        Ownership::Foreign
    }

    async fn find_runner(&self, _name: &str) -> Result<Option<RemoteRunner>, Error> {
        Ok(None)
    }

    fn describe_runners(&self) -> String {
        format!("stack {}", self.key.as_str())
    }

    async fn tear_down(&self, _state: &ProviderState) -> Result<(), Error> {
        if self.pool.pinned_server().is_some() { self.stack().await?.leave(self.pool.id()).await } else { Ok(()) }
    }
}

#[async_trait]
impl Account for QueueAccount {
    async fn id(&self) -> Result<String, Error> {
        Ok(self.key.as_str().into())
    }

    async fn runners(&self) -> Result<Vec<RemoteRunner>, Error> {
        Ok(Vec::new())
    }

    async fn delete_runner(&self, _runner: &RemoteRunner) -> Result<Deletion, Error> {
        Ok(Deletion::Gone)
    }

    async fn queued_jobs(&self, _: &mut QueueSearch, _: Vec<RunRef>) -> Result<Option<Vec<QueuedJob>>, Error> {
        Ok(None)
    }

    async fn waiting_jobs(&self, run: &RunRef) -> Result<Vec<QueuedJob>, Error> {
        let name = run.repository.full_name();
        let is_of_run = |job: &ScheduledJob| {
            job.pipeline.as_ref().is_some_and(|it| name.rsplit('/').next() == Some(&it.slug))
                && job.build.as_ref().is_some_and(|it| it.number == run.id)
        };
        let queued = |job: ScheduledJob| QueuedJob {
            id: 0,
            name: one_line(&job.step.and_then(|step| step.key).unwrap_or(job.id), 100),
            run: run.clone(),
            labels: job.agent_query_rules.into_iter().flatten().map(|rule| one_line(&rule, 100)).collect(),
        };
        Ok(self.scheduled().await?.0.into_iter().filter(is_of_run).map(queued).collect())
    }

    /// A step's own retry rules do this.
    async fn rerun(&self, _job: &FinishedJob, _state: RerunState) -> Result<RerunOutcome, Error> {
        Ok(RerunOutcome::NotNeeded)
    }

    async fn cancel_run(&self, _job: &FinishedJob) -> Result<(), Error> {
        Ok(())
    }

    async fn source_token(&self, _repository: &str) -> Result<SecretString, Error> {
        let cure = "a Buildkite token cannot read code; set spec.source.credentialSecretName";
        Err(Error::new(Reason::CredentialUnsuitable, cure).with_retry(Retry::Never))
    }

    async fn check(&self) -> Result<String, Error> {
        self.scheduled().await?;
        Ok(format!("its token may list the jobs of queue {}", self.spec.queue))
    }
}
