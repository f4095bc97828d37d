//! The pods' agents, and GitHub, which gives a runner its job before the pod can say so.

use fastrand::Rng;

use super::cluster::{BROKEN, Cluster};
use crate::{
    pod::{Owner, RunnerContainer, RunnerPod, Stage},
    pool::plan::tests::{report, template},
};

/// One pod takes a step, which may be a new job or a failure.
pub fn advance_one(cluster: &mut Cluster, random: &mut Rng) {
    let Some(pod) = random.choice(cluster.ours()) else { return };
    match pod.stage() {
        Stage::Starting if random.u8(..12) == 0 => tell(cluster, &pod, Stage::Failed),
        // A job can come before the idle report, and after the pod starts terminating.
        Stage::Starting | Stage::Idle if cluster.can_get_a_job(&pod) && !is_broken(&pod) && random.u8(..3) == 0 => {
            cluster.assign_job(&pod);
        }
        _ => advance(cluster, &pod),
    }
}

/// Every pod takes its next step, and no new job comes.
pub fn advance_all(cluster: &mut Cluster) {
    cluster.ours().iter().for_each(|pod| advance(cluster, pod));
}

/// A job takes every warm pod, and ends.
pub fn use_up_warm_pods(cluster: &mut Cluster) {
    cluster.ours().iter().filter(|pod| pod.is_warm()).for_each(|pod| tell(cluster, pod, Stage::Done));
}

fn advance(cluster: &mut Cluster, pod: &RunnerPod) {
    let has_job = cluster.assigned.contains(&pod.uid) && !pod.container.has_ended();
    match pod.stage() {
        Stage::Busy => tell(cluster, pod, Stage::Done),
        Stage::Starting | Stage::Idle if has_job => tell(cluster, pod, Stage::Busy),
        _ if pod.is_terminating() && !pod.container.has_ended() => {
            cluster.change(&pod.uid, |pod| pod.container = RunnerContainer::Stopped);
        }
        _ if pod.is_terminating() && !pod.has_finalizer => cluster.remove(&pod.uid),
        // GitHub agrees, since the runner has no job.
        Stage::Starting | Stage::Idle if pod.is_retiring() => _ = cluster.change(&pod.uid, |pod| pod.is_retired = true),
        Stage::Starting if is_broken(pod) => tell(cluster, pod, Stage::Failed),
        Stage::Starting if !pod.has_finalizer => register(cluster, pod),
        Stage::Starting => tell(cluster, pod, Stage::Idle),
        Stage::Idle | Stage::Failed | Stage::Done => {}
    }
}

/// The gateway rejects a pod whose ReplicaSet is gone.
fn register(cluster: &mut Cluster, pod: &RunnerPod) {
    if !matches!(pod.owner, Owner::ReplicaSet { .. }) || cluster.sets.iter().any(|set| set.as_owner() == pod.owner) {
        cluster.change(&pod.uid, |pod| pod.has_finalizer = true);
    }
}

fn tell(cluster: &mut Cluster, pod: &RunnerPod, stage: Stage) {
    let now = cluster.now;
    cluster.change(&pod.uid, |pod| {
        pod.report = report(stage);
        pod.has_finalizer = pod.report.ending.is_none() || pod.has_finalizer && pod.is_terminating();
        pod.finished_at = pod.report.ending.as_ref().map(|_| now);
    });
}

fn is_broken(pod: &RunnerPod) -> bool {
    pod.revision == template(BROKEN).revision
}
