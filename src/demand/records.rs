//! Writes the webhook's records into a pool's status.
//!
//! Patches of one object that race are each retried by the API server, which a matrix of jobs would
//! turn into seconds. So news that comes during a write waits, and goes out in the next one together.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use kube::{Api, api::Patch};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tracing::warn;

use crate::{
    api::{JobRecord, JobRecords, PoolKey, RunnerPool},
    runtime::{Context, write},
};

/// A pool is here for as long as a task is writing for it. The server's connections bound the size.
#[derive(Default)]
pub struct Batches(Mutex<HashMap<PoolKey, Batch>>);

#[derive(Default)]
struct Batch {
    jobs: JobRecords,
    waiting: Vec<oneshot::Sender<()>>,
}

/// Returns whether it is stored.
pub(super) async fn add(pool: PoolKey, id: String, news: JobRecord, context: &Arc<Context>) -> bool {
    let (tell, stored) = oneshot::channel();
    {
        let mut batches = context.batches.0.lock();
        let entry = batches.entry(pool.clone());
        if matches!(entry, Entry::Vacant(_)) {
            tokio::spawn(flush(pool, context.clone()));
        }
        let batch = entry.or_default();
        let record = batch.jobs.entry(id).or_default();
        (record.queued_at, record.taken_at) = (record.queued_at.or(news.queued_at), record.taken_at.or(news.taken_at));
        record.runner = record.runner.take().or(news.runner);
        batch.waiting.push(tell);
    }
    stored.await.is_ok()
}

async fn flush(pool: PoolKey, context: Arc<Context>) {
    let next = || {
        let mut batches = context.batches.0.lock();
        let batch = batches.remove(&pool).filter(|batch| !batch.waiting.is_empty())?;
        batches.insert(pool.clone(), Batch::default());
        Some(batch)
    };
    while let Some(Batch { jobs, waiting }) = next() {
        // GitHub sends nothing twice, so this is the only chance.
        let store = || merge(&pool, json!(jobs), &context);
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(6);
        match store.retry(backoff).when(|error| !write::was_overtaken(error)).await {
            // A caller that has hung up needs no telling.
            Ok(()) => waiting.into_iter().for_each(|caller| caller.send(()).unwrap_or_default()),
            Err(error) => warn!(%pool, "deliveries cannot be stored: {error}"),
        }
    }
}

pub async fn forget(pool: &PoolKey, ids: &[String], context: &Context) -> kube::Result<()> {
    merge(pool, ids.iter().map(|id| (id, Value::Null)).collect(), context).await
}

/// With no version to match, since such patches can be applied in any order.
async fn merge(pool: &PoolKey, jobs: Value, context: &Context) -> kube::Result<()> {
    let pools = Api::<RunnerPool>::namespaced(context.client.clone(), &pool.namespace);
    let patch = Patch::Merge(json!({"status": {"jobs": jobs}}));
    pools.patch_status(&pool.name, &write::as_paddock(), &patch).await.map(drop)
}
