//! Stores the notifiers' work for each job in a ConfigMap, and has the leader do it.
//!
//! The ConfigMap is in the controller's namespace, where no tenant can forge one. Each notifier has a
//! key of its own in it, which is removed when that notifier is done.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, ResourceExt, api::DeleteParams};
use paddock_api::{Explanation, PoolKey, Reason, RunnerPool, RunnerPoolSpec, names::label};
use paddock_core::{job::FinishedJob, notice::Notice};
use paddock_protocol::text::fingerprint;
use paddock_runtime::{Error, Events, Index, Retry, shares, write};
use serde_json::json;
use tokio::task::JoinSet;
use tracing::warn;

use super::{
    follow_up::{FollowUp, Notifier, until_written, wait_for_pod},
    recorder::Sink,
    sinks::event_about,
};
use crate::state::{Cache, Change, Pool};

const JOB_KEY: &str = "outcome";
const MAX_PER_POOL: usize = 500;
const MAX_IN_ALL: usize = 5000;

pub struct Outbox {
    maps: Api<ConfigMap>,
    cache: Arc<Cache>,
    events: Events,
    notifiers: Vec<Box<dyn AnyNotifier>>,
    pub index: Arc<Index<ConfigMap, OutboxEntry>>,
}

pub struct OutboxEntry {
    pub uid: String,
    name: String,
    job: FinishedJob,
    /// Each notifier's state as JSON, by its key.
    states: BTreeMap<String, String>,
}

/// A [`Notifier`] whose state is JSON, so that different ones fit into one list.
trait AnyNotifier: Send + Sync {
    fn key(&self) -> &'static str;
    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<(String, bool)>;
    fn deliver<'a>(&'a self, follow_up: &'a FollowUp, state: &'a str) -> BoxFuture<'a, ()>;
}

impl<N: Notifier> AnyNotifier for N {
    fn key(&self) -> &'static str {
        N::KEY
    }

    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<(String, bool)> {
        Some((json!(Notifier::plan(self, spec, job)?).to_string(), N::IS_ESSENTIAL))
    }

    fn deliver<'a>(&'a self, follow_up: &'a FollowUp, state: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            match serde_json::from_str(state) {
                Ok(state) => Notifier::deliver(self, follow_up, state).await,
                Err(error) => warn!("the outbox's key {} cannot be read, and is dropped: {error}", N::KEY),
            }
        })
    }
}

impl Outbox {
    pub fn new(maps: Api<ConfigMap>, cache: Arc<Cache>, events: Events) -> Self {
        Self { maps, cache, events, notifiers: Vec::new(), index: Index::new(read) }
    }

    pub fn with(mut self, notifier: impl Notifier) -> Self {
        self.notifiers.push(Box::new(notifier));
        self
    }

    /// Runs for as long as this replica leads.
    pub async fn run(self: Arc<Self>) {
        let changed = self
            .cache
            .bus
            .subscribe(|change| if let Change::Outbox(uid) = change { vec![uid.clone()] } else { Vec::new() });
        let (mut started, mut running) = (HashSet::new(), JoinSet::new());
        let mut uids: BTreeSet<String> =
            self.index.filter(|_| true).iter().map(|(_, entry)| entry.uid.clone()).collect();
        loop {
            for uid in uids {
                match self.index.get(&uid) {
                    Some((_, entry)) if started.insert(uid.clone()) => drop(running.spawn(self.clone().deliver(entry))),
                    Some(_) => {}
                    None => drop(started.remove(&uid)),
                }
            }
            while running.try_join_next().is_some() {}
            uids = changed.next().await;
        }
    }

