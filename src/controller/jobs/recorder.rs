//! Hands a finished job to every sink, once.
//!
//! First each sink stores what it needs. Then one compare-and-swap marks the pod as recorded.
//! Its finalizer keeps the pod until that write, so after a crash the job is recorded again.

use std::sync::Arc;

use async_trait::async_trait;
use paddock_core::job::FinishedJob;
use paddock_runtime::Error;

use crate::state::Pool;

#[async_trait]
pub trait Sink: Send + Sync {
    /// Runs before the pod is marked as recorded, and may run again for the same job. An error keeps the pod.
    async fn store(&self, _pool: &Pool, _job: &FinishedJob) -> Result<(), Error> {
        Ok(())
    }

    /// Runs after the pod is marked as recorded, and only on the replica that marked it.
    fn observe(&self, _pool: &Pool, _job: &FinishedJob) {}
}

#[derive(Clone)]
pub struct Recorder(pub Vec<Arc<dyn Sink>>);

impl Recorder {
    /// `mark` writes to the pod, and returns whether it was the first to mark it.
    pub async fn record<E: From<Error>>(
        &self,
        pool: &Pool,
        job: &FinishedJob,
        mark: impl Future<Output = Result<bool, E>>,
    ) -> Result<(), E> {
        // The pod that takes such a job next reports it.
        let sinks = if job.goes_on_elsewhere { &[][..] } else { &self.0 };
        for sink in sinks {
            sink.store(pool, job).await?;
        }
        if mark.await? {
            sinks.iter().for_each(|sink| sink.observe(pool, job));
        }
        Ok(())
    }
}
