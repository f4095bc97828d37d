//! Divides the cap among the pods. The Deployment holds the floor, and the pool itself owns every other pod: busy
//! and held pods, the trial pod, the warm pods above the floor, and those that await a replacement.
//!
//! ```text
//! Deployment replicas + pods outside the Deployment <= maxRunnerPods
//! ```
//!
//! A busy or held pod that leaves the Deployment is replaced, and so needs room. Without room it stays.
//! A warm pod whose node is being drained leaves in the same way, and serves until its replacement listens.

use std::{cmp::Reverse, sync::Arc};

use paddock_api::Time;

use super::{
    goal::{Goal, lacks_room_at},
    ownership::DeploymentState,
};
use crate::{
    nodes::NodeState,
    pod::{RunnerPod, Stage},
    pool::snapshot::Snapshot,
};

/// One in this many warm pods is replaced at a time.
const SURGE: u32 = 4;
/// Even a small pool may have this many pods beside those that hang, in case the first of them hangs too.
const LEAST_OVERTAKING: u32 = 2;

#[derive(Default)]
pub struct Capacity<'a> {
    /// The idle runners that the cap leaves room for.
    pub desired: u32,
    /// The replicas that the Deployment should have. With `None`, it must first be emptied.
    pub replicas: Option<u32>,
    /// The pods that can leave the Deployment.
    pub detach: Vec<&'a Arc<RunnerPod>>,
    /// Warm pods that are not needed, or that must make room.
    pub surplus: Vec<&'a Arc<RunnerPod>>,
    /// How many warm pods the pool is to create itself.
    pub create: u32,
    pub create_trial: bool,
    /// Whether pods are being replaced, by another template or by the Deployment's own.
    pub rolling: bool,
}

/// The pods that count against the cap, by where they are.
struct PodCounts<'a> {
    /// The busy and held pods in the Deployment.
    working_inside: Vec<&'a Arc<RunnerPod>>,
    /// The warm pods in the Deployment whose node is being drained or is unreachable.
    moving_inside: Vec<&'a Arc<RunnerPod>>,
    idle_inside: u32,
    inside: u32,
    working_outside: u32,
    /// The warm or failed pods outside the Deployment, except the trial pod. The best to keep come first.
    warm_outside: Vec<&'a Arc<RunnerPod>>,
    outside: u32,
    has_trial: bool,
    has_retiring: bool,
    /// The warm pods of the current template that are well past the usual start time.
    hung: u32,
    /// The warm pods of the current template that no node has room for.
    without_room: u32,
}

