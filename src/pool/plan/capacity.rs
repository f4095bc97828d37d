//! Shares the cap out. The Deployment holds the floor, and the pool itself owns every other pod:
//! those at work, the trial pod, the warm ones above the floor, and those that await a replacement.
//!
//! ```text
//! Deployment replicas + pods outside the Deployment <= maxRunnerPods
//! ```
//!
//! A pod at work that leaves the Deployment is replaced, and so needs room. Without room it stays.

use std::{cmp::Reverse, sync::Arc};

use super::{goal::Goal, ownership::DeploymentState};
use crate::{
    api::Time,
    pool::{RunnerPod, Stage, observe::Snapshot},
};

/// The share of the warm pods that is replaced at a time.
const SURGE: u32 = 4;

#[derive(Default)]
pub struct Capacity<'a> {
    /// The idle runners that the cap leaves room for.
    pub desired: u32,
    /// What the Deployment is to have. With `None`, it must first be emptied.
    pub replicas: Option<u32>,
    /// Pods at work that can leave the Deployment.
    pub detach: Vec<&'a Arc<RunnerPod>>,
    /// Warm pods outside the Deployment that are not needed.
    pub surplus: Vec<&'a Arc<RunnerPod>>,
    /// How many warm pods the pool is to create itself.
    pub create: u32,
    pub create_trial: bool,
    /// Whether pods are being replaced, by another template or by the Deployment's own.
    pub rolling: bool,
}

/// The pods that count against the cap, by where they are.
struct Census<'a> {
    /// In the Deployment: busy or held, and listening.
    working_inside: Vec<&'a Arc<RunnerPod>>,
    idle_inside: u32,
    inside: u32,
    working_outside: u32,
    /// Warm or failed, and not the trial. The best to keep come first.
    warm_outside: Vec<&'a Arc<RunnerPod>>,
    outside: u32,
    has_trial: bool,
    has_retiring: bool,
}

impl<'a> Census<'a> {
    fn of(snapshot: &'a Snapshot, goal: &Goal, state: DeploymentState, now: Time) -> Self {
        let is_working = |pod: &RunnerPod| pod.stage() == Stage::Busy || goal.hold_of(pod).is_some();
        let counts = |pod: &RunnerPod| match pod.written_off_at() {
            // A terminating pod is about to be gone, unless it has a job to finish.
            Some(at) => pod.stage() == Stage::Busy && now < at,
            None => pod.stage() != Stage::Done || pod.is_held() || is_working(pod),
        };
        let (inside, mut outside): (Vec<_>, Vec<_>) = snapshot.pods.iter().partition(|pod| state.replaces(pod));
        outside.retain(|pod| counts(pod));

        let takes_a_place = |pod: &RunnerPod| (pod.is_warm() || pod.stage() == Stage::Failed) && !goal.is_trial(pod);
        let mut warm_outside: Vec<_> = outside.iter().copied().filter(|pod| takes_a_place(pod)).collect();
        warm_outside.sort_by_key(|pod| {
            let progress = (pod.idle_since(), pod.is_warm(), pod.is_registered(), Reverse(pod.created_at));
            Reverse((goal.is_current(pod), progress))
        });
        Self {
            working_inside: inside.iter().copied().filter(|pod| is_working(pod)).collect(),
            idle_inside: count(inside.iter().filter(|pod| pod.idle_since().is_some())),
            inside: count(&inside),
            working_outside: count(outside.iter().filter(|pod| is_working(pod))),
            warm_outside,
            has_trial: outside.iter().any(|pod| goal.is_trial(pod) && !is_working(pod)),
            has_retiring: outside.iter().any(|pod| pod.is_retiring()),
            outside: count(&outside),
        }
    }
}

