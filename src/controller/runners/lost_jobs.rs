//! Finds the jobs that have died with their node. No kubelet reports those, so the provider is asked about their runners.

use std::{sync::Arc, time::Duration};

use paddock_api::{PoolKey, time::until};
use paddock_core::{
    nodes::job_is_lost,
    pod::{RunnerPod, Stage},
};
use paddock_providers::{Providers, Purpose};
use paddock_runtime::{Clock, Error};
use tracing::warn;

use crate::{
    pod_writer::PodWriter,
    state::{Cache, Change, Pool, PoolController},
};

/// The provider is asked this often at first, and ever more seldom about a node that is only cut off.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);
const LONGEST_INTERVAL: Duration = Duration::from_mins(1);

pub struct LostJobs {
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub pods: PodWriter,
    pub clock: Clock,
}

impl PoolController for LostJobs {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        match change {
            Change::Nodes => cache.all_keys(),
            Change::Pod(pool, pod) if pod.stage() == Stage::Busy && cache.nodes().unreachable_since(pod).is_some() => {
                vec![pool.clone()]
            }
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let (nodes, now) = (self.cache.nodes(), self.clock.now());
        let busy = self.cache.pods_of(pool).into_iter().filter(|pod| pod.stage() == Stage::Busy);
        let suspects: Vec<_> = busy.filter_map(|pod| Some((nodes.unreachable_since(&pod)?, pod))).collect();
        let latest = suspects.iter().map(|(since, _)| *since).max()?;

        let pods: Vec<&RunnerPod> = suspects.iter().map(|(_, pod)| &**pod).collect();
        let list = async { self.providers.admit(&pool.object, Purpose::Sweep)?.runners_of(&pods).await };
        let runners =
            list.await.inspect_err(|error| warn!("the runners on an unreachable node cannot be looked up: {error}"));
        for (since, pod) in &suspects {
            let runner = runners.iter().flatten().find(|runner| runner.name == pod.name);
            let written = match runners.as_ref().map(|_| runner.is_none()) {
                Ok(is_gone) if is_gone != pod.runner_is_gone => self.pods.set_runner_gone(pod, is_gone).await,
                _ if job_is_lost(now - *since, runner) => self.pods.mark_lost(pod).await,
                _ => Ok(()),
            };
            if let Err(error) = written {
                warn!(pod = pod.name, "the fate of the pod's job cannot be stored: {}", Error::from(error));
            }
        }
        Some((until(now, latest) / 6).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL))
    }
}