    #[tracing::instrument(skip_all, fields(pool = %entry.job.pool_key(), pod = entry.job.pod))]
    async fn deliver(self: Arc<Self>, entry: Arc<OutboxEntry>) {
        let pending: Vec<_> =
            self.notifiers.iter().filter_map(|it| Some((it.as_ref(), entry.states.get(it.key())?))).collect();
        let left = AtomicUsize::new(pending.len());
        let deliveries: Vec<_> =
            pending.into_iter().map(|(notifier, state)| self.deliver_one(&entry, notifier, state, &left)).collect();
        join_all(deliveries).await;
        // Until the pod is marked as recorded, its job may be recorded again, and only this entry prevents a repeat.
        wait_for_pod(&self.cache, &entry.job.id, |pod| pod.is_none_or(|pod| pod.is_recorded)).await;
        until_written(|| async {
            write::delete_with(&self.maps, &entry.name, DeleteParams::default()).await.map(drop)
        })
        .await;
    }

    async fn deliver_one(&self, entry: &OutboxEntry, notifier: &dyn AnyNotifier, state: &str, left: &AtomicUsize) {
        let follow_up = FollowUp {
            job: entry.job.clone(),
            cache: self.cache.clone(),
            events: self.events.clone(),
            maps: self.maps.clone(),
            entry: entry.name.clone(),
            key: notifier.key(),
        };
        notifier.deliver(&follow_up, state).await;
        // The last notifier need not remove its key if the whole ConfigMap is deleted next.
        let is_marked = self.cache.pods.get(&entry.job.id).is_none_or(|(_, pod)| pod.is_recorded);
        if left.fetch_sub(1, Relaxed) > 1 || !is_marked {
            follow_up.save(None::<&()>).await;
        }
    }

    async fn warn(&self, pool: &RunnerPool, job: &FinishedJob, what: &str) {
        let notice = Notice::Warning(Explanation::new(Reason::NotificationFailed, format!("job {} {what}", job.job)));
        self.events.publish_once(pool, &notice, &fingerprint(&[&job.id, what], 16), event_about(job)).await;
    }
}

#[async_trait]
impl Sink for Outbox {
    async fn store(&self, pool: &Pool, job: &FinishedJob) -> Result<(), Error> {
        let mut planned: Vec<_> =
            self.notifiers.iter().filter_map(|it| Some((it.key(), it.plan(&pool.spec, job)?))).collect();
        let is_over = |times: usize| {
            let of_namespace = self.index.filter(|entry| entry.job.namespace == job.namespace).len();
            let free = (times * MAX_IN_ALL).saturating_sub(self.index.count());
            !shares::is_within_share(of_namespace, free) || self.index.of(&pool.key()).len() >= times * MAX_PER_POOL
        };
        if planned.extract_if(.., |(_, (_, is_essential))| is_over(if *is_essential { 2 } else { 1 })).count() > 0 {
            let why =
                "gets no notification: too many earlier jobs are waiting for theirs; see the Warnings about those";
            self.warn(pool, job, why).await;
        }
        if planned.is_empty() {
            return Ok(());
        }
        let states = planned.into_iter().map(|(key, (state, _))| (key.into(), state));
        let metadata = ObjectMeta {
            name: Some(format!("paddock-errand-{}", fingerprint(&[&job.id], 20))),
            labels: Some([(label::OUTBOX.into(), "true".into())].into()),
            ..ObjectMeta::default()
        };
        let data = Some(states.chain([(JOB_KEY.into(), json!(job).to_string())]).collect());
        let map = ConfigMap { metadata, data, ..ConfigMap::default() };
        match write::create_once(&self.maps, &map).await.map_err(Error::from) {
            Ok(_) => {}
            // A retry would fail the same way, and the finalizer would keep the pod for ever.
            Err(Error { retry: Retry::Never, message, .. }) => {
                self.warn(pool, job, &format!("gets no notification or re-run: {message}")).await
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn read(map: &ConfigMap) -> Option<(PoolKey, OutboxEntry)> {
    let mut states = map.data.clone()?;
    let job: FinishedJob = serde_json::from_str(&states.remove(JOB_KEY)?).ok()?;
    Some((job.pool_key(), OutboxEntry { uid: map.uid()?, name: map.name_any(), job, states }))
}
