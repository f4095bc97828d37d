//! Sends each finished job to the store, or to the backlog.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::Client;
use paddock_core::{job::FinishedJob, records::Record};
use paddock_runtime::Error;
use tracing::debug;

use super::{backlog::Backlog, client::StoreClient, pod_logs};
use crate::{jobs::Sink, state::Pool};

/// The job's pod is kept meanwhile, so a store that is slower than this counts as away.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct StoreSink {
    pub client: Client,
    pub store: StoreClient,
    pub backlog: Arc<Backlog>,
}

#[async_trait]
impl Sink for StoreSink {
    async fn store(&self, _: &Pool, job: &FinishedJob) -> Result<(), Error> {
        let wants_log = job.has_failed() && !job.was_refused() && self.backlog.has_room_for_a_log(&job.namespace);
        let log = if wants_log { pod_logs::end(&self.client, job).await } else { None };
        let record = [Record { job: job.clone(), log }];
        if self.backlog.is_empty() {
            match self.store.add(&record, PATIENCE).await {
                Ok(()) => return Ok(()),
                Err(error) => debug!("the store has not taken the record: {error}"),
            }
        }
        self.backlog.add(&record[0]).await
    }
}
