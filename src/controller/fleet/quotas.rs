//! Allocates the room under the quotas whenever anything changes, lets tasks' pods start, and stores each quota's status.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, ResourceExt, api::Patch};
use paddock_api::{
    Amounts, PoolKey, RunnerPool, Time,
    names::QUOTA_GATE,
    quota::{RunnerQuota, RunnerQuotaStatus},
};
use paddock_core::fleet::{
    allocation::{Claim, Limit, allocate},
    claim,
    report::{self, Share},
    resource_quota::OtherPods,
};
use paddock_runtime::{Clock, Error, Retry, write};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::warn;

use super::shares::{Entry, Shares};
use crate::state::Change;

/// Time alone changes what a stuck pod counts for.
const RESYNC: Duration = Duration::from_secs(2);
/// After a round the controller rests for this many times as long, which bounds its use of the CPU.
const REST: u32 = 19;
const BETWEEN_STATUS_WRITES: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;

pub struct QuotaController {
    pub client: Client,
    pub shares: Arc<Shares>,
    pub clock: Clock,
}

#[derive(Default)]
struct Round {
    /// The pools that have news.
    pools: Vec<PoolKey>,
    /// The pods of tasks that may start.
    admitted: Vec<PoolKey>,
    statuses: Vec<(Arc<RunnerQuota>, RunnerQuotaStatus)>,
}

impl QuotaController {
    /// Runs for as long as this replica leads.
    pub async fn run(&self) {
        let bus = &self.shares.cache.bus;
        let changed = bus.subscribe_if(|change| {
            matches!(
                change,
                Change::Quotas | Change::Claims | Change::PoolSpec(_) | Change::Pod(..) | Change::PodDeleted(..)
            )
        });
        let (statuses, to_store) = watch::channel(Vec::new());
        let rounds = async {
            let mut other_pods = HashMap::new();
            loop {
                let began = Instant::now();
                let round = self.allocate(&mut other_pods, self.clock.now());
                let rest = began.elapsed() * REST;
                round.pools.into_iter().for_each(|pool| bus.publish(Change::Quota(pool)));
                statuses.send_replace(round.statuses);
                // The next round must see these pods as running.
                stream::iter(round.admitted).for_each_concurrent(AT_ONCE, |pod| self.admit(pod)).await;
                sleep(rest).await;
                let _ = timeout(RESYNC, changed.next()).await;
            }
        };
        tokio::join!(rounds, self.store_statuses(to_store));
    }

