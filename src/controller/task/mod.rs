//! Reconciles tasks: takes a snapshot, gets a plan from `paddock_core`, makes its writes, and stores the status.
//!
//! Tasks are few and seldom change, so watches only trigger reconciles, and Jobs are always read from the API.
//! A one-off Job is created suspended, and started only once the task's status has its UID. So no
//! crash and no stale read can run a task twice.

mod apply;
mod clusters;
mod observe;
mod secrets;

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, future::join_all};
use kube::{
    Api, Client, ResourceExt,
    api::Patch,
    runtime::{
        Controller, WatchStreamExt,
        controller::Action,
        reflector::{self, ObjectRef},
        watcher,
    },
};
use paddock_api::{
    ConditionType, Explanation, Reason, Time,
    names::{TASK_FINALIZER, annotation},
    task::{RunnerTask, RunnerTaskStatus},
    time::from_kubernetes,
};
use paddock_core::{
    backoff::Backoff,
    notice::Notice,
    task::{finished_run, plan, status},
};
use paddock_runtime::{
    Bus, Clock, Error, Events, Retry,
    trimmed::{self, Trimmed},
    watch::{self, WatchScope},
    write,
};
use serde_json::json;
use tracing::warn;

use crate::{metrics::ReplicaMetrics, state::Change};

pub use self::{clusters::Clusters, observe::TaskObserver, secrets::RunSecrets};

/// A task that is not accepted is rechecked, ever more seldom, because not all that it may wait for is watched.
const RECHECK: Duration = Duration::from_secs(5);
const LONGEST_RECHECK: Duration = Duration::from_mins(5);
const RESYNC: Duration = Duration::from_mins(10);

pub struct TaskReconciler {
    /// Tasks have a client of their own, so that many waiting ones cannot starve the pools.
    pub client: Client,
    pub bus: Bus<Change>,
    pub observer: TaskObserver,
    pub events: Events,
    pub metrics: Arc<ReplicaMetrics>,
    pub deregister_timeout: Duration,
    pub clock: Clock,
}

/// Since when the task has not been accepted.
fn waiting_since(task: &RunnerTask) -> Option<Time> {
    let status = task.status.as_ref().filter(|status| !status::is_accepted(status))?;
    Some(from_kubernetes(&ConditionType::Accepted.find(&status.conditions)?.last_transition_time))
}

impl TaskReconciler {
    /// Runs for as long as this replica leads.
    pub async fn run(self: Arc<Self>, scopes: &BTreeSet<WatchScope>, watches: &Client) {
        join_all(scopes.iter().map(|scope| self.clone().serve(scope, watches))).await;
    }

    async fn serve(self: Arc<Self>, scope: &WatchScope, watches: &Client) {
        let _children = clusters::watch_children(scope, watches, self.bus.clone());
        let (tasks, writer) = reflector::store();
        self.metrics.export_tasks(tasks.clone());
        let events = watcher(scope.api::<Trimmed<RunnerTask>>(watches), watch::all());
        let readable = events.default_backoff().try_filter_map(async |event| Ok(trimmed::readable(event)));
        let trimmed = readable.modify(|task| trimmed::drop_unused_metadata(&mut task.metadata));
        let controller = Controller::for_stream(trimmed.reflect(writer).applied_objects(), tasks.clone());
        let concerned = self.bus.subscribe(move |change| {
            let keys = |tasks: Vec<Arc<RunnerTask>>| tasks.iter().map(|task| task.key()).collect();
            match change {
                Change::TaskChild(task) => vec![task.clone()],
                Change::PoolSpec(pool) => keys(tasks.state_filter(|task| task.pool_key().as_ref() == Some(pool))),
                Change::Secret { namespace, .. } => keys(tasks.state_filter(|task| {
                    task.metadata.namespace.as_ref() == Some(namespace) && waiting_since(task).is_some()
                })),
                Change::Policy | Change::Network | Change::PullSecrets | Change::Quotas => keys(tasks.state()),
                _ => Vec::new(),
            }
        });
        controller
            .reconcile_on(concerned.into_stream().map(|key| ObjectRef::new(&key.name).within(&key.namespace)))
            .run(|task, this| this.reconcile(task), |_, never, _| match *never {}, self)
            .for_each(async |outcome| {
                if let Err(kube::runtime::controller::Error::QueueError(error)) = outcome {
                    warn!("the watch of tasks failed and will resume: {error}");
                }
            })
            .await;
    }

