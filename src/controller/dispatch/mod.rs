//! Dispatches the jobs of a pool whose provider has a queue: lists them, reserves those that can start, and gives
//! each to a pod. The pods record what is reserved, so a new leader carries on where the last one stopped.

mod place;
mod run;
mod tend;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use paddock_api::{
    PoolKey,
    policy::{PolicyInForce, evaluate},
};
use paddock_core::{
    backoff::Backoff,
    dispatch::{Queue, WaitingJob},
    provider::ListenerStatus,
};
use paddock_providers::{Listing, Needs, Providers, Purpose};
use paddock_runtime::{Clock, Error, Live};
use tokio::time::sleep;
use tracing::warn;

use self::run::{AT_ONCE, DELAY, Memory, Run};
use crate::{
    fleet::Shares,
    gateway::ReportWriter,
    runners::{concerned_by_listener_inputs, listener_inputs_changed},
    state::{Cache, Change, Pool, PoolController},
};

const AFTER_FAILURE: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(8) };
/// Only so many of the most urgent jobs are read and kept. The others are assumed to need a warm pod.
const MOST_DESCRIBED: usize = 200;

pub struct Dispatcher {
    pub cache: Arc<Cache>,
    pub providers: Providers,
    pub shares: Arc<Shares>,
    pub reports: ReportWriter,
    pub policy: Live<PolicyInForce>,
    pub clock: Clock,
}

impl PoolController for Dispatcher {
    fn concerned(&self, change: &Change, cache: &Cache) -> Vec<PoolKey> {
        concerned_by_listener_inputs(change, cache, &self.providers)
    }

    /// One reconcile lasts until the pool, its credential or the policy changes.
    async fn reconcile(&self, pool: &Pool) -> Option<Duration> {
        let (pool, changed) = listener_inputs_changed(pool, &self.cache, &self.providers)?;
        // A pool that may take no more jobs still sees to those that it has reserved.
        let queue = self.providers.admit(&pool.object, Purpose::CleanUp).ok()?.queue?;
        let is_serving = self.providers.admit(&pool.object, Purpose::Serve).is_ok();
        let Self { cache, shares, reports, clock, .. } = self;
        let cap = evaluate(&pool, &self.policy.load()).cap(&pool);
        let mut run =
            Run { pool: &pool, cap, queue: &*queue, cache, shares, reports, clock, memory: Memory::default() };
        let (mut changed, mut failures) = (Box::pin(changed), 0);
        // A round is never cancelled, because a job that it had reserved would wait for its reservation to lapse.
        loop {
            let pause = match run.round(is_serving).await {
                Ok(false) => return None,
                Ok(true) => {
                    failures = 0;
                    if is_serving { Duration::ZERO } else { tend::INTERVAL }
                }
                Err(error) => {
                    failures += 1;
                    run.publish(None, ListenerStatus { problem: Some(error.condition()), ..ListenerStatus::default() });
                    self.clock.until(error.retry_at(AFTER_FAILURE, failures, self.clock.now()))
                }
            };
            tokio::select! {
                biased;
                () = &mut changed => return Some(Duration::ZERO),
                () = sleep(pause) => {}
            }
        }
    }
}

