//! Compares a provider's list of runners with a pool's pods.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use paddock_api::Time;

use crate::{
    pod::{RunnerPod, Stage},
    provider::RemoteRunner,
};

/// Where the two lists disagree. Either list can be out of date, so a direct lookup must confirm each entry.
pub struct Mismatches<'a> {
    pub runners_without_a_pod: Vec<&'a RemoteRunner>,
    pub pods_without_a_runner: Vec<&'a RunnerPod>,
}

/// `runners` are the listed runners that may be the pool's.
pub fn compare<'a>(runners: Vec<&'a RemoteRunner>, pods: &'a [Arc<RunnerPod>], now: Time) -> Mismatches<'a> {
    let runner_names: BTreeSet<&str> = runners.iter().map(|runner| runner.name.as_str()).collect();
    let pod_names: BTreeSet<&str> = pods.iter().map(|pod| pod.name.as_str()).collect();
    let expected = pods.iter().map(Arc::as_ref).filter(|pod| should_be_listed(pod, now));
    Mismatches {
        pods_without_a_runner: expected.filter(|pod| !runner_names.contains(pod.name.as_str())).collect(),
        runners_without_a_pod: runners.into_iter().filter(|runner| !pod_names.contains(runner.name.as_str())).collect(),
    }
}

/// A job that has stopped its own runner would stay busy for ever. Short jobs are left out, because
/// GitHub forgets a runner a moment before its pod reports the end.
fn should_be_listed(pod: &RunnerPod, now: Time) -> bool {
    let is_long_busy =
        pod.stage() == Stage::Busy && pod.busy_since.is_some_and(|since| now - since > TimeDelta::hours(1));
    let has_a_runner = pod.registration.is_none_or(|kind| !kind.capabilities().dispatches_jobs);
    has_a_runner && (pod.idle_since().is_some() || is_long_busy && !pod.is_terminating())
}

#[cfg(test)]
mod tests {
    use paddock_protocol::Report;

    use super::*;

    #[test]
    fn suspects_a_runner_with_no_pod_and_a_pod_that_should_be_listed() {
        let now = Time::UNIX_EPOCH + TimeDelta::days(1);
        let pod = |name: &str, report, busy_for| {
            let busy_since = Some(now - TimeDelta::minutes(busy_for));
            Arc::new(RunnerPod { name: name.into(), report, busy_since, ..RunnerPod::default() })
        };
        let idle = || Report { listened: true, ..Report::default() };
        let busy = || Report { job: Some(Default::default()), ..Report::default() };
        let pods = [
            pod("well", idle(), 0),
            pod("erased", idle(), 0),
            pod("starting", Report::default(), 0),
            pod("ending", busy(), 59),
            pod("stuck", busy(), 61),
        ];
        let runners = ["well", "orphan"].map(|name| RemoteRunner { name: name.into(), ..RemoteRunner::default() });

        let mismatches = compare(runners.iter().collect(), &pods, now);
        assert_eq!(mismatches.runners_without_a_pod.iter().map(|runner| &runner.name).collect::<Vec<_>>(), ["orphan"]);
        assert_eq!(
            mismatches.pods_without_a_runner.iter().map(|pod| &pod.name).collect::<Vec<_>>(),
            ["erased", "stuck"]
        );
    }
}