    #[tracing::instrument(skip_all, fields(task = %task.key()))]
    async fn reconcile(self: Arc<Self>, task: Arc<RunnerTask>) -> Result<Action, Infallible> {
        let has_finalizer = task.finalizers().iter().any(|finalizer| finalizer == TASK_FINALIZER);
        let outcome = match (task.metadata.deletion_timestamp.is_some(), has_finalizer) {
            (true, true) => self.finalize(&task).await,
            (true, false) => Ok(RESYNC),
            (false, false) if task.spec.cluster.is_some() => self.set_finalizer(&task, true).await.map(|()| RESYNC),
            (false, _) => self.pass(&task).await,
        };
        Ok(Action::requeue(outcome.unwrap_or_else(|error| {
            if error.retry != Retry::Conflict {
                warn!("{error}");
            }
            self.clock.until(error.retry_at(Backoff { first: RECHECK, longest: RECHECK }, 1, self.clock.now()))
        })))
    }

    async fn pass(&self, task: &RunnerTask) -> Result<Duration, Error> {
        // Each of these writes triggers the next reconcile.
        if let Some(status) = finished_run::restored_status(task) {
            return Ok(write::status(&self.api(task), task, &status).await.map(|_| RECHECK)?);
        }
        if let Some(run) = finished_run::annotation(task) {
            let patch = json!({"metadata": {"uid": task.id(), "annotations": {annotation::FINISHED_RUN: run}}});
            return Ok(self
                .api(task)
                .patch(&task.name_any(), &write::as_paddock(), &Patch::Merge(patch))
                .await
                .map(|_| RECHECK)?);
        }
        let now = self.clock.now();
        let (status, wake_at) = match self.observer.snapshot(task).await {
            Err(error) => (status::of(task, None, Some(error.condition()), now), None),
            Ok((cluster, snapshot)) => {
                let plan = plan::plan(task, &snapshot, now);
                let failure = match &cluster {
                    Some(cluster) => apply::actions(&plan.actions, task, cluster, &self.observer.secrets).await.err(),
                    None => None,
                };
                let problem = snapshot.work.clone().err().or(failure.map(|error| error.condition()));
                (status::of(task, Some(&snapshot), problem, now), plan.wake_at)
            }
        };
        self.store_status(task, &status).await?;
        let waited = waiting_since(task).and_then(|since| (now - since).to_std().ok()).unwrap_or_default();
        let longest = if status::is_accepted(&status) { RESYNC } else { (waited / 2).clamp(RECHECK, LONGEST_RECHECK) };
        Ok(wake_at.map_or(longest, |at| self.clock.until(at).min(longest)))
    }

    /// Only a task in another cluster has a finalizer. In the local cluster, owner references clean up.
    async fn finalize(&self, task: &RunnerTask) -> Result<Duration, Error> {
        let clean_up = async {
            let Some(cluster) = self.observer.clusters.of(task).await? else { return Ok(()) };
            let snapshot = observe::children(task, &cluster).await.map_err(|error| cluster.explain(error))?;
            apply::actions(&plan::removal(&snapshot), task, &cluster, &self.observer.secrets).await
        };
        if let Err(error) = clean_up.await {
            let now = self.clock.now();
            let deleted_at = task.metadata.deletion_timestamp.as_ref().map(from_kubernetes).unwrap_or_default();
            if now < deleted_at + self.deregister_timeout {
                self.store_status(task, &status::of(task, None, Some(error.condition()), now)).await?;
                return Ok(RECHECK);
            }
            let message = format!(
                "delete what has the label paddock.dev/task-uid={} in its cluster by hand: {}",
                task.id(),
                error.message
            );
            self.events.publish(task, &Notice::Warning(Explanation::new(Reason::JobsRemain, message))).await;
        }
        self.set_finalizer(task, false).await?;
        self.observer.clusters.leave(task);
        Ok(RESYNC)
    }

    /// Stores `status` if it differs. The write fails if the task has changed since it was read.
    async fn store_status(&self, task: &RunnerTask, status: &RunnerTaskStatus) -> kube::Result<()> {
        if task.status.as_ref() != Some(status) {
            write::status(&self.api(task), task, status).await?;
            for notice in status::notices(&task.status.clone().unwrap_or_default(), status) {
                self.events.publish(task, &notice).await;
            }
        }
        Ok(())
    }

    async fn set_finalizer(&self, task: &RunnerTask, present: bool) -> Result<(), Error> {
        Ok(write::finalizer(&self.api(task), task, TASK_FINALIZER, present).await?)
    }

    fn api(&self, task: &RunnerTask) -> Api<RunnerTask> {
        Api::namespaced(self.client.clone(), &task.key().namespace)
    }
}
