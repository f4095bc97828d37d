//! The [`Notifier`] trait, and the [`FollowUp`] that a notifier is given for one job.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, Retryable};
use chrono::TimeDelta;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::Patch};
use paddock_api::{Explanation, Reason, RunnerPoolSpec, Time};
use paddock_core::{backoff::Backoff, job::FinishedJob, notice::Notice, pod::RunnerPod};
use paddock_runtime::{
    Error, Events, Retry,
    write::{self, is_conflict},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::sinks::event_about;
use crate::state::{Cache, Change};

pub const BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(30) };
/// A shorter run of failures gets no Warning Event.
const FAILURES_BEFORE_WARNING: usize = 3;
const GIVE_UP_AFTER: TimeDelta = TimeDelta::hours(24);
/// Notifiers wait this long for the reconciler to hold or delete a pod, which it does right after its job is recorded.
const TIME_TO_DECIDE: Duration = Duration::from_secs(1);

/// Work for a finished job that must outlast a change of leader.
pub trait Notifier: Send + Sync + 'static {
    /// The notifier's key in an outbox entry. It is stored, so it can never change.
    const KEY: &str;
    /// An essential notifier's work is still accepted when the outbox is full, up to twice the limit.
    const IS_ESSENTIAL: bool = false;
    type State: Serialize + DeserializeOwned + Send;

    /// Returns what to store, or `None` if the pool wants nothing done about such a job.
    fn plan(&self, spec: &RunnerPoolSpec, job: &FinishedJob) -> Option<Self::State>;

    /// Does the work. A new leader calls this again, with the state that was last saved.
    fn deliver(&self, follow_up: &FollowUp, state: Self::State) -> impl Future<Output = ()> + Send;
}

/// One notifier's work for one job.
pub struct FollowUp {
    pub job: FinishedJob,
    pub cache: Arc<Cache>,
    pub events: Events,
    pub(super) maps: Api<ConfigMap>,
    pub(super) entry: String,
    pub(super) key: &'static str,
}

/// What has become of the job's pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    Undecided,
    Held { until: Time },
    Gone,
}

impl HoldState {
    pub fn held_until(self) -> Option<Time> {
        if let Self::Held { until } = self { Some(until) } else { None }
    }

    fn of(pod: Option<&RunnerPod>) -> Self {
        let pod = pod.filter(|pod| !pod.is_terminating());
        pod.map_or(Self::Gone, |pod| pod.held_until.map_or(Self::Undecided, |until| Self::Held { until }))
    }
}

impl FollowUp {
    pub fn hold_state(&self) -> HoldState {
        HoldState::of(self.cache.pods.get(&self.job.id).map(|(_, pod)| pod).as_deref())
    }

    pub async fn hold_state_other_than(&self, known: HoldState) -> HoldState {
        wait_for_pod(&self.cache, &self.job.id, |pod| HoldState::of(pod) != known).await;
        self.hold_state()
    }

    pub async fn decided_hold_state(&self) -> HoldState {
        timeout(TIME_TO_DECIDE, self.hold_state_other_than(HoldState::Undecided)).await.unwrap_or(HoldState::Undecided)
    }

    /// Retries `attempt` until it succeeds, fails for good, or a day passes. Warnings read "job X `missed`".
    pub async fn retry<T, F>(&self, reason: Reason, missed: &str, mut attempt: impl FnMut() -> F) -> Option<T>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let (mut pauses, mut failures) = (BACKOFF.builder().with_jitter().build(), 0);
        let cause = loop {
            let Error { message, retry, reason: failure } = match attempt().await {
                Ok(done) => return Some(done),
                Err(error) => error,
            };
            failures += usize::from(retry != Retry::NotReady);
            match retry {
                // An administrator can grant what Kubernetes has refused.
                Retry::Never if failure != Reason::KubernetesError => break message,
                _ if self.events.clock.now() - self.job.finished_at > GIVE_UP_AFTER => {
                    break format!("after a day, {message}");
                }
                Retry::NotReady => {}
                _ if failures == FAILURES_BEFORE_WARNING => {
                    self.warn(reason, &format!("{missed} yet, and Paddock keeps trying: {message}")).await
                }
                _ => {}
            }
            sleep(pauses.next().unwrap_or(BACKOFF.longest)).await;
        };
        self.warn(reason, &format!("{missed}: {cause}")).await;
        None
    }

    async fn warn(&self, reason: Reason, what: &str) {
        self.publish(Notice::Warning(Explanation::new(reason, format!("job {} {what}", self.job.job)))).await;
    }

    /// Publishes an Event about the job on its pool.
    pub async fn publish(&self, notice: Notice) {
        match self.cache.pool(&self.job.pool_key()) {
            Some(pool) => {
                self.events
                    .publish_once(&*pool, &notice, &format!("{:016x}", fastrand::u64(..)), event_about(&self.job))
                    .await
            }
            None => warn!(?notice, "the job's pool is gone"),
        }
    }

    /// Stores the notifier's state for the next leader. `None` means that the notifier is done.
    pub async fn save(&self, state: Option<&(impl Serialize + Sync)>) {
        let patch = Patch::Merge(json!({"data": {self.key: state.map(|state| json!(state).to_string())}}));
        until_written(|| async { self.maps.patch(&self.entry, &write::as_paddock(), &patch).await.map(drop) }).await;
    }
}

/// Waits until `test` passes for the pod. `test` gets `None` once the pod is gone.
pub async fn wait_for_pod(cache: &Cache, uid: &str, test: impl Fn(Option<&RunnerPod>) -> bool) {
    let awaited = uid.to_owned();
    let changed = cache.bus.subscribe_if(
        move |change| matches!(change, Change::Pod(_, pod) | Change::PodDeleted(_, pod) if pod.uid == awaited),
    );
    while !test(cache.pods.get(uid).map(|(_, pod)| pod).as_deref()) {
        changed.next().await;
    }
}

/// Repeats a write until it works, or its ConfigMap is gone.
pub async fn until_written<F: Future<Output = kube::Result<()>>>(write: impl FnMut() -> F) {
    let retry = write.retry(BACKOFF.builder().with_jitter()).when(|error| !is_conflict(error));
    retry.notify(|error, _| warn!("the outbox cannot be written to: {error}")).await.unwrap_or_default();
}
