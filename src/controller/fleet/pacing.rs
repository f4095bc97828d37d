//! Spreads out the rollouts that no pool's owner has asked for, as after an upgrade of Paddock or an edit of a class.

use std::time::Duration;

use paddock_core::pool::{
    Snapshot,
    plan::{Phase, PlanSummary},
};
use paddock_runtime::RateLimiter;

use crate::state::Pool;

/// Replacing a pod costs about three calls, so this pace uses a little over half of an App's 5,000 calls an hour.
const FOR_EACH_POD: Duration = Duration::from_secs(4);
const AT_ONCE: u32 = 60;

/// Pools with the same scope share a quota, and so they share a pace.
pub struct Pacing(RateLimiter<(Option<String>, Option<String>)>);

impl Default for Pacing {
    fn default() -> Self {
        Self(RateLimiter::new(AT_ONCE, FOR_EACH_POD))
    }
}

impl Pacing {
    pub const RECHECK: Duration = Duration::from_secs(10);

    /// Whether the pool may begin the rollout that `summary` has planned, or go on with it.
    pub fn admits(&self, pool: &Pool, snapshot: &Snapshot, summary: &PlanSummary) -> bool {
        let is_unasked =
            summary.phase == Phase::Trying && snapshot.stored().proven_generation == pool.metadata.generation;
        let mut state = pool.leader_state();
        if !is_unasked || state.rollout_is_admitted {
            state.rollout_is_admitted = is_unasked;
            return true;
        }
        let scope = (pool.stored_status().github_url.clone(), pool.spec.scope_name());
        state.rollout_is_admitted = self.0.allows(&scope);
        let pods = snapshot.pods.iter().filter(|pod| pod.is_warm()).count().max(1);
        (0..pods).filter(|_| state.rollout_is_admitted).for_each(|_| self.0.charge(&scope));
        state.rollout_is_admitted
    }
}
