//! Recently deleted pods. The ramp and the trial still count the results of such a pod, and a
//! deleted pool must be able to name the runners that it could not deregister.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{RunnerPool, Time};

use crate::pod::RunnerPod;

const KEEP_FOR: TimeDelta = TimeDelta::minutes(1);
/// A pod that may have left a runner at GitHub is kept for longer than the pool's finalizer keeps retrying.
const KEEP_IF_RUNNER_LEFT_FOR: TimeDelta = TimeDelta::minutes(30);
const MAX_PODS: usize = 256;

/// Each pod has the time at which it is forgotten. The oldest comes first.
#[derive(Default)]
pub struct DeletedPods(Vec<(Time, Arc<RunnerPod>)>);

impl DeletedPods {
    pub fn add(&mut self, pool: &RunnerPool, pod: RunnerPod, now: Time) {
        self.0.retain(|(until, _)| now < *until);
        if self.0.len() == MAX_PODS {
            self.0.remove(self.0.iter().position(|(_, pod)| !pod.needs_recording()).unwrap_or_default());
        }
        let keep_for = if pod.may_leave_a_runner(pool) { KEEP_IF_RUNNER_LEFT_FOR } else { KEEP_FOR };
        self.0.push((now + keep_for, Arc::new(pod)));
    }

    pub fn at(&self, now: Time) -> Vec<Arc<RunnerPod>> {
        self.0.iter().filter(|(until, _)| now < *until).map(|(_, pod)| pod.clone()).collect()
    }

    /// Marks the job as recorded in memory, because a pod that is gone cannot be annotated.
    pub fn mark_recorded(&mut self, uid: &str) {
        for (_, pod) in self.0.iter_mut().filter(|(_, pod)| pod.uid == uid) {
            Arc::make_mut(pod).is_recorded = true;
        }
    }
}