    fn allocate(&self, other_pods: &mut HashMap<String, OtherPods>, now: Time) -> Round {
        let (cache, fleet) = (&self.shares.cache, &self.shares.cache.fleet);
        let mut entries = self.shares.pools.lock();
        if entries.is_empty() && fleet.quotas.count() + fleet.resource_quotas.count() + fleet.task_pods.count() == 0 {
            return Round::default();
        }
        let mut quotas = fleet.quotas.filter(|_| true);
        quotas.sort_by(|a, b| a.0.cmp(&b.0));
        let mut limits: Vec<Limit> = quotas.iter().map(|(_, quota)| Limit::from(&**quota)).collect();
        let covering = |namespace: &str| -> Option<Vec<usize>> {
            let labels = fleet.labels(namespace)?;
            Some((0..quotas.len()).filter(|index| quotas[*index].1.covers(&labels)).collect())
        };

        let mut by_namespace = BTreeMap::<String, Vec<Arc<RunnerPool>>>::new();
        cache.objects().into_iter().for_each(|pool| by_namespace.entry(pool.key().namespace).or_default().push(pool));
        let (mut pools, mut claims, mut earlier) = (Vec::new(), Vec::new(), std::mem::take(other_pods));
        for (namespace, mut members) in by_namespace {
            let shared = Some(fleet.resource_quotas_of(&namespace)).filter(|_| members.len() > 1).unwrap_or_default();
            let Some(mut indexes) = covering(&namespace).filter(|it| it.len() + shared.len() > 0) else { continue };
            members.sort_by_key(|pool| pool.name_any());
            let own: Vec<Claim> = members
                .iter()
                .map(|pool| self.claim(pool, entries.entry(pool.id().into()).or_default(), now))
                .collect();
            let mut used = Amounts::default();
            own.iter().for_each(|claim| used.add(&claim.present_use, 1));
            for quota in shared.iter().flat_map(|quota| quota.as_ref()) {
                let others =
                    other_pods.entry(quota.uid.clone()).or_insert(earlier.remove(&quota.uid).unwrap_or_default());
                indexes.push(limits.len());
                limits.push(quota.limit(&namespace, &used, others, now));
            }
            claims.extend(own.into_iter().map(|claim| Claim { limits: indexes.clone(), ..claim }));
            pools.extend(members);
        }
        let mut tasks = fleet.task_pods.filter(Option::is_some);
        tasks.sort_by_key(|(_, pod)| (**pod).as_ref().map(|pod| (pod.created_at, pod.name.clone())));
        claims.extend(tasks.iter().filter_map(|(PoolKey { namespace, .. }, pod)| {
            Some(Claim { limits: covering(namespace)?, ..(**pod).as_ref()?.claim(namespace) })
        }));

        let grants = allocate(&limits, &claims);
        let (mut round, mut before) = (Round::default(), std::mem::take(&mut *entries));
        for (index, share) in report::shares(&limits, &claims, &grants).into_iter().enumerate() {
            let (claim, permits) = (&claims[index], grants[index].create);
            let key = PoolKey::new(&claim.namespace, &claim.name);
            let Some(pool) = pools.get(index) else {
                round.admitted.extend((permits > 0).then_some(key));
                continue;
            };
            let entry = before.remove(pool.id()).unwrap_or_default();
            // A pool that has not said what it wants would lose its idle pods.
            // Capacity beyond the pool's cap means nothing, and would be news to every pool with each job of any.
            let share =
                share.zip(entry.want.as_ref()).map(|(it, want)| Share { capacity: it.capacity.min(want.cap), ..it });
            round
                .pools
                .extend((share != entry.share || permits > entry.permits || entry.want.is_none()).then_some(key));
            entries.insert(
                pool.id().into(),
                Entry { share, permits, pod: claim.pod.clone(), last_job_at: claim.last_job_at, ..entry },
            );
        }
        // What is left are the pools that no quota covers any more.
        round.pools.extend(cache.keys_where(|pool| before.contains_key(pool.id())));
        for (index, (_, quota)) in quotas.into_iter().enumerate() {
            let observed_generation = quota.metadata.generation.unwrap_or_default();
            let status = report::status(index, &limits[index], &claims, &grants);
            round.statuses.push((quota, RunnerQuotaStatus { observed_generation, ..status }));
        }
        round
    }

    fn claim(&self, pool: &RunnerPool, entry: &Entry, now: Time) -> Claim {
        let want = entry.want.clone().unwrap_or_default();
        let mut claim = claim::of_pool(pool, &want, &self.shares.cache.pods_of(pool), entry.creating, now);
        claim.pod.raise_to(&entry.job_pod);
        Claim { last_job_at: claim.last_job_at.max(entry.last_job_at), ..claim }
    }

    async fn admit(&self, pod: PoolKey) {
        let patch = Patch::Strategic(json!({"spec": {"schedulingGates": [{"name": QUOTA_GATE, "$patch": "delete"}]}}));
        let pods = Api::<Pod>::namespaced(self.client.clone(), &pod.namespace);
        match pods.patch(&pod.name, &write::as_paddock(), &patch).await {
            Ok(started) => self.shares.cache.fleet.task_pods.refresh(&started),
            Err(error) => warn!(%pod, "a task's pod cannot be let start: {}", Error::from(error)),
        }
    }

    async fn store_statuses(&self, mut latest: watch::Receiver<Vec<(Arc<RunnerQuota>, RunnerQuotaStatus)>>) {
        while latest.changed().await.is_ok() {
            let mut statuses = latest.borrow_and_update().clone();
            statuses.retain(|(quota, status)| quota.status.as_ref() != Some(status));
            for (quota, status) in &statuses {
                match write::status(&Api::all(self.client.clone()), &**quota, status).await.map_err(Error::from) {
                    Err(error) if error.retry != Retry::Conflict => {
                        warn!(quota = quota.name_any(), "the quota's status cannot be stored: {error}")
                    }
                    _ => {}
                }
            }
            sleep(if statuses.is_empty() { Duration::ZERO } else { BETWEEN_STATUS_WRITES }).await;
        }
    }
}
