//! The sweep compares GitHub's runners with our pods, and mends what no event told us about.
//!
//! One listing serves all the pools that share a scope and a credential. Both lists can be out of
//! date, so nothing is deleted on their word alone: a second, direct look must agree.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    api::{PoolKey, Problem, Reason, RunnerPool, Time},
    github::{Access, Deletion, Mark, Runner},
    pool::{PodWriter, RunnerPod, Stage},
    runtime::{Context, ScopeGroup, write},
};

/// A pod that leaves untidily brings its pool's sweep forward, but not more often than this.
const SHORTEST_GAP: Duration = Duration::from_secs(10);
const LONGEST_SWEEP: Duration = Duration::from_mins(2);
/// As GitHub asks of writes in bulk.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);

/// Runs for as long as this replica leads, beginning with all that happened while none did.
pub async fn run(context: &Context) -> Infallible {
    let interval = context.options.sweep_interval;
    let (mut everything_at, mut unfinished) = (Instant::now(), BTreeSet::new());
    let mut retry = (Instant::now(), SHORTEST_GAP);
    loop {
        let until = if unfinished.is_empty() { everything_at } else { everything_at.min(retry.0) };
        let mut due = timeout_at(until, context.wake_sweep.take()).await.unwrap_or_default();
        let began = Instant::now();
        if began >= everything_at {
            due.extend(context.pools.state().iter().map(|pool| pool.key()));
            everything_at = began + interval;
            release_abandoned_pods(context).await;
        }
        let retrying = began >= retry.0;
        if retrying {
            due.append(&mut unfinished);
        }

        let groups = context.by_scope(due.iter().filter_map(|key| context.pool(key)).collect()).await;
        unfinished.extend(join_all(groups.iter().map(|group| sweep_group(group, context))).await.into_iter().flatten());
        // GitHub holds on to the runner of a killed job for many minutes, so retries slow down.
        if unfinished.is_empty() {
            retry = (began, SHORTEST_GAP);
        } else if retrying {
            retry = (began + retry.1, (retry.1 * 2).min(interval.min(Duration::from_mins(1))));
        }
        sleep_until(began + SHORTEST_GAP.min(interval)).await;
    }
}

/// A pool whose finalizer was removed by hand has nobody to remove those of its pods.
async fn release_abandoned_pods(context: &Context) {
    for (key, pod) in context.pods.filter(|pod| pod.has_finalizer) {
        if context.pool(&key).is_none_or(|pool| !pod.belongs_to(&pool))
            && let Err(error) = PodWriter::new(&key, context).release(&pod).await
        {
            warn!(pool = %key, pod = pod.name, "the finalizer cannot be removed: {}", Problem::from(error));
        }
    }
}

/// Returns the pools that are worth sweeping again soon.
async fn sweep_group(group: &ScopeGroup, context: &Context) -> Vec<PoolKey> {
    let sweep = async {
        // Before the listing, so that a pod which was idle by then must be in it.
        let pods: Vec<_> = group.pools.iter().map(|pool| context.pods_of(pool)).collect();
        let runners = group.access.runners().await?;
        let mut unfinished = Vec::new();
        for (pool, pods) in group.pools.iter().zip(pods) {
            let marks = context.marks(pool);
            match mend(pool, compare(&runners, &pods, &marks, Utc::now()), &marks, &group.access, context).await {
                Ok(true) => {}
                // One pool's objects must not keep the others from being swept.
                Ok(false) | Err(Problem { reason: Reason::KubernetesError, .. }) => unfinished.push(pool.key()),
                Err(problem) => return Err(problem),
            }
        }
        Ok::<_, Problem>(unfinished)
    };
    let scope = &group.access.scope;
    match timeout(LONGEST_SWEEP, sweep).await {
        Ok(Ok(unfinished)) => return unfinished,
        Ok(Err(problem)) if !problem.reason.is_transient() => return Vec::new(),
        Ok(Err(problem)) => warn!(%scope, "the sweep failed: {problem}"),
        Err(_) => warn!(%scope, "the sweep ran out of time"),
    }
    group.pools.iter().map(|pool| pool.key()).collect()
}

/// What the two lists disagree about.
struct Suspects<'a> {
    runners_without_a_pod: Vec<&'a Runner>,
    pods_without_a_runner: Vec<&'a RunnerPod>,
}

