//! Touches a Deployment that stays short of pods. Its ReplicaSet backs off for up to 16 minutes after a
//! refusal, and does not wake by itself from a wait that we failed to end.

use chrono::TimeDelta;

use crate::{api::Time, pool::observe::Snapshot};

/// Every job leaves it short for a moment.
const TIME_TO_REFILL: TimeDelta = TimeDelta::seconds(15);

pub struct Nudge {
    since: Time,
    period: TimeDelta,
}

impl Nudge {
    pub fn needed_by(snapshot: &Snapshot) -> Option<Self> {
        let live = snapshot.deployment.ours()?;
        if live.refusal.is_some() {
            return Some(Self { since: Time::UNIX_EPOCH, period: TimeDelta::seconds(10) });
        }
        if snapshot.pods.iter().filter(|pod| pod.is_attached()).count() >= live.shape.replicas as usize {
            return None;
        }
        let moves = snapshot
            .pods
            .iter()
            .chain(&snapshot.departed)
            .flat_map(|pod| [Some(pod.created_at), pod.busy_since, pod.finished_at.filter(|_| pod.warm_label)]);
        let last_move = moves.flatten().max().unwrap_or_default();
        Some(Self { since: last_move + TIME_TO_REFILL, period: TimeDelta::minutes(1) })
    }

    /// What to write on the Deployment. It changes once in each period.
    pub fn mark(&self, now: Time) -> Option<i64> {
        (now >= self.since).then(|| now.timestamp() / self.period.num_seconds())
    }

    pub fn next(&self, now: Time) -> Time {
        if now < self.since { self.since } else { now + self.period }
    }
}
