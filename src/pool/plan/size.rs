//! Shares the cap out. At all times:
//!
//! ```text
//! Deployment replicas + rollout surge + pods outside the Deployment <= maxRunnerPods
//! ```
//!
//! unless running jobs alone exceed it. A busy pod that is detached adds one to the pods outside,
//! and so needs room; without room it stays, and holds the place of a warm pod.

use std::sync::Arc;

use chrono::TimeDelta;

use super::goal::Goal;
use crate::{
    api::Time,
    pool::{Owner, RunnerPod, Stage, deployment::Shape, observe::Snapshot},
};

/// A pod that outlives its grace period by this much is on a node that is gone.
pub const PAST_GRACE: TimeDelta = TimeDelta::minutes(5);

pub struct Size {
    pub shape: Shape,
    pub detach: Vec<Arc<RunnerPod>>,
    /// The idle runners that this leaves room for.
    pub desired: u32,
    pub rolling: bool,
    pub room_for_trial: bool,
}

pub fn written_off_at(pod: &RunnerPod) -> Option<Time> {
    pod.deadline.map(|deadline| deadline + PAST_GRACE)
}

pub fn decide(snapshot: &Snapshot, goal: &Goal, pods: &[&Arc<RunnerPod>], trial_is_due: bool, now: Time) -> Size {
    let live = snapshot.deployment.ours();
    let count = |test: &dyn Fn(&RunnerPod) -> bool| pods.iter().filter(|pod| test(pod)).count() as u32;
    let is_busy = |pod: &RunnerPod| pod.stage() == Stage::Busy;
    let is_old = |pod: &RunnerPod| goal.deploy.is_some_and(|template| template.revision != pod.revision);

    let promoting = live.is_some_and(|live| live.template.as_ref() != goal.deploy);
    let rolling =
        promoting || live.is_some_and(|live| live.has_old_pods) || count(&|pod| pod.is_attached() && is_old(pod)) > 0;
    let surge = if rolling { goal.warm.div_ceil(4).min(goal.cap - goal.warm).max(1) } else { 1 };

    // A terminating pod is about to be gone, unless it has a job to finish.
    let outside = count(&|pod| match written_off_at(pod) {
        Some(at) => is_busy(pod) && now < at,
        None => !pod.is_attached(),
    });
    let room = goal.cap.saturating_sub(outside + u32::from(trial_is_due) + if rolling { surge } else { 0 });

    // A ReplicaSet that shrinks or is rolled away picks its own victims, so busy pods leave it first.
    let mut busy: Vec<_> = pods.iter().copied().filter(|pod| pod.is_attached() && is_busy(pod)).collect();
    busy.sort_by_key(|pod| (!is_old(pod), pod.created_at));
    let old = busy.iter().filter(|pod| is_old(pod)).count() as u32;
    let replicas_with = |detached: u32| goal.warm.min(room.saturating_sub(detached));
    let leaving = match live.is_some_and(|live| replicas_with(old) < live.shape.replicas) {
        true => busy.len() as u32,
        false => room.saturating_sub(goal.warm).clamp(old, busy.len() as u32),
    };
    let replicas = replicas_with(leaving);
    let strays = pods
        .iter()
        .copied()
        .filter(|pod| is_busy(pod) && !pod.is_attached() && !pod.is_terminating() && pod.owner != Owner::Pool);

    // Under a full queue new pods leave before they count as available, and a careful rollout
    // would never end. Once the new template has run a job and no old pod waits, none is lost.
    let new_job = snapshot.pods.iter().chain(&snapshot.departed).any(|pod| !is_old(pod) && pod.report.job.is_some());
    let old_idle = count(&|pod| pod.is_attached() && is_old(pod) && pod.stage() == Stage::Idle) > 0;
    let flushing = !promoting && live.is_some_and(|live| live.shape.flush && !live.edited);
    // A probe or a gate in the template can also keep pods that listen from ever being Ready.
    let new_idle = count(&|pod| pod.is_attached() && !is_old(pod) && pod.stage() == Stage::Idle) > 0;
    let flush = rolling && (flushing || new_job && !old_idle || new_idle && live.is_some_and(|live| live.stalled));

    let attached = count(&RunnerPod::is_attached).saturating_sub(leaving);
    Size {
        shape: Shape { replicas, surge, flush, nudge: 0 },
        desired: replicas.saturating_sub(busy.len() as u32 - leaving),
        detach: busy.into_iter().take(leaving as usize).chain(strays).cloned().collect(),
        rolling,
        room_for_trial: outside + leaving + attached.max(replicas) < goal.cap,
    }
}
