//! Keeps what webhook deliveries have said of each pool's jobs, in a ConfigMap of the controller's namespace.
//!
//! The replica that gets a delivery stores it before it responds, so the leader, and any later leader,
//! sees it through the watch. Patches of different keys can be applied in any order.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use backon::Retryable;
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Api,
    api::{DeleteParams, Patch, PostParams},
};
use paddock_api::{PoolKey, RunnerPool, Time, names::label};
use paddock_core::{
    backoff::Backoff,
    demand::{JobProgress, KnownJobs},
};
use paddock_runtime::{Error, Index, Retry, write};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::warn;

use crate::state::{Cache, Change, Pool};

/// These keys hold the pool's `namespace/name` and its UID. No job's id looks like them.
const POOL_KEY: &str = "pool";
const POOL_UID_KEY: &str = "poolUid";
/// GitHub does not resend a failed delivery, so a failed write is retried.
const WRITE_RETRY: Backoff = Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(4) };

pub struct Deliveries {
    maps: Api<ConfigMap>,
    pub index: Arc<Index<ConfigMap, DeliveredJobs>>,
}

pub struct DeliveredJobs {
    pool_uid: String,
    pub jobs: KnownJobs,
}

impl Deliveries {
    pub fn new(maps: Api<ConfigMap>) -> Arc<Self> {
        Arc::new(Self { maps, index: Index::new(read) })
    }

    /// Returns `None` if the pool has never had a delivery.
    pub fn of(&self, pool: &RunnerPool) -> Option<Arc<DeliveredJobs>> {
        self.index.of(&pool.key()).into_iter().find(|delivered| delivered.pool_uid == pool.id())
    }

    /// The API server retries concurrent patches of one object, which takes seconds for a matrix of jobs.
    /// So deliveries that arrive during a write are batched into the next write.
    pub async fn add(&self, pool: &Pool, id: String, news: JobProgress) -> Result<(), Error> {
        let batch = {
            let next = pool.state.next_deliveries.lock();
            next.jobs.lock().entry(id).or_default().add(news);
            next.clone()
        };
        let write = || async {
            let _guard = pool.state.delivery_write.lock().await;
            *pool.state.next_deliveries.lock() = Arc::default();
            let jobs = std::mem::take(&mut *batch.jobs.lock());
            (|| self.store(pool, &jobs)).retry(WRITE_RETRY.builder().with_max_times(6)).await
        };
        batch.stored.get_or_init(write).await.clone()
    }

    async fn store(&self, pool: &RunnerPool, jobs: &KnownJobs) -> Result<(), Error> {
        let data: BTreeMap<String, String> = jobs.iter().flat_map(|(id, job)| keys_of(id, job)).collect();
        match self.patch(pool, json!(data)).await {
            Err(Error { retry: Retry::Conflict, .. }) => {}
            outcome => return outcome,
        }
        let labels = Some([(label::DELIVERIES.into(), "true".into())].into());
        let metadata = ObjectMeta { name: Some(name_for(pool.id())), labels, ..ObjectMeta::default() };
        let owner = [(POOL_KEY.into(), pool.key().to_string()), (POOL_UID_KEY.into(), pool.id().into())];
        let map = ConfigMap { metadata, data: Some(data.into_iter().chain(owner).collect()), ..ConfigMap::default() };
        self.index.add_created(&self.maps.create(&PostParams::default(), &map).await?);
        Ok(())
    }

    pub async fn forget(&self, pool: &RunnerPool, ids: &[String]) -> Result<(), Error> {
        let Some(delivered) = self.of(pool) else { return Ok(()) };
        let keys = ids.iter().filter_map(|id| Some(keys_of(id, delivered.jobs.get(id)?))).flatten();
        let nulls: BTreeMap<String, ()> = keys.map(|(key, _)| (key, ())).collect();
        if nulls.is_empty() { Ok(()) } else { self.patch(pool, json!(nulls)).await }
    }

