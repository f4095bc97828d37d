//! The jobs that polling has found for a pool with no warm runner.
//!
//! If the credential may not list queued jobs, the pool periodically assumes that one is waiting. That
//! starts one runner, to which GitHub gives any job that does wait.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use paddock_api::{Cause, GithubUrl, PoolKey, RunnerPool, Time};

use super::{
    delivery::Delivery,
    jobs::{JobProgress, KnownJobs, QueuedJob, RunRef},
    waiting::PROBE,
};

/// A job that an idle runner was not given starts no other pod for this long.
const DISMISS_FOR: TimeDelta = TimeDelta::minutes(10);
const BETWEEN_PROBES: TimeDelta = TimeDelta::hours(1);
const MOST_JOBS: usize = 500;

#[derive(Clone, Default)]
pub struct PolledJobs {
    pub jobs: KnownJobs,
    /// The workflow runs of those jobs, which the next poll always includes.
    pub runs: Vec<RunRef>,
    pub queue_is_hidden: bool,
    /// Until when each job is ignored.
    dismissed: BTreeMap<String, Time>,
}

impl PolledJobs {
    pub fn dismiss(&mut self, ids: &[String], now: Time) {
        for id in ids.iter().filter(|id| self.jobs.remove(*id).is_some()) {
            self.dismissed.insert(id.clone(), now + if id == PROBE { BETWEEN_PROBES } else { DISMISS_FOR });
        }
    }

    pub fn has_dismissed(&self, id: &str, now: Time) -> bool {
        self.dismissed.get(id).is_some_and(|until| *until > now)
    }

    /// Stores the result of a poll. `None` means that the credential may not list jobs.
    pub fn replace(&mut self, found: Option<Vec<QueuedJob>>, now: Time) {
        self.dismissed.retain(|_, until| *until > now);
        self.queue_is_hidden = found.is_none();
        let found = found.unwrap_or_default();
        let probe = (self.queue_is_hidden && !self.has_dismissed(PROBE, now)).then(|| PROBE.to_owned());
        let queued = JobProgress { queued_at: Some(now), ..JobProgress::default() };
        self.jobs = found.iter().map(|job| job.id.to_string()).chain(probe).map(|id| (id, queued.clone())).collect();
        self.runs = found.into_iter().map(|job| job.run).collect();
        self.runs.dedup();
    }
}

/// Whether `pool` needs polling: it has no floor, no idle runner and no provider that assigns jobs.
pub fn is_at_zero(pool: &RunnerPool) -> bool {
    let Some((status, demand)) = pool.status.as_ref().and_then(|it| Some((it, it.demand.as_ref()?))) else {
        return false;
    };
    let has_no_floor = status.desired <= demand.extra && !matches!(demand.cause, Cause::Stopped | Cause::MaxRunnerPods);
    has_no_floor && status.idle == 0 && !pool.serving_capabilities().assigns_jobs
}

/// Gives each job to the pool that its delivery would have gone to, leaving out pools that have dismissed it.
pub fn assign_to_pools(
    jobs: Vec<QueuedJob>,
    github: &GithubUrl,
    pools: &[Arc<RunnerPool>],
    has_dismissed: impl Fn(&RunnerPool, &str) -> bool,
) -> BTreeMap<PoolKey, Vec<QueuedJob>> {
    let mut shares = BTreeMap::<_, Vec<_>>::new();
    for job in jobs.into_iter().take(MOST_JOBS) {
        let id = job.id.to_string();
        let candidates: Vec<_> = pools.iter().filter(|pool| !has_dismissed(pool, &id)).cloned().collect();
        if let Some(pool) = Delivery::queued(&job, github).and_then(|it| it.pool(&candidates, |_| false)) {
            shares.entry(pool.key()).or_default().push(job);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use paddock_api::{RunnerPoolStatus, Scope};

    use super::*;
    use crate::fixtures::pool_from_yaml;

    #[test]
    fn a_job_goes_to_the_next_pool_when_one_has_idled_beside_it() {
        let pools = ["a", "b"].map(|name| {
            let mut pool = pool_from_yaml(&format!("{{organization: acme, runnerGroup: {name}}}"));
            pool.metadata.name = Some(name.into());
            pool.status = Some(RunnerPoolStatus {
                github_url: Some("https://github.com".into()),
                scope_is_proven: true,
                ..Default::default()
            });
            Arc::new(pool)
        });
        let run = RunRef { repository: Scope::repository("acme/app").unwrap(), id: 1 };
        let job = QueuedJob { id: 7, name: String::new(), run, labels: Vec::new() };
        let mut polled: BTreeMap<_, _> = pools.iter().map(|pool| (pool.key(), PolledJobs::default())).collect();
        let mut look = |jobs: Option<Vec<QueuedJob>>, minute| {
            let now = Time::UNIX_EPOCH + TimeDelta::minutes(minute);
            let has_dismissed = |pool: &RunnerPool, id: &str| polled[&pool.key()].has_dismissed(id, now);
            let mut shares = jobs.map(|jobs| assign_to_pools(jobs, &GithubUrl::dotcom(), &pools, has_dismissed));
            pools.each_ref().map(|pool| {
                let own = polled.get_mut(&pool.key()).unwrap();
                own.replace(shares.as_mut().map(|shares| shares.remove(&pool.key()).unwrap_or_default()), now);
                let ids: Vec<_> = own.jobs.keys().cloned().collect();
                own.dismiss(&ids, now);
                ids.concat()
            })
        };
        assert_eq!(
            [0, 1, 2, 10].map(|minute| look(Some(vec![job.clone()]), minute)),
            [["7", ""], ["", "7"], ["", ""], ["7", ""]]
        );
        assert_eq!([20, 79, 80].map(|minute| look(None, minute)), [[PROBE; 2], [""; 2], [PROBE; 2]]);
    }
}
