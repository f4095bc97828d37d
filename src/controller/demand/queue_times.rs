//! Notes on a busy pod when its job was queued. Only the leader may know that, and only for a few minutes,
//! whereas any replica may record the job, hours later.

use std::{sync::Arc, time::Duration};

use paddock_api::{PoolKey, Time, names::annotation};
use paddock_core::pod::{RunnerPod, Stage};
use paddock_runtime::write::is_conflict;
use serde_json::json;

use super::sources::DemandSources;
use crate::{
    pod_writer::PodWriter,
    state::{Cache, Change, Pool, PoolController},
};

const TIME_TO_DETACH: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

pub struct QueueTimes {
    pub cache: Arc<Cache>,
    pub demand: Arc<DemandSources>,
    pub pods: PodWriter,
}

fn lacks_it(pod: &RunnerPod) -> bool {
    pod.queued_at.is_none() && pod.stage() == Stage::Busy
}

/// The write would make the more urgent one that detaches the pod conflict. At the pool's cap, that one does not come.
fn is_due(pod: &RunnerPod, now: Time) -> bool {
    !pod.warm_label || pod.busy_since.is_none_or(|since| now >= since + TIME_TO_DETACH)
}

impl PoolController for QueueTimes {
    fn concerned(&self, change: &Change, _: &Cache) -> Vec<PoolKey> {
        match change {
            Change::Pod(pool, pod) if lacks_it(pod) => vec![pool.clone()],
            Change::Demand(pool) | Change::Provider(pool) => vec![pool.clone()],
            _ => Vec::new(),
        }
    }

    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let mut pods = self.cache.pods_of(pool);
        pods.retain(|pod| lacks_it(pod));
        pods.first()?;
        let (now, mut again) = (self.pods.clock.now(), None);
        for job in self.demand.signals(pool).jobs?.into_values() {
            let pod = pods.iter().find(|pod| job.runner.as_ref() == Some(&pod.name));
            let Some((pod, queued_at)) = pod.zip(job.queued_at) else { continue };
            if !is_due(pod, now) {
                again = Some(TIME_TO_DETACH);
                continue;
            }
            let written = self.pods.patch(pod, json!({"annotations": {annotation::QUEUED_AT: queued_at}})).await;
            if written.is_err_and(|error| !is_conflict(&error)) {
                return Some(AFTER_FAILURE);
            }
        }
        again
    }
}
