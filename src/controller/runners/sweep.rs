//! The sweep compares GitHub's runners with the pools' pods, and repairs differences that no event reported.
//!
//! One listing serves all the pools that share a scope and a credential. Both lists can be out of
//! date, so nothing is deleted until a direct lookup confirms the difference.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use paddock_api::{PoolKey, Reason};
use paddock_core::{
    backoff::Backoff,
    pod::Stage,
    pool::sweep::{self, Mismatches},
    provider::Deletion,
};
use paddock_providers::{Admitted, Ownership, Providers, Purpose};
use paddock_runtime::{Clock, Error};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    pod_writer::PodWriter,
    state::{Cache, Change, Pool},
};

/// A deleted pod that may have left its runner behind triggers an early sweep, but not more often than this.
const SHORTEST_GAP: Duration = Duration::from_secs(10);
const LONGEST_SWEEP: Duration = Duration::from_mins(2);
/// GitHub's documentation asks for a second between writes that are made in bulk.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
/// GitHub treats the runner of a killed job as busy for many minutes, so retries back off.
const RETRY: Backoff = Backoff::seconds(10, 60);

pub struct Sweep {
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub pods: PodWriter,
    pub interval: Duration,
    pub clock: Clock,
}

impl Sweep {
    /// Runs for as long as this replica leads. The first sweep covers every pool, to catch up on time with no leader.
    pub async fn run(&self) {
        let cache = self.cache.clone();
        let leaks = self.cache.bus.subscribe(move |change| match change {
            Change::PodDeleted(key, pod)
                if cache.pool(key).is_some_and(|pool| pod.belongs_to(&pool) && pod.may_leave_a_runner(&pool)) =>
            {
                vec![key.clone()]
            }
            _ => Vec::new(),
        });
        let (mut everything_at, mut retry_at) = (Instant::now(), Instant::now());
        let (mut unfinished, mut retries) = (BTreeSet::new(), 0);
        loop {
            let until = if unfinished.is_empty() { everything_at } else { everything_at.min(retry_at) };
            let mut due = timeout_at(until, leaks.next()).await.unwrap_or_default();
            let began = Instant::now();
            if began >= everything_at {
                due.extend(self.cache.all_keys());
                everything_at = began + self.interval;
                self.release_abandoned_pods().await;
            }
            let is_retry = began >= retry_at;
            if is_retry {
                due.append(&mut unfinished);
            }
            let pools = due.iter().filter_map(|key| self.cache.pool(key)).collect();
            let groups = self.providers.admit_by_account(pools, |pool: &Pool| &pool.object, Purpose::Sweep).await;
            unfinished.extend(join_all(groups.iter().map(|group| self.sweep_account(group))).await.concat());
            if unfinished.is_empty() {
                (retry_at, retries) = (began, 0);
            } else if is_retry {
                retries += 1;
                retry_at = began + RETRY.delay(retries).min(self.interval);
            }
            sleep_until(began + SHORTEST_GAP.min(self.interval)).await;
        }
    }

    /// Removes the finalizer from pods whose pool is gone, as happens when the pool's finalizer is removed by hand.
    async fn release_abandoned_pods(&self) {
        for (key, pod) in self.cache.pods.filter(|pod| pod.has_finalizer) {
            if self.cache.pool(&key).is_none_or(|pool| !pod.belongs_to(&pool))
                && let Err(error) = self.pods.release(&pod).await
            {
                warn!(pool = %key, pod = pod.name, "the finalizer cannot be removed: {}", Error::from(error));
            }
        }
    }

    /// Returns the pools that are worth sweeping again soon.
    async fn sweep_account(&self, group: &[(Pool, Admitted)]) -> Vec<PoolKey> {
        let Some((first, Admitted { account, .. })) = group.first() else { return Vec::new() };
        let sweep = async {
            // The pods are read before the runners, so that every idle pod's runner must be in the list.
            let pods: Vec<_> = group.iter().map(|(pool, _)| self.cache.pods_of(pool)).collect();
            let listed = account.runners().await?;
            let mut unfinished = Vec::new();
            for ((pool, admitted), pods) in group.iter().zip(pods) {
                let runners = listed.iter().filter(|runner| admitted.ownership(runner) != Ownership::Foreign).collect();
                match self.repair(pool, admitted, sweep::compare(runners, &pods, self.clock.now())).await {
                    Ok(true) => {}
                    // A Kubernetes error in one pool must not keep the other pools from being swept.
                    Ok(false) | Err(Error { reason: Reason::KubernetesError, .. }) => unfinished.push(pool.key()),
                    Err(error) => return Err(error),
                }
            }
            Ok(unfinished)
        };
        match timeout(LONGEST_SWEEP, sweep).await {
            Ok(Ok(unfinished)) => return unfinished,
            Ok(Err(error)) if !error.reason.is_transient() => return Vec::new(),
            Ok(Err(error)) => warn!(pool = %first.key(), "the sweep failed: {error}"),
            Err(_) => warn!(pool = %first.key(), "the sweep ran out of time"),
        }
        group.iter().map(|(pool, _)| pool.key()).collect()
    }

    /// Returns whether nothing is left to do.
    async fn repair(&self, pool: &Pool, admitted: &Admitted, mismatches: Mismatches<'_>) -> Result<bool, Error> {
        let (key, mut finished) = (pool.key(), true);
        let pods = Api::<Pod>::namespaced(self.pods.client.clone(), &key.namespace);
        for runner in mismatches.runners_without_a_pod {
            // Anyone with a registration token can choose a runner's name, so it is checked before use in a URL.
            let could_be_a_pod = runner.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
            if could_be_a_pod && pods.get_metadata_opt(&runner.name).await?.is_some() {
                continue;
            }
            let Some(runner) = admitted.confirm(runner).await? else { continue };
            match admitted.account.delete_runner(&runner).await? {
                Deletion::Gone => info!(pool = %key, runner = runner.name, "deleted a runner whose pod is gone"),
                Deletion::Busy => finished = false,
            }
            sleep(BETWEEN_WRITES).await;
        }
        for pod in mismatches.pods_without_a_runner {
            if admitted.find_runner(&pod.name).await?.is_none() {
                if pod.stage() == Stage::Busy {
                    self.pods.drain(pod).await?
                } else {
                    self.pods.retire(pod).await?
                }
                info!(pool = %key, pod = pod.name, "replacing a pod that GitHub no longer knows");
            }
        }
        Ok(finished)
    }
}
