//! Counts the waiting jobs. Reports of a job can be late, lost or wrong, so the records are checked
//! against what the pool's own pods have seen.

use std::collections::BTreeSet;

use chrono::{DurationRound, TimeDelta};
use paddock_api::Time;

use super::jobs::KnownJobs;
use crate::pod::RunnerPod;

/// The id of a job that is only assumed to be waiting, so that a runner is started to find out.
pub const PROBE: &str = "probe";
/// A started job is remembered this long, so that a late `queued` delivery does not count it again.
const REMEMBER_TAKEN: TimeDelta = TimeDelta::minutes(5);
/// GitHub cancels a job that has waited so long.
const LONGEST_WAIT: TimeDelta = TimeDelta::hours(24);
/// How long a busy pod is assumed to have taken a queued job, until GitHub says which job it took.
const CLAIM_LASTS: TimeDelta = TimeDelta::minutes(1);
/// A warm runner can get its job this long before the `queued` delivery arrives.
const DELIVERY_LAG: TimeDelta = TimeDelta::seconds(2);

#[derive(Debug, Default)]
pub struct WaitingJobs<'a> {
    pub waiting: u32,
    /// How many of those jobs are only assumed to be waiting.
    pub assumed: u32,
    /// The pods that took a job that was known to be waiting.
    pub expected: BTreeSet<&'a str>,
    /// The records to forget.
    pub stale: Vec<String>,
    /// The times at which the count may change without new input.
    pub times: Vec<Time>,
}

/// Counts waiting jobs. A job that a runner has not got after `idle_limit` of idling is not waiting for this pool.
pub fn count<'a>(jobs: &'a KnownJobs, pods: &[&'a RunnerPod], idle_limit: TimeDelta, now: Time) -> WaitingJobs<'a> {
    let (mut counted, mut queued) = (WaitingJobs::default(), Vec::new());
    let idle_since = pods.iter().filter_map(|pod| pod.idle_since()).min();
    for (id, job) in jobs {
        let expires_at = match (job.taken_at, job.queued_at) {
            // The time is rounded up to the minute, so that one write removes many records.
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
    // GitHub can report that a pod has a job before the pod does. Until then the pod still counts as warm.
    let unaware = pods.iter().filter(|pod| pod.is_warm() && named.contains(pod.name.as_str())).count();
    let unnamed = pods.iter().filter(|pod| !named.contains(pod.name.as_str()));
    let is_assumed = jobs.contains_key(PROBE);
    let mut claims: Vec<_> = unnamed.filter_map(|pod| Some((pod.busy_since?, pod.name.as_str()))).collect();
    claims.retain(|(since, _)| now < *since + CLAIM_LASTS);
    claims.sort();
    queued.sort_by(|a, b| b.cmp(a));
    for (since, pod) in claims {
        if queued.pop_if(|oldest| *oldest <= since + DELIVERY_LAG).is_some() {
            counted.expected.extend((!is_assumed).then_some(pod));
            counted.times.push(since + CLAIM_LASTS);
        }
    }
    WaitingJobs {
        waiting: (queued.len() + unaware) as u32,
        assumed: (is_assumed && !queued.is_empty()).into(),
        ..counted
    }
}
