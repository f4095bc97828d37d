//! How many jobs a provider that assigns them may give the pool, so that a job goes to a cluster that can run it.

use chrono::TimeDelta;
use paddock_api::{Reason, Time};

use crate::{
    pod::{RunnerContainer, RunnerPod, Stage},
    pool::snapshot::Snapshot,
};

/// The whole of a burst is taken within this time, so an autoscaler sees a pod for each of its jobs.
const TIME_TO_FIND_ROOM: TimeDelta = TimeDelta::seconds(20);

pub fn is_stuck_at(pod: &RunnerPod) -> Option<Time> {
    let has_no_node =
        matches!(&pod.container, RunnerContainer::Pending(Some(it)) if it.reason == Reason::Unschedulable);
    (has_no_node && pod.is_warm()).then(|| pod.created_at + TIME_TO_FIND_ROOM)
}

/// Returns `None` if only the pool's own cap limits it.
pub fn of(snapshot: &Snapshot, now: Time) -> Option<u32> {
    // An edit that fits on no node says nothing of the pods that serve meanwhile.
    let serving = snapshot.deployment.ours().and_then(|live| live.template.as_ref()).map(|template| &template.revision);
    let is_stuck = |pod: &RunnerPod| Some(&pod.revision) == serving && is_stuck_at(pod).is_some_and(|at| at <= now);
    let is_placed = |pod: &RunnerPod| pod.node.is_some() && (pod.is_warm() || pod.stage() == Stage::Busy);
    let placed = snapshot.pods.iter().filter(|pod| is_placed(pod)).count() as u32;
    let on_nodes = snapshot.pods.iter().any(|pod| is_stuck(pod)).then_some(placed);
    on_nodes.into_iter().chain(snapshot.fleet.share.as_ref().map(|share| share.capacity)).min()
}
