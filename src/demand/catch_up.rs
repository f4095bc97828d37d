//! Finds the jobs that wait for a pool with no warm runner, where there is no webhook or its delivery was lost.
//!
//! GitHub is asked for its queued jobs. If the credential may not list them, the pool now and then
//! starts one runner, to which GitHub gives any job that waits.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::{delivery::Delivery, ledger::PROBE};
use crate::{
    api::{Cause, JobRecord, JobRecords, PoolKey, RegistrationKind, RunnerPool, Time},
    github::{QueueSearch, QueuedJob, RunRef},
    runtime::{Context, ScopeGroup},
};

const INTERVAL: Duration = Duration::from_secs(30);
const LONGEST_LOOK: Duration = Duration::from_mins(1);
/// Looks are spaced so that they cost a scope at most 360 calls an hour. An unchanged answer is free.
const CALL_COSTS: TimeDelta = TimeDelta::seconds(10);
const MOST_DEBT: TimeDelta = TimeDelta::minutes(10);
/// How long a job that an idle runner was not given starts no other pod.
const DISMISS_FOR: TimeDelta = TimeDelta::minutes(10);
const BETWEEN_PROBES: TimeDelta = TimeDelta::hours(1);
const MOST_JOBS: usize = 500;

/// What has been found for each pool.
#[derive(Default)]
pub struct FoundJobs(Mutex<HashMap<PoolKey, Entry>>);

#[derive(Default)]
struct Entry {
    jobs: JobRecords,
    runs: Vec<RunRef>,
    /// Until when each job is ignored.
    dismissed: BTreeMap<String, Time>,
    queue_is_hidden: bool,
    /// These two are kept by the first pool of those that share a scope and a credential.
    search: QueueSearch,
    paid_at: Time,
}

impl FoundJobs {
    /// The pool's jobs, and whether its credential may not list any.
    pub fn read(&self, pool: &PoolKey) -> (JobRecords, bool) {
        self.0.lock().get(pool).map(|entry| (entry.jobs.clone(), entry.queue_is_hidden)).unwrap_or_default()
    }

    pub fn dismiss(&self, pool: &PoolKey, ids: &[String], now: Time) {
        let mut all = self.0.lock();
        let Some(entry) = all.get_mut(pool) else { return };
        for id in ids.iter().filter(|id| entry.jobs.remove(*id).is_some()) {
            entry.dismissed.insert(id.clone(), now + if id == PROBE { BETWEEN_PROBES } else { DISMISS_FOR });
        }
    }

    pub fn forget(&self, pool: &PoolKey) {
        self.0.lock().remove(pool);
    }
}

/// Whether a job could wait for `pool` and no runner of it would ever be offered that job.
fn is_at_zero(pool: &RunnerPool) -> bool {
    let Some((status, demand)) = pool.status.as_ref().and_then(|it| Some((it, it.demand.as_ref()?))) else {
        return false;
    };
    let has_no_floor = status.desired <= demand.extra && !matches!(demand.cause, Cause::Stopped | Cause::MaxRunnerPods);
    has_no_floor && status.idle == 0 && pool.serving_registration() != RegistrationKind::ScaleSet
}

/// Runs for as long as this replica leads.
pub async fn run(context: &Context) -> Infallible {
    context.found_jobs.0.lock().clear();
    loop {
        let groups = context.by_scope(context.pools.state_filter(is_at_zero)).await;
        join_all(groups.iter().map(|group| timeout(LONGEST_LOOK, look(group, context)))).await;
        sleep(INTERVAL).await;
    }
}

