//! The [`Provider`] and [`Account`] traits, which a CI service must implement.

use async_trait::async_trait;
use futures::future::BoxFuture;
use paddock_api::{Scope, Time};
use paddock_core::{
    demand::{QueueSearch, QueuedJob, RunRef},
    job::{FinishedJob, RerunState},
    provider::{Deletion, RemoteRunner},
};
use paddock_protocol::{Architecture, Registration};
use paddock_runtime::Error;
use secrecy::SecretString;

use crate::state::{CredentialState, ProviderState};

/// One way of registering runners, for one pool. It is cheap to make, and lives for one piece of work.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Tests the credential, and renews whatever registration needs. Returns when to do that again.
    async fn maintain(&self, state: &mut CredentialState) -> Result<Time, Error>;

    /// Updates the pool's jobs in `state` until `stop` resolves. A provider that assigns no jobs returns at once.
    async fn listen(&self, _state: &ProviderState, _stop: BoxFuture<'_, ()>) -> Result<(), Error> {
        Ok(())
    }

    /// Returns what the agent needs to become this runner.
    async fn register(&self, runner: &RunnerIdentity) -> Result<Registration, Error>;

    /// Says whether a runner from [`Account::runners`] is the pool's, as far as the list shows.
    fn ownership(&self, listed: &RemoteRunner) -> Ownership;

    /// Returns the runner of that name, if there is one and it is the pool's.
    async fn find_runner(&self, name: &str) -> Result<Option<RemoteRunner>, Error>;

    /// Tells a person how to find the pool's runners, to complete "delete ...".
    fn describe_runners(&self) -> String;

    /// Deletes what somebody has left at the provider under the pool's name, if it is unused. Returns what that was.
    async fn delete_namesake(&self) -> Result<Option<String>, Error> {
        Ok(None)
    }

    /// Deletes all that the provider has made for the pool, its runners aside. It is also called
    /// for a pool that does not use the provider, and must then be cheap.
    async fn tear_down(&self, _state: &ProviderState) -> Result<(), Error> {
        Ok(())
    }
}

/// What a pool's credential can see and do, whichever provider registers the runners.
#[async_trait]
pub trait Account: Send + Sync {
    /// Accounts with the same id see the same lists and share a rate limit, so one list serves them all.
    async fn id(&self) -> Result<String, Error>;

    /// Fails while no runner can be deleted for a rate limit. It costs no call.
    async fn check_deletion_rate(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Lists the runners of the whole scope, whoever made them.
    async fn runners(&self) -> Result<Vec<RemoteRunner>, Error>;

    async fn delete_runner(&self, runner: &RemoteRunner) -> Result<Deletion, Error>;

    /// Searches the `watched` runs and some others for queued jobs. `None` means that the credential may not list jobs.
    async fn queued_jobs(
        &self,
        search: &mut QueueSearch,
        watched: Vec<RunRef>,
    ) -> Result<Option<Vec<QueuedJob>>, Error>;

    /// Lists the jobs of one run that have no runner yet.
    async fn waiting_jobs(&self, run: &RunRef) -> Result<Vec<QueuedJob>, Error>;

    /// Runs an interrupted job again. Calling this twice for one job starts it only once.
    async fn rerun(&self, job: &FinishedJob, state: RerunState) -> Result<RerunOutcome, Error>;

    /// Ends the job's run, after [`RerunOutcome::RunIsStuck`].
    async fn cancel_run(&self, job: &FinishedJob) -> Result<(), Error>;

    /// Returns a token that can read one repository of the scope's owner, and do nothing else.
    async fn source_token(&self, repository: &str) -> Result<SecretString, Error>;

    /// Returns the id that a job's token has for this repository, or `None` if the credential cannot see it.
    async fn repository_id(&self, _repository: &Scope) -> Result<Option<u64>, Error> {
        Ok(None)
    }

    /// Tests the credential for all that the pool's spec needs, and says what it may do.
    async fn check(&self) -> Result<String, Error>;
}

/// A runner as its pod's template describes it, which may differ from the pool's present spec.
pub struct RunnerIdentity {
    pub name: String,
    /// The runner's labels, without the default labels and the owner label.
    pub labels: Vec<String>,
    pub default_labels: bool,
    pub group: Option<String>,
    pub architecture: Architecture,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    Foreign,
    /// The list does not show whether the runner is the pool's. Only [`Provider::find_runner`] can tell.
    Unconfirmed,
    Ours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RerunOutcome {
    Started,
    /// The run waits only for runners that are dead, and would go on doing so for ten minutes.
    RunIsStuck,
    /// The job passed, failed by itself, was cancelled, went to another runner, or has been re-run.
    NotNeeded,
}