impl<'a> PodCounts<'a> {
    fn of(snapshot: &'a Snapshot, goal: &Goal, state: DeploymentState, now: Time) -> Self {
        let is_working = |pod: &RunnerPod| pod.stage() == Stage::Busy || goal.hold_of(pod).is_some();
        let counts = |pod: &RunnerPod| match pod.stops_counting_at() {
            // A terminating pod is about to be gone, unless it has a job to finish.
            Some(at) => pod.stage() == Stage::Busy && now < at,
            None => pod.stage() != Stage::Done || pod.is_held() || is_working(pod),
        };
        let (inside, mut outside): (Vec<_>, Vec<_>) = snapshot.pods.iter().partition(|pod| state.replaces(pod));
        outside.retain(|pod| counts(pod));

        let has_failed = |pod: &RunnerPod| pod.stage() == Stage::Failed || pod.is_retiring() && pod.fault.is_some();
        let takes_a_place = |pod: &RunnerPod| (pod.is_warm() || has_failed(pod)) && !goal.is_trial(pod);
        let current = || snapshot.pods.iter().filter(|pod| may_stay(pod, goal, snapshot) && !goal.is_trial(pod));
        let is_due = |at: Option<Time>| at.is_some_and(|at| at <= now);
        let mut warm_outside: Vec<_> = outside.iter().copied().filter(|pod| takes_a_place(pod)).collect();
        warm_outside.sort_by_key(|pod| {
            let progress = (pod.idle_since(), pod.is_warm(), pod.is_registered(), Reverse(pod.created_at));
            Reverse((may_stay(pod, goal, snapshot), progress))
        });
        Self {
            working_inside: inside.iter().copied().filter(|pod| is_working(pod)).collect(),
            moving_inside: inside.iter().copied().filter(|pod| must_move(pod, snapshot)).collect(),
            idle_inside: count(inside.iter().filter(|pod| pod.idle_since().is_some() && !must_move(pod, snapshot))),
            inside: count(&inside),
            working_outside: count(outside.iter().filter(|pod| is_working(pod))),
            warm_outside,
            has_trial: outside.iter().any(|pod| goal.is_trial(pod) && !is_working(pod)),
            has_retiring: outside.iter().any(|pod| pod.is_retiring() && pod.fault.is_none()),
            hung: count(current().filter(|pod| is_due(goal.slow_starts.overtake_at(pod)))),
            without_room: count(current().filter(|pod| is_due(lacks_room_at(pod)))),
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
    let counts = PodCounts::of(snapshot, goal, state, now);
    let trial = u32::from(counts.has_trial || trial_is_due);
    let not_at_work = goal.cap.saturating_sub(counts.working_outside);
    let desired = goal.warm.min(not_at_work.saturating_sub(count(&counts.working_inside) + trial));
    let (replicas, can_grow) = present_size(state, goal, &counts, not_at_work.saturating_sub(trial));

    // The free slots under the cap go to the trial pod, then to replacing pods that leave the Deployment, then to new warm pods.
    let mut free = Slots(goal.cap.saturating_sub(counts.outside + replicas.max(counts.inside)));
    let create_trial = free.take(trial_is_due.into()) > 0;
    let detached = free.take(count(&counts.working_inside));
    let moved = free.take(count(&counts.moving_inside));
    let warm_inside = replicas.saturating_sub(count(&counts.working_inside) - detached);

    // While a template awaits its trial, the Deployment leaves it a slot, so that a retry needs no further pause.
    let most = goal.floor.min(not_at_work.saturating_sub(detached + u32::from(goal.trial.is_some())));
    let growth = if can_grow { most.saturating_sub(replicas) } else { 0 };
    let overtaking = if desired > 0 { counts.hung.min(desired.div_ceil(SURGE).max(LEAST_OVERTAKING)) } else { 0 };
    let wanted_outside = (desired + overtaking).saturating_sub(warm_inside + growth);
    let mut outside = WarmOutside::sort(&counts, snapshot, goal, wanted_outside, desired);

    let surge = if can_grow { desired.div_ceil(SURGE) } else { 0 };
    let mut surge =
        Slots((desired + overtaking + surge).saturating_sub(warm_inside + outside.kept + count(&outside.outgoing)));
    let grown = free.take(surge.take(growth));
    let create = free.take(surge.take(wanted_outside - outside.kept));

    let is_stalled = can_grow && grown + create == 0 && outside.listening >= warm_inside + outside.kept;
    let replaces_outgoing = growth > 0 && !outside.outgoing.is_empty() && !is_stalled;
    let is_replacing = !can_grow || replaces_outgoing || snapshot.pods.iter().any(|pod| is_outdated(pod, goal));
    if !counts.has_retiring {
        let must_go = |pod: &RunnerPod| is_outdated(pod, goal) || must_move(pod, snapshot);
        outside.make_room_under_the_cap(must_go, is_stalled, trial_is_due && !create_trial);
        outside.make_room_on_nodes(counts.without_room, desired, snapshot);
    }
    let (moving, unmoved) = counts.moving_inside.split_at(moved as usize);
    // At the cap a pod cannot wait for its replacement, so such pods go in batches, each once the last is replaced.
    if counts.idle_inside + count(unmoved) >= warm_inside && moving.is_empty() {
        outside.surplus.extend(unmoved.iter().take(desired.div_ceil(SURGE) as usize));
    }
    Capacity {
        desired,
        replicas: can_grow.then_some(replicas + grown),
        detach: counts.working_inside.iter().take(detached as usize).chain(moving).copied().collect(),
        surplus: outside.surplus,
        create,
        create_trial,
        rolling: is_replacing && snapshot.deployment.ours().is_some(),
    }
}

/// Returns the Deployment's replicas, and whether it may stay and grow rather than be emptied first.
fn present_size(state: DeploymentState, goal: &Goal, counts: &PodCounts, room: u32) -> (u32, bool) {
    match state {
        DeploymentState::Running(live) => {
            let fits = live.replicas <= goal.floor.min(room);
            (live.replicas, fits && !live.paused && !live.edited && live.template.as_ref() == goal.deploy)
        }
        DeploymentState::Empty => (0, true),
        // A ReplicaSet that is yet to be deleted keeps its pods at this number.
        DeploymentState::Emptying(_) | DeploymentState::Unusable => (counts.inside, false),
    }
}

fn is_outdated(pod: &RunnerPod, goal: &Goal) -> bool {
    !goal.is_current(pod) && !goal.is_trial(pod) && pod.is_warm()
}

fn must_move(pod: &RunnerPod, snapshot: &Snapshot) -> bool {
    pod.is_warm() && snapshot.nodes.reason_to_move(pod).is_some()
}

fn may_stay(pod: &RunnerPod, goal: &Goal, snapshot: &Snapshot) -> bool {
    goal.is_current(pod) && !must_move(pod, snapshot)
}

/// What becomes of the warm pods outside the Deployment.
struct WarmOutside<'a> {
    kept: u32,
    /// The listening runners among the kept pods and the Deployment's.
    listening: u32,
    /// These pods go on serving until the pods that replace them listen.
    outgoing: Vec<&'a Arc<RunnerPod>>,
    surplus: Vec<&'a Arc<RunnerPod>>,
}

impl<'a> WarmOutside<'a> {
    fn sort(counts: &PodCounts<'a>, snapshot: &Snapshot, goal: &Goal, wanted: u32, desired: u32) -> Self {
        let mut surplus = counts.warm_outside.clone();
        let kept = count(surplus.iter().filter(|pod| may_stay(pod, goal, snapshot))).min(wanted);
        let listening =
            counts.idle_inside + count(surplus.drain(..kept as usize).filter(|pod| pod.idle_since().is_some()));
        let mut missing = Slots(desired.saturating_sub(listening));
        let serves = |pod: &RunnerPod| {
            pod.idle_since().is_some()
                && !matches!(snapshot.nodes.reason_to_move(pod), Some((NodeState::Unreachable, _)))
        };
        let outgoing = surplus.extract_if(.., |pod| serves(pod) && missing.take(1) > 0).collect();
        Self { kept, listening, outgoing, surplus }
    }

