//! Counts the jobs that wait. News of a job can be late, lost or wrong, so the records are held
//! against what the pool's own pods have seen.

use std::{collections::BTreeSet, fmt::Debug};

use chrono::{DurationRound, TimeDelta};
use paddock_api::Time;

use super::jobs::KnownJobs;
use crate::pod::RunnerPod;

/// The id of a job that is only supposed to wait, so that a runner is started to find out.
pub const PROBE: &str = "probe";
/// Long enough for a late `queued` to find that its job has been taken.
const REMEMBER_TAKEN: TimeDelta = TimeDelta::minutes(5);
/// GitHub cancels a job that has waited so long.
const LONGEST_WAIT: TimeDelta = TimeDelta::hours(24);
/// How long a busy pod stands for a job before GitHub has said which.
const CLAIM_LASTS: TimeDelta = TimeDelta::minutes(1);
/// A warm runner can have its job before we hear that it was queued.
const DELIVERY_LAG: TimeDelta = TimeDelta::seconds(2);

#[derive(Debug, Default)]
pub struct WaitingJobs<'a> {
    pub waiting: u32,
    /// How many of those are only supposed to wait.
    pub supposed: u32,
    /// The pods whose job we knew to be waiting.
    pub expected: BTreeSet<&'a str>,
    /// The records to forget.
    pub stale: Vec<String>,
    /// When any of this may change by itself.
    pub times: Vec<Time>,
}

/// A job that a runner has not been given after `patience` of idling is not waiting for this pool.
pub fn count<'a>(jobs: &'a KnownJobs, pods: &[&'a RunnerPod], idle_limit: TimeDelta, now: Time) -> WaitingJobs<'a> {
    let (mut counted, mut queued) = (WaitingJobs::default(), Vec::new());
    let idle_since = pods.iter().filter_map(|pod| pod.idle_since()).min();
    for (id, job) in jobs {
        let expires_at = match (job.taken_at, job.queued_at) {
            // On the minute, so that one write forgets many.
            (Some(at), _) => (at + REMEMBER_TAKEN).duration_round_up(TimeDelta::minutes(1)).unwrap_or(at),
            (None, Some(at)) => idle_since.map_or(at + LONGEST_WAIT, |since| since.max(at) + idle_limit),
            (None, None) => now,
        };
        if expires_at <= now {
            counted.stale.push(id.clone());
            continue;
        }
        counted.times.push(expires_at);
        queued.extend(job.queued_at.filter(|_| job.taken_at.is_none()));
        counted.expected.extend(job.runner.as_deref().filter(|_| job.queued_at.is_some()));
    }

    let named: BTreeSet<&str> = jobs.values().filter_map(|job| job.runner.as_deref()).collect();
    // GitHub can say that a pod has a job before the pod does. Until then it passes for a warm one.
    let unaware = pods.iter().filter(|pod| pod.is_warm() && named.contains(pod.name.as_str())).count();
    let unnamed = pods.iter().filter(|pod| !named.contains(pod.name.as_str()));
    let is_supposed = jobs.contains_key(PROBE);
    let mut claims: Vec<_> = unnamed.filter_map(|pod| Some((pod.busy_since?, pod.name.as_str()))).collect();
    claims.retain(|(since, _)| now < *since + CLAIM_LASTS);
    claims.sort();
    queued.sort_by(|a, b| b.cmp(a));
    for (since, pod) in claims {
        if queued.pop_if(|oldest| *oldest <= since + DELIVERY_LAG).is_some() {
            counted.expected.extend((!is_supposed).then_some(pod));
            counted.times.push(since + CLAIM_LASTS);
        }
    }
    WaitingJobs {
        waiting: (queued.len() + unaware) as u32,
        supposed: (is_supposed && !queued.is_empty()).into(),
        ..counted
    }
}