async fn look(ScopeGroup { access, pools }: &ScopeGroup, context: &Context) {
    let (Some(first), began) = (pools.iter().map(|pool| pool.key()).min(), Utc::now()) else { return };
    let (mut search, watched) = {
        let mut all = context.found_jobs.0.lock();
        let watched = pools.iter().filter_map(|pool| all.get(&pool.key())).flat_map(|it| it.runs.clone()).collect();
        match all.entry(first.clone()).or_default() {
            entry if entry.paid_at > began + MOST_DEBT => return,
            entry => (entry.search.clone(), watched),
        }
    };
    let outcome = search.look(access, watched).await;

    let mut all = context.found_jobs.0.lock();
    let entry = all.entry(first).or_default();
    entry.paid_at = entry.paid_at.max(began) + CALL_COSTS * search.paid_calls.cast_signed();
    entry.search = search;
    match outcome {
        Ok(jobs) => share_out(jobs, pools, &context.pools.state(), &mut all, began),
        Err(refusal) => warn!(scope = %access.scope, "queued jobs cannot be looked for: {refusal}"),
    }
    all.retain(|pool, _| context.pool(pool).is_some());
    pools.iter().for_each(|pool| context.wake_pools.wake(pool.key()));
}

/// Gives each job to the pool that its delivery would have gone to, leaving out pools that have had their chance.
fn share_out(
    jobs: Option<Vec<QueuedJob>>,
    searched: &[Arc<RunnerPool>],
    every_pool: &[Arc<RunnerPool>],
    all: &mut HashMap<PoolKey, Entry>,
    now: Time,
) {
    let queued = JobRecord { queued_at: Some(now), ..JobRecord::default() };
    for pool in searched {
        let entry = all.entry(pool.key()).or_default();
        entry.dismissed.retain(|_, until| *until > now);
        (entry.queue_is_hidden, entry.runs) = (jobs.is_none(), Vec::new());
        let probes = entry.queue_is_hidden && !entry.dismissed.contains_key(PROBE);
        entry.jobs = probes.then(|| (PROBE.into(), queued.clone())).into_iter().collect();
    }
    let Some(github) = searched.first().and_then(|pool| pool.pinned_github()) else { return };
    for job in jobs.into_iter().flatten().take(MOST_JOBS) {
        let (id, mut candidates) = (job.id.to_string(), every_pool.to_vec());
        candidates.retain(|pool| all.get(&pool.key()).is_none_or(|entry| !entry.dismissed.contains_key(&id)));
        let chosen = Delivery::queued(&job, &github).and_then(|it| it.pool(&candidates).map(|pool| pool.key()));
        if let Some(key) = chosen.filter(|key| searched.iter().any(|pool| pool.key() == *key)) {
            let entry = all.entry(key).or_default();
            entry.jobs.insert(id, queued.clone());
            entry.runs.extend(Some(job.run).filter(|run| !entry.runs.contains(run)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{RunnerPoolStatus, Scope, pool_from_yaml};

    #[test]
    fn a_job_goes_to_the_next_pool_when_one_has_idled_beside_it() {
        let pools = [("a", "runnerGroup: a"), ("b", "runnerGroup: b")].map(|(name, spec)| {
            let mut pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
            pool.metadata.name = Some(name.into());
            pool.status =
                Some(RunnerPoolStatus { github_url: Some("https://github.com".into()), ..Default::default() });
            Arc::new(pool)
        });
        let run = RunRef { repository: Scope::repository("acme/app").unwrap(), id: 1 };
        let (found, job) = (FoundJobs::default(), QueuedJob { id: 7, run, labels: Vec::new() });
        let look = |jobs, minute| {
            let now = Time::UNIX_EPOCH + TimeDelta::minutes(minute);
            share_out(jobs, &pools, &pools, &mut found.0.lock(), now);
            let ids = pools.each_ref().map(|pool| found.read(&pool.key()).0.into_keys().collect::<Vec<_>>());
            pools.iter().zip(&ids).for_each(|(pool, ids)| found.dismiss(&pool.key(), ids, now));
            ids.map(|ids| ids.concat())
        };
        assert_eq!(
            [0, 1, 2, 10].map(|minute| look(Some(vec![job.clone()]), minute)),
            [["7", ""], ["", "7"], ["", ""], ["7", ""]]
        );
        assert_eq!([20, 79, 80].map(|minute| look(None, minute)), [[PROBE; 2], [""; 2], [PROBE; 2]]);
    }
}