    /// At the cap, an outgoing pod must be removed before its replacement can start. That is not worth it for
    /// a pod that only has the wrong owner, since it will be gone after its next job.
    fn make_room_under_the_cap(
        &mut self,
        must_go: impl Fn(&RunnerPod) -> bool,
        is_stalled: bool,
        trial_has_no_slot: bool,
    ) {
        if self.surplus.is_empty() {
            let waiting = if is_stalled { count(self.outgoing.iter().filter(|pod| must_go(pod))) } else { 0 };
            let leaving = waiting.div_ceil(SURGE).max(trial_has_no_slot.into()) as usize;
            self.surplus.extend(self.outgoing.drain(self.outgoing.len().saturating_sub(leaving)..));
        }
    }

    /// Where the nodes are full, an outgoing pod must also be removed first. Three quarters keep listening, in
    /// case other pods take the room. A pod on a draining node has no room to give.
    fn make_room_on_nodes(&mut self, without_room: u32, desired: u32, snapshot: &Snapshot) {
        let spare = (self.listening + count(&self.outgoing)).saturating_sub(desired - desired.div_ceil(SURGE));
        let leaving = self.outgoing.iter().rev().filter(|pod| !must_move(pod, snapshot));
        self.surplus.extend(leaving.take(spare.min(without_room) as usize));
    }
}

/// A number of free pod slots to allocate.
struct Slots(u32);

impl Slots {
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
