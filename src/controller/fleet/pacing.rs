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
pub struct Pacing(RateLimiter<ServerAndScope>);

type ServerAndScope = (Option<String>, Option<String>);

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
        state.rollout_is_admitted = self.take(&scope, snapshot.pods.iter().filter(|pod| pod.is_warm()).count());
        state.rollout_is_admitted
    }

    /// A pool with no warm pod still needs one for its trial.
    fn take(&self, scope: &ServerAndScope, pods: usize) -> bool {
        let is_allowed = self.0.allows(scope);
        (0..pods.max(1)).filter(|_| is_allowed).for_each(|_| self.0.charge(scope));
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_organization_replaces_60_pods_at_once_and_then_15_a_minute() {
        let (pacing, scope) = (Pacing::default(), |name: &str| (None, Some(name.to_owned())));
        let pools_admitted = |name, pods| (0..160).filter(|_| pacing.take(&scope(name), pods)).count();
        assert_eq!([pools_admitted("acme", 3), pools_admitted("other", 0), pools_admitted("large", 500)], [20, 60, 1]);
        let mut later = 0;
        for _ in 0..60 {
            tokio::time::advance(Pacing::RECHECK).await;
            later += pools_admitted("acme", 3);
        }
        assert_eq!(later * 3, 150, "pods in ten minutes");
    }
}
