//! Keeps the records that the store has not taken, each in a ConfigMap, and has the leader deliver them.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures::future::try_join_all;
use k8s_openapi::{
    api::core::v1::ConfigMap,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{Api, api::ListParams};
use paddock_api::{PoolKey, names::label};
use paddock_core::{backoff::Backoff, records::Record};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Bus, Error, Index, Retry, shares, write};
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use super::client::{StoreClient, TIMEOUT};
use crate::{metrics::ReplicaMetrics, state::Change};

const KEY: &str = "record";
pub const MOST_RECORDS: usize = 10_000;
/// Later records have no log, so that the whole backlog takes about 30 MiB of etcd.
const MOST_WITH_LOGS: usize = 1000;
const BATCH: u32 = 50;
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(8) };

pub struct Backlog {
    maps: Api<ConfigMap>,
    /// The controller's Deployment, so that the backlog goes when Paddock is uninstalled.
    owner: Option<OwnerReference>,
    metrics: Arc<ReplicaMetrics>,
    pub index: Arc<Index<ConfigMap, Entry>>,
}

pub struct Entry {
    namespace: String,
    has_log: bool,
}

impl Backlog {
    pub fn new(maps: Api<ConfigMap>, owner: Option<OwnerReference>, metrics: Arc<ReplicaMetrics>) -> Self {
        Self { maps, owner, metrics, index: Index::new(summarize) }
    }

    pub fn is_empty(&self) -> bool {
        self.index.count() == 0
    }

    pub fn has_room_for_a_log(&self, namespace: &str) -> bool {
        self.has_room(namespace, MOST_WITH_LOGS, |entry| entry.has_log)
    }

    fn has_room(&self, namespace: &str, limit: usize, counts: fn(&Entry) -> bool) -> bool {
        let counted = self.index.filter(counts);
        let own = counted.iter().filter(|(_, entry)| entry.namespace == namespace).count();
        shares::is_within_share(own, limit.saturating_sub(counted.len()))
    }

    /// A record that does not fit is dropped and counted. An error means that Kubernetes may take it later.
    pub async fn add(&self, record: &Record) -> Result<(), Error> {
        if !self.has_room(&record.job.namespace, MOST_RECORDS, |_| true) {
            self.count_dropped(record, "too many records are waiting for the store; see paddock doctor");
            return Ok(());
        }
        let metadata = ObjectMeta {
            name: Some(format!("paddock-record-{}", fingerprint(&[&record.job.id], 20))),
            labels: Some([(label::BACKLOG.into(), "true".into())].into()),
            owner_references: self.owner.clone().map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        let data = Some([(KEY.into(), json!(record).to_string())].into());
        let map = ConfigMap { metadata, data, ..ConfigMap::default() };
        match write::create_once(&self.maps, &map).await.map_err(Error::from) {
            Ok(created) => created.iter().for_each(|created| self.index.add_created(created)),
            // A retry would fail the same way, and the finalizer would keep the pod for ever.
            Err(Error { retry: Retry::Never, message, .. }) => self.count_dropped(record, &message),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn count_dropped(&self, Record { job, .. }: &Record, why: &str) {
        warn!(pool = %job.pool_key(), pod = job.pod, "the job's record is dropped: {why}");
        self.metrics.dropped_records.fetch_add(1, Relaxed);
    }

    /// Runs for as long as this replica leads.
    pub async fn deliver(&self, store: &StoreClient, bus: &Bus<Change>) {
        let (changed, mut failures) = (bus.subscribe_if(|change| matches!(change, Change::Backlog)), 0);
        loop {
            self.metrics.backlog.store(self.index.count(), Relaxed);
            match if self.is_empty() { Ok(0) } else { self.deliver_some(store).await } {
                Ok(delivered) => {
                    if std::mem::take(&mut failures) > 0 {
                        info!("the store takes records again");
                    }
                    if delivered == 0 {
                        changed.next().await;
                    }
                }
                Err(error) => {
                    if failures == 0 {
                        warn!("records are waiting for the store: {error}; see paddock doctor");
                    }
                    failures += 1;
                    sleep(BACKOFF.delay(failures)).await;
                }
            }
        }
    }

    /// Returns how many records have left the backlog.
    async fn deliver_some(&self, store: &StoreClient) -> anyhow::Result<usize> {
        // Asking first spares Kubernetes a list for as long as there is no store.
        store.is_ready().await?;
        let mut maps = self.maps.list(&ListParams::default().labels(label::BACKLOG).limit(BATCH)).await?.items;
        maps.retain(|map| map.metadata.deletion_timestamp.is_none());
        store.add(&Vec::from_iter(maps.iter().filter_map(read)), TIMEOUT).await?;
        Ok(try_join_all(maps.iter().map(|map| write::delete(&self.maps, &map.metadata))).await?.len())
    }
}

fn read(map: &ConfigMap) -> Option<Record> {
    serde_json::from_str(map.data.as_ref()?.get(KEY)?).ok()
}

fn summarize(map: &ConfigMap) -> Option<(PoolKey, Entry)> {
    read(map).map(|Record { job, log }| (job.pool_key(), Entry { namespace: job.namespace, has_log: log.is_some() }))
}
