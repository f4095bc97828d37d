//! Pods that have just gone. A pod can vanish before the reconciler has seen its job end, and
//! a deleted pool must be able to name the runners that it could not deregister.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::RunnerPod;
use crate::api::{PoolKey, RunnerPool};

/// Long enough for a new leader to record what the old one missed.
const REMEMBER: Duration = Duration::from_mins(1);
/// Longer than the finalizer's attempts.
const REMEMBER_UNTIDY: Duration = Duration::from_mins(30);
const MAX_PER_POOL: usize = 256;

#[derive(Default)]
pub struct Departures(Mutex<HashMap<PoolKey, Memory>>);

#[derive(Default)]
struct Memory {
    /// Each with the time to forget it.
    gone: VecDeque<(Instant, Arc<RunnerPod>)>,
    /// The pods, gone or not, whose job has its Event.
    recorded: HashSet<String>,
}

impl Memory {
    fn prune(&mut self) {
        let mut surplus = self.gone.len().saturating_sub(MAX_PER_POOL);
        self.gone.retain(|(until, pod)| {
            let keep = surplus == 0 && Instant::now() < *until;
            surplus = surplus.saturating_sub(1);
            if !keep {
                self.recorded.remove(&pod.uid);
            }
            keep
        });
    }
}

impl Departures {
    pub fn add(&self, pool: &RunnerPool, pod: RunnerPod) {
        let until = Instant::now() + if pod.may_leave_a_runner(pool) { REMEMBER_UNTIDY } else { REMEMBER };
        let mut pools = self.0.lock();
        let memory = pools.entry(pool.key()).or_default();
        memory.gone.push_back((until, Arc::new(pod)));
        memory.prune();
    }

    pub fn forget(&self, pool: &PoolKey) {
        self.0.lock().remove(pool);
    }

    pub fn of(&self, pool: &PoolKey) -> Vec<Arc<RunnerPod>> {
        let mut pools = self.0.lock();
        let Some(memory) = pools.get_mut(pool) else { return Vec::new() };
        memory.prune();
        memory.gone.iter().map(|(_, pod)| pod.clone()).collect()
    }

    pub fn recorded(&self, pool: &PoolKey) -> HashSet<String> {
        self.0.lock().get(pool).map(|memory| memory.recorded.clone()).unwrap_or_default()
    }

    pub fn mark_recorded(&self, pool: PoolKey, pod: &RunnerPod) {
        self.0.lock().entry(pool).or_default().recorded.insert(pod.uid.clone());
    }
}