impl Run<'_> {
    /// Returns whether there is a reason for another round.
    async fn round(&mut self, is_serving: bool) -> Result<bool, Error> {
        let is_tending = self.tend().await?;
        if !is_serving {
            return Ok(is_tending);
        }
        let Listing { jobs, is_paused } = self.queue.list().await?;
        let mut waiting = self.with_returned_jobs(jobs, is_paused);
        if !self.pool.spec.suspend {
            self.describe(&mut waiting).await;
            let refused = self.take_refused(&mut waiting);
            self.place(&mut waiting, &refused).await?;
        }
        self.publish(Some(waiting), ListenerStatus { is_paused, ..ListenerStatus::default() });
        Ok(true)
    }

    fn with_returned_jobs(&mut self, listed: Vec<WaitingJob>, is_paused: bool) -> Queue {
        let (now, Memory { work, delayed_until, returned, .. }) = (self.clock.now(), &mut self.memory);
        let ids: HashSet<&String> = listed.iter().map(|job| &job.id).collect();
        returned.retain(|(job, until)| now < *until && !ids.contains(&job.id));
        work.retain(|id, _| ids.contains(id) || returned.iter().any(|(job, _)| job.id == *id));
        delayed_until.retain(|_, until| now < *until);
        Queue(returned.iter().filter(|_| !is_paused).map(|(job, _)| job.clone()).chain(listed).collect())
    }

    /// Finds out what the next jobs need. A job's own pod is made from the template that is known to work.
    async fn describe(&mut self, waiting: &mut Queue) {
        let deployment = self.cache.deployment(self.pool, &self.pool.key().name);
        let Some(template) = deployment.and_then(|it| it.template.clone()) else { return };
        let (queue, memory) = (self.queue, &mut self.memory);
        if memory.template.replace(template.clone()).as_ref() != Some(&template) {
            memory.work.clear();
        }
        let is_new = |id: &String| !memory.work.contains_key(id) && !memory.delayed_until.contains_key(id);
        let ids = waiting.0.iter().map(|job| job.id.clone()).filter(|id| !memory.refuses(id));
        let next = ids.take(MOST_DESCRIBED.min(self.cap as usize)).filter(is_new);
        let template = &template;
        let calls: Vec<_> = next.map(|id| async move { (queue.describe(&id, template).await, id) }).collect();
        for (outcome, id) in stream::iter(calls).buffered(AT_ONCE).collect::<Vec<_>>().await {
            match outcome {
                Ok(work) => {
                    // The queue's other pools get time to list the job, because one of them may be able to run it.
                    if matches!(work.needs, Needs::Refusal(_)) && !self.siblings().is_empty() {
                        self.memory.delayed_until.insert(id.clone(), self.clock.now() + DELAY);
                    }
                    self.memory.work.insert(id, work);
                }
                Err(error) => {
                    warn!(job = id, "the job cannot be read: {error}");
                    self.memory.delayed_until.insert(id, self.clock.now() + DELAY);
                }
            }
        }
        for job in &mut waiting.0 {
            job.needs_own_pod = self.memory.work.get(&job.id).is_some_and(|work| !matches!(work.needs, Needs::WarmPod));
        }
    }

    /// The other pools that serve a queue of this name.
    fn siblings(&self) -> Vec<Pool> {
        let (mut pools, label) = (self.cache.pools(), self.pool.runs_on());
        pools.retain(|other| other.id() != self.pool.id() && other.runs_on() == label);
        pools
    }

    /// Takes the jobs that this pool cannot run out of `waiting`, and returns those that no other pool lists as its own.
    fn take_refused(&self, waiting: &mut Queue) -> Vec<WaitingJob> {
        let mut refused: Vec<_> = waiting.0.extract_if(.., |job| self.memory.refuses(&job.id)).collect();
        refused.retain(|job| !self.memory.delayed_until.contains_key(&job.id));
        if !refused.is_empty() {
            for theirs in self.siblings().iter().filter_map(|other| other.leader_state().queue.clone()) {
                refused.retain(|job| theirs.0.iter().all(|it| it.id != job.id));
            }
        }
        refused
    }

    /// Tells the pool's reconciler of any news. With `None`, the last known jobs stand.
    fn publish(&self, waiting: Option<Queue>, status: ListenerStatus) {
        let is_news = {
            let mut state = self.pool.leader_state();
            let waiting = waiting.filter(|waiting| state.queue.as_deref() != Some(waiting)).map(Arc::new);
            let is_news = waiting.is_some() || state.queue_status.as_ref() != Some(&status);
            status.problem.iter().filter(|_| is_news).for_each(|problem| warn!("no job can be dispatched: {problem}"));
            (state.queue, state.queue_status) = (waiting.or(state.queue.take()), Some(status));
            is_news
        };
        if is_news {
            self.cache.bus.publish(Change::Demand(self.pool.key()));
        }
    }
}
