//! Pods that hang while they start, as on a node with a bad disk or network.
//!
//! Such a pod may only be slow, so at first another is started beside it. It is replaced only much later, and each
//! replacement gets twice as long, so that even a very slow start succeeds in the end.

use chrono::TimeDelta;
use paddock_api::{Explanation, Reason, Time};

use crate::{
    pod::{RunnerPod, Stage},
    pool::snapshot::Snapshot,
};

const PATIENCE_WITH_NO_USUAL_TIME: TimeDelta = TimeDelta::seconds(90);
const LEAST_MARGIN: TimeDelta = TimeDelta::seconds(30);
const LEAST_BEFORE_REPLACING: TimeDelta = TimeDelta::minutes(2);
/// A trial pod's image may be on no node yet.
const LEAST_BEFORE_REPLACING_A_TRIAL: TimeDelta = TimeDelta::minutes(10);

pub struct SlowStarts<'a> {
    snapshot: &'a Snapshot,
    pub usual_seconds: Option<u32>,
}

impl<'a> SlowStarts<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let seconds = |pod: &RunnerPod| {
            (pod.listening_since.or(pod.busy_since)? - pod.start.scheduled_at?).num_seconds().try_into().ok()
        };
        let mut samples: Vec<u32> = snapshot.known_pods().filter_map(|pod| seconds(pod)).collect();
        let middle = samples.len() / 2;
        let median = (!samples.is_empty()).then(|| *samples.select_nth_unstable(middle).1);
        // The stored time follows only large changes, because each one costs a write.
        let is_close = |stored: &u32| median.is_none_or(|now| now.abs_diff(*stored) <= now.min(*stored).max(10));
        Self { snapshot, usual_seconds: snapshot.stored().usual_start_seconds.filter(is_close).or(median) }
    }

    fn patience(&self) -> TimeDelta {
        let usual = self.usual_seconds.map(|seconds| TimeDelta::seconds(seconds.into()));
        usual.map_or(PATIENCE_WITH_NO_USUAL_TIME, |usual| (usual * 3).max(usual + LEAST_MARGIN))
    }

    /// When another pod is started beside `pod`. That would not help if the pod is waiting for GitHub.
    pub fn overtake_at(&self, pod: &RunnerPod) -> Option<Time> {
        let has_credential = self.snapshot.credential.as_ref().is_some_and(|it| it.problem.is_none())
            && self.snapshot.signals.listener.as_ref().is_none_or(|it| it.problem.is_none());
        let waits_for_github = pod.agent.is_some() && (pod.refusal.is_some() || !has_credential);
        let is_starting = pod.stage() == Stage::Starting && pod.is_warm() && !waits_for_github;
        pod.start.scheduled_at.filter(|_| is_starting)?.checked_add_signed(self.patience())
    }

    /// When `pod` counts as failed. A pod with a known problem is left to the kubelet, and an agent has its own limits.
    pub fn replace_at(&self, pod: &RunnerPod) -> Option<Time> {
        self.usual_seconds.and(pod.late_at())?;
        let stored = self.snapshot.stored();
        let mut rounds = stored.backoff(&pod.revision).into_iter().chain(&stored.last_backoff);
        let earlier = rounds.find(|it| it.reason == Reason::SlowStart && it.revision == pod.revision);
        let doublings =
            earlier.map_or(0, |it| it.attempts.saturating_sub((pod.created_at <= it.pod_created_at).into()));
        let least = if pod.warm_label { LEAST_BEFORE_REPLACING } else { LEAST_BEFORE_REPLACING_A_TRIAL };
        pod.start.scheduled_at?.checked_add_signed(self.patience().max(least) * (1 << doublings.min(6)))
    }

    pub fn failure(&self, pod: &RunnerPod, now: Time) -> Option<Explanation> {
        self.replace_at(pod).filter(|at| *at <= now).map(|_| explain(pod))
    }

    /// A pod that waits for an image is not reported this early, because that is usual on a new node.
    pub fn problem(&self, pod: &RunnerPod, now: Time) -> Option<Explanation> {
        let is_past_pulling = pod.start.waits_for.is_some() || pod.agent.is_some();
        let is_late = self.usual_seconds.and(self.overtake_at(pod)).is_some_and(|at| at <= now);
        (is_late && is_past_pulling && pod.warm_label).then(|| explain(pod))
    }
}

fn explain(pod: &RunnerPod) -> Explanation {
    let message = format!(
        "pod {} is taking much longer to start than is usual for the pool; {}",
        pod.name,
        pod.hint_for_a_slow_start()
    );
    Explanation::new(Reason::SlowStart, message)
}
