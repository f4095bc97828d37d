//! Deletes at GitHub the runners that the reconciler has chosen to remove, and then marks their pods
//! as retired. GitHub refuses to delete a runner that has a job, so no job can reach a retired pod.
//! Until GitHub responds, the runner keeps listening, and runs any job that it gets.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::{StreamExt, stream};
use paddock_api::{
    PoolKey, RunnerPool, Time,
    policy::{PolicyInForce, evaluate},
    time::from_kubernetes,
};
use paddock_core::{
    backoff::Backoff,
    pod::{RunnerPod, Stage},
    provider::Deletion,
};
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{Clock, Error, Live, Retry};
use tracing::warn;

use crate::{
    pod_writer::PodWriter,
    state::{Cache, Change, Pool, PoolController},
};

/// Retirement waits this long for a starting runner to listen, so that one attempt at GitHub is usually enough.
const TIME_TO_LISTEN: TimeDelta = TimeDelta::seconds(10);
/// For this long, a runner that GitHub does not list may still be about to register.
const TIME_TO_REGISTER: TimeDelta = TimeDelta::minutes(2);
const BACKOFF: Backoff = Backoff::seconds(2, 60);
const AT_ONCE: usize = 4;

pub struct Retirement {
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub pods: PodWriter,
    pub policy: Live<PolicyInForce>,
    pub deregister_timeout: Duration,
    pub clock: Clock,
}

impl PoolController for Retirement {
    fn concerned(&self, change: &Change, _: &Cache) -> Vec<PoolKey> {
        match change {
            Change::Pod(pool, pod) if pod.is_retiring() => vec![pool.clone()],
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let mut pods = self.cache.pods_of(pool);
        pods.retain(|pod| {
            pod.is_retiring() && matches!(pod.stage(), Stage::Starting | Stage::Idle) && !pod.is_terminating()
        });
        let earlier = std::mem::take(&mut pool.leader_state().retirements);
        let attempts: Vec<_> =
            pods.iter().map(|pod| self.attempt_if_due(pool, pod, earlier.get(&pod.uid).copied())).collect();
        let outcomes: Vec<_> = stream::iter(attempts).buffered(AT_ONCE).collect().await;
        let unfinished: HashMap<_, _> =
            pods.iter().zip(outcomes).filter_map(|(pod, retry)| Some((pod.uid.clone(), retry?))).collect();
        let next = unfinished.values().map(|(_, at)| self.clock.until(*at)).min();
        pool.leader_state().retirements = unfinished;
        next
    }
}

impl Retirement {
    /// Takes and returns the failure count and the time of the next attempt. Returns `None` once the pod is retired.
    async fn attempt_if_due(&self, pool: &Pool, pod: &RunnerPod, earlier: Option<(u32, Time)>) -> Option<(u32, Time)> {
        // A pod with no failures was only waiting for its runner to listen, so it is due as soon as that happens.
        let (failures, retry_at) = earlier.filter(|(failures, _)| *failures > 0).unwrap_or_default();
        let due_at = registering_since(pod).map_or(retry_at, |since| retry_at.max(since + TIME_TO_LISTEN));
        if self.clock.now() < due_at {
            return Some((failures, due_at));
        }
        let error = self.attempt(pool, pod).await.err()?;
        if !matches!(error.retry, Retry::NotReady | Retry::Conflict) {
            warn!(pod = pod.name, "the runner cannot be retired yet: {error}");
        }
        Some((failures + 1, error.retry_at(BACKOFF, failures + 1, self.clock.now())))
    }

    async fn attempt(&self, pool: &Pool, pod: &RunnerPod) -> Result<(), Error> {
        match self.providers.admit(&pool.object, Purpose::CleanUp)?.retire(pod).await {
            Ok(None) if registering_since(pod).is_some_and(|at| self.clock.now() < at + TIME_TO_REGISTER) => {
                Err(Error::not_ready("the runner may be about to register"))
            }
            // The agent may report the runner's exit before GitHub responds, so the pod is read from the cache again.
            Ok(None | Some(Deletion::Gone)) => match self.cache.pods.get(&pod.uid).filter(|(_, pod)| pod.is_retiring())
            {
                Some((_, current)) => Ok(self.pods.mark_retired(&current).await?),
                None => Ok(()),
            },
            Ok(Some(Deletion::Busy)) => Err(Error::not_ready("the runner is being given a job")),
            Err(error) if self.must_stop_anyway(pool, &error) => Ok(self.pods.drain(pod).await?),
            Err(error) => Err(error),
        }
    }

    /// Whether to drain the pod although its runner cannot be retired. A suspended, denied or deleted pool does
    /// not wait for a broken credential, and a deleted pool waits out an outage only for `deregister_timeout`.
    fn must_stop_anyway(&self, pool: &RunnerPool, error: &Error) -> bool {
        let deleted_at = pool.metadata.deletion_timestamp.as_ref().map(from_kubernetes);
        match error.reason.is_transient() {
            true => deleted_at.is_some_and(|at| at + self.deregister_timeout <= self.clock.now()),
            false => {
                deleted_at.is_some() || pool.spec.suspend || evaluate(pool, &self.policy.load()).permit().is_none()
            }
        }
    }
}

/// Returns when the pod was chosen for removal, if its runner has not listened yet.
fn registering_since(pod: &RunnerPod) -> Option<Time> {
    pod.retiring_since.filter(|_| pod.stage() == Stage::Starting)
}
