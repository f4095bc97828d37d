//! The [`JobQueue`] trait, for a CI service whose jobs Paddock reserves and gives to pods.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use paddock_core::{dispatch::WaitingJob, pod::Reservation, provider::JobState, render::Template};
use paddock_protocol::{Job, JobAccess};
use paddock_runtime::Error;

use crate::provider::RunnerIdentity;

/// One pool's view of its queue. A reservation that the provider did not give to this pool counts as a job that is over.
#[async_trait]
pub trait JobQueue: Send + Sync {
    /// Lists the jobs that the pool could run, the most urgent first. It waits as long as the service's limits require.
    async fn list(&self) -> Result<Listing, Error>;

    /// `template` is the pool's, from which a job's own pod is made.
    async fn describe(&self, job_id: &str, template: &Template) -> Result<Work, Error>;

    /// Returns the reservations that were granted. One that is not renewed lapses within a minute.
    async fn reserve(&self, jobs: &[&WaitingJob]) -> Result<Vec<Reservation>, Error>;

    async fn renew(&self, reservations: &[&Reservation]) -> Result<(), Error>;

    /// Returns the states in the order of `reservations`.
    async fn states(&self, reservations: &[&Reservation]) -> Result<Vec<JobState>, Error>;

    /// Returns what `runner` needs to take the job, or `None` if the job is no longer there to be taken.
    async fn access(&self, reservation: &Reservation, runner: &RunnerIdentity) -> Result<Option<JobAccess>, Error>;

    /// Ends a job as a failure of the infrastructure. A job that has ended already is left as it is.
    async fn fail(&self, reservation: &Reservation, why: &str) -> Result<(), Error>;

    /// Shows the job's owner what the job is waiting for.
    async fn notify(&self, reservation: &Reservation, text: &str) -> Result<(), Error>;
}

#[derive(Debug, Default)]
pub struct Listing {
    /// Whether a job needs its own pod is known only from [`JobQueue::describe`].
    pub jobs: Vec<WaitingJob>,
    pub is_paused: bool,
}

#[derive(Debug)]
pub struct Work {
    pub job: Job,
    pub needs: Needs,
}

#[derive(Debug)]
pub enum Needs {
    WarmPod,
    OwnPod(Box<PodTemplateSpec>),
    /// The job asks for something that the pool cannot give. The text has the cause and the cure.
    Refusal(String),
}
