//! Which finished pods are held, and until when. Holds count against the cap, and end early if jobs need room.

use chrono::{SubsecRound, TimeDelta};
use paddock_api::Time;

use super::action::{Action, Held};
use crate::{demand::Size, hold, pod::Stage, pool::snapshot::Snapshot};

/// The allowed clock skew between this replica and the replica that annotated a pod.
const SKEW: TimeDelta = TimeDelta::minutes(1);

impl Held {
    pub fn action(&self) -> Option<Action> {
        (self.pod.held_until != Some(self.until)).then(|| Action::Hold(self.clone()))
    }
}

pub fn choose(snapshot: &Snapshot, size: &Size, cap: u32, now: Time) -> Vec<Held> {
    let Some(hold) = snapshot.pool.spec.hold.as_ref().filter(|_| snapshot.is_allowed()) else { return Vec::new() };
    let candidates =
        snapshot.pods.iter().filter(|pod| pod.job_end().is_some() && !pod.is_terminating() && !pod.is_over);
    let mut held: Vec<Held> = candidates
        .filter_map(|pod| {
            // A container that was killed has reported no end.
            let since = pod.finished_at.unwrap_or(now);
            let until = (since + hold::length(pod, hold)).trunc_subsecs(0);
            (since < now + SKEW && until > now.max(since)).then(|| Held { pod: pod.clone(), since, until })
        })
        .collect();
    held.sort_by_key(|held| std::cmp::Reverse(held.since));
    held.truncate(hold.max_pods().min(cap.saturating_sub(needed_by_jobs(snapshot, size)) as usize));
    held
}

/// The slots that holds must leave for jobs. With no demand source, one is kept for an idle runner.
fn needed_by_jobs(snapshot: &Snapshot, size: &Size) -> u32 {
    let busy = snapshot.pods.iter().filter(|pod| pod.stage() == Stage::Busy).count() as u32;
    // A webhook that is turned on may be another organization's, so only known jobs prove a source.
    let knows_of_jobs = snapshot.signals.jobs.as_ref().is_some_and(|jobs| !jobs.is_empty());
    let has_source = knows_of_jobs || snapshot.pool.serving_capabilities().assigns_jobs;
    let waiting = if has_source { size.waiting.max((busy == 0).into()) } else { size.demand.earned.max(1) };
    busy + waiting.min(size.warm)
}