    async fn patch(&self, pool: &RunnerPool, data: Value) -> Result<(), Error> {
        let patch = Patch::Merge(json!({"data": data}));
        self.index.refresh(&self.maps.patch(&name_for(pool.id()), &write::as_paddock(), &patch).await?);
        Ok(())
    }

    /// Deletes the ConfigMaps of pools that are gone, for as long as this replica leads. An owner
    /// reference cannot do that, since the pool is in another namespace.
    pub async fn collect_garbage(&self, cache: Arc<Cache>) {
        let changed = cache.bus.subscribe_if(|change| matches!(change, Change::PoolSpec(_)));
        loop {
            for (key, delivered) in self.index.filter(|_| true) {
                if cache.pool(&key).is_none_or(|pool| pool.id() != delivered.pool_uid)
                    && let Err(error) =
                        write::delete_with(&self.maps, &name_for(&delivered.pool_uid), DeleteParams::default()).await
                {
                    warn!(pool = %key, "the deliveries of a deleted pool cannot be deleted: {}", Error::from(error));
                }
            }
            let _ = timeout(Duration::from_mins(5), changed.next()).await;
        }
    }
}

fn name_for(pool_uid: &str) -> String {
    format!("paddock-jobs-{pool_uid}")
}

/// Each field of a job has its own key, so that two replicas' patches for one job do not overwrite each other.
fn keys_of(id: &str, job: &JobProgress) -> impl Iterator<Item = (String, String)> {
    let time = |at: Option<Time>| at.map(|at| at.timestamp_millis().to_string());
    let facts = [("queued", time(job.queued_at)), ("taken", time(job.taken_at)), ("runner", job.runner.clone())];
    facts.into_iter().filter_map(move |(fact, value)| Some((format!("{id}.{fact}"), value?)))
}

fn read(map: &ConfigMap) -> Option<(PoolKey, DeliveredJobs)> {
    let data = map.data.as_ref()?;
    let mut jobs = KnownJobs::new();
    for (key, value) in data {
        let Some((id, fact)) = key.split_once('.') else { continue };
        let time = || Time::from_timestamp_millis(value.parse().ok()?);
        let job = jobs.entry(id.into()).or_default();
        match fact {
            "queued" => job.queued_at = time(),
            "taken" => job.taken_at = time(),
            _ => job.runner = Some(value.clone()),
        }
    }
    let (namespace, name) = data.get(POOL_KEY)?.split_once('/')?;
    Some((PoolKey::new(namespace, name), DeliveredJobs { pool_uid: data.get(POOL_UID_KEY)?.clone(), jobs }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_process::{World, live_pool};

    #[tokio::test(start_paused = true)]
    async fn two_replicas_news_of_a_job_add_up_and_go_with_the_pool() {
        let (world, cache) = (World::start().await, Cache::new());
        let [ours, theirs] = [(); 2].map(|()| Deliveries::new(Api::namespaced(world.testbed.kubernetes(), "home")));
        cache.put_pool(live_pool(""));
        let pool = cache.pools().remove(0);
        let queued = JobProgress { queued_at: Time::from_timestamp(1, 0), ..JobProgress::default() };
        let taken = JobProgress { queued_at: None, taken_at: Time::from_timestamp(2, 0), runner: Some("pod".into()) };
        ours.add(&pool, "7".into(), queued.clone()).await.unwrap();
        theirs.add(&pool, "7".into(), taken.clone()).await.unwrap();
        ours.add(&pool, "8".into(), queued.clone()).await.unwrap();
        assert_eq!(ours.of(&pool).unwrap().jobs["7"], JobProgress { queued_at: queued.queued_at, ..taken });

        ours.forget(&pool, &["7".into(), "9".into()]).await.unwrap();
        assert_eq!(ours.of(&pool).unwrap().jobs, [("8".into(), queued)].into());
        for expected in [1, 0] {
            timeout(Duration::from_secs(1), ours.collect_garbage(cache.clone())).await.unwrap_err();
            assert_eq!(world.testbed.objects::<ConfigMap>("configmaps").len(), expected);
            cache.remove_pool(&pool);
        }
    }
}