pub fn decide<'a>(
    snapshot: &'a Snapshot,
    goal: &Goal,
    state: DeploymentState,
    trial_is_due: bool,
    now: Time,
) -> Capacity<'a> {
    let census = Census::of(snapshot, goal, state, now);
    let trial = u32::from(census.has_trial || trial_is_due);
    let not_at_work = goal.cap.saturating_sub(census.working_outside);
    let desired = goal.warm.min(not_at_work.saturating_sub(count(&census.working_inside) + trial));

    let (replicas, can_grow) = match state {
        DeploymentState::Running(live) => {
            let fits = live.replicas <= goal.floor.min(not_at_work.saturating_sub(trial));
            (live.replicas, fits && !live.paused && !live.edited && live.template.as_ref() == goal.deploy)
        }
        DeploymentState::Empty => (0, true),
        // A ReplicaSet that is yet to be deleted keeps its pods at this number.
        DeploymentState::Emptying(_) | DeploymentState::Unusable => (census.inside, false),
    };
    let mut room = Room(goal.cap.saturating_sub(census.outside + replicas.max(census.inside)));
    let create_trial = room.take(trial_is_due.into()) > 0;
    let detached = room.take(count(&census.working_inside));
    let staying = count(&census.working_inside) - detached;

    // While a template awaits its trial, the Deployment leaves it a place, so that no try needs another pause.
    let most = goal.floor.min(not_at_work.saturating_sub(detached + u32::from(goal.trial.is_some())));
    let growth = if can_grow { most.saturating_sub(replicas) } else { 0 };
    let warm_inside = replicas.saturating_sub(staying);
    let places_outside = desired.saturating_sub(warm_inside + growth);

    let mut surplus = census.warm_outside;
    let kept = count(surplus.iter().filter(|pod| goal.is_current(pod))).min(places_outside);
    let listening = census.idle_inside + count(surplus.drain(..kept as usize).filter(|pod| pod.idle_since().is_some()));
    // These go on serving until the pods that replace them listen.
    let mut missing = Room(desired.saturating_sub(listening));
    let mut outgoing: Vec<_> =
        surplus.extract_if(.., |pod| pod.idle_since().is_some() && missing.take(1) > 0).collect();

    let surge = if can_grow { desired.div_ceil(SURGE) } else { 0 };
    let mut surge = Room((desired + surge).saturating_sub(warm_inside + kept + count(&outgoing)));
    let grown = room.take(surge.take(growth));
    let create = room.take(surge.take(places_outside - kept));

    let is_old = |pod: &Arc<RunnerPod>| !goal.is_current(pod) && !goal.is_trial(pod) && pod.is_warm();
    let is_stalled = can_grow && grown + create == 0 && listening >= warm_inside + kept;
    let is_moving_in = growth > 0 && !outgoing.is_empty() && !is_stalled;
    let is_replacing = !can_grow || is_moving_in || snapshot.pods.iter().any(is_old);
    // At the cap an outgoing pod must go before its replacement can come. That is not worth it for
    // one that only has the wrong owner, since a job will use it up.
    if !census.has_retiring && surplus.is_empty() {
        let old = if is_stalled { count(outgoing.iter().filter(|pod| is_old(pod))) } else { 0 };
        let leaving = old.div_ceil(SURGE).max((trial_is_due && !create_trial).into());
        surplus.extend(outgoing.drain(..).rev().take(leaving as usize));
    }
    Capacity {
        desired,
        replicas: can_grow.then_some(replicas + grown),
        detach: census.working_inside.into_iter().take(detached as usize).collect(),
        surplus,
        create,
        create_trial,
        rolling: is_replacing && snapshot.deployment.ours().is_some(),
    }
}

/// A number of places to give out.
struct Room(u32);

impl Room {
    /// Returns how many of `wanted` there was room for.
    fn take(&mut self, wanted: u32) -> u32 {
        let given = wanted.min(self.0);
        self.0 -= given;
        given
    }
}

fn count(items: impl IntoIterator) -> u32 {
    items.into_iter().count() as u32
}