fn compare<'a>(runners: &'a [Runner], pods: &'a [Arc<RunnerPod>], marks: &[Mark], now: Time) -> Suspects<'a> {
    let ours: Vec<&Runner> = runners.iter().filter(|runner| marks.iter().any(|mark| runner.may_have(mark))).collect();
    let runner_names: BTreeSet<&str> = ours.iter().map(|runner| runner.name.as_str()).collect();
    let pod_names: BTreeSet<&str> = pods.iter().map(|pod| pod.name.as_str()).collect();
    let expected = pods.iter().map(Arc::as_ref).filter(|pod| should_be_listed(pod, now));
    Suspects {
        pods_without_a_runner: expected.filter(|pod| !runner_names.contains(pod.name.as_str())).collect(),
        runners_without_a_pod: ours.into_iter().filter(|runner| !pod_names.contains(runner.name.as_str())).collect(),
    }
}

/// A job that has stopped its own runner would stay busy for ever. Short jobs are left out, because
/// GitHub forgets a runner a moment before its pod reports the end.
fn should_be_listed(pod: &RunnerPod, now: Time) -> bool {
    let is_long_busy =
        pod.stage() == Stage::Busy && pod.busy_since.is_some_and(|since| now - since > TimeDelta::hours(1));
    pod.idle_since().is_some() || is_long_busy && !pod.is_terminating()
}

/// Returns whether nothing is left to do.
async fn mend(
    pool: &RunnerPool,
    suspects: Suspects<'_>,
    marks: &[Mark],
    access: &Access,
    context: &Context,
) -> Result<bool, Problem> {
    let (key, mut finished) = (pool.key(), true);
    let pods = Api::<Pod>::namespaced(context.client.clone(), &key.namespace);
    for runner in suspects.runners_without_a_pod {
        // Whoever has the token can give a runner any name, and this one goes into a URL.
        let could_be_a_pod = runner.name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'));
        if could_be_a_pod && pods.get_metadata_opt(&runner.name).await?.is_some() {
            continue;
        }
        let Some(mark) = marks.iter().rfind(|mark| runner.may_have(mark)) else { continue };
        let Some(runner) = access.confirm(runner, mark).await? else { continue };
        match access.delete(&runner).await? {
            Deletion::Gone => info!(pool = %key, runner = runner.name, "deleted a runner whose pod is gone"),
            Deletion::Busy => finished = false,
        }
        sleep(BETWEEN_WRITES).await;
    }
    for pod in suspects.pods_without_a_runner {
        if access.runner_with_any(&pod.name, marks).await?.is_none() {
            let writer = PodWriter::new(&key, context);
            match if pod.stage() == Stage::Busy { writer.drain(pod).await } else { writer.retire(pod).await } {
                Ok(()) => info!(pool = %key, pod = pod.name, "replacing a pod that GitHub no longer knows"),
                Err(error) if write::was_overtaken(&error) => finished = false,
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(finished)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::names::{ClusterId, OwnerLabel},
        protocol::Report,
    };

    #[test]
    fn suspects_only_what_is_ours() {
        let mark = |cluster: &str| OwnerLabel::new(&ClusterId(cluster.into()), &PoolKey::new("ci", "build"));
        let runner = |name: &str, cluster| {
            let labels = json!([{"name": "ci/build"}, {"name": mark(cluster).as_str().to_uppercase()}]);
            serde_json::from_value::<Runner>(json!({"id": 1, "name": name, "labels": labels})).unwrap()
        };
        let pod = |name: &str, listened| {
            Arc::new(RunnerPod {
                name: name.into(),
                report: Report { listened, ..Report::default() },
                ..RunnerPod::default()
            })
        };
        let runners =
            [runner("well", "here"), runner("orphan", "here"), runner("foreign", "there"), runner("erased", "there")];
        let now = Time::UNIX_EPOCH + TimeDelta::days(1);
        let busy = |name: &str, minutes| {
            let report = Report { job: Some(Default::default()), ..Report::default() };
            Arc::new(RunnerPod {
                name: name.into(),
                report,
                busy_since: Some(now - TimeDelta::minutes(minutes)),
                ..RunnerPod::default()
            })
        };
        let pods =
            [pod("well", true), pod("erased", true), pod("starting", false), busy("ending", 59), busy("stuck", 61)];

        let suspects = compare(&runners, &pods, &[Mark::Label(mark("here"))], now);
        assert_eq!(suspects.runners_without_a_pod.iter().map(|runner| &runner.name).collect::<Vec<_>>(), ["orphan"]);
        assert_eq!(suspects.pods_without_a_runner.iter().map(|pod| &pod.name).collect::<Vec<_>>(), ["erased", "stuck"]);
    }
}
