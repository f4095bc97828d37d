//! Kubernetes' own controllers. The ReplicaSet controller is modelled closely: it decides from a
//! cache that lags, waits to see its own writes, and chooses by itself which pods to delete.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use fastrand::Rng;
use paddock_api::Time;

use super::cluster::{Cluster, ReplicaSet};
use crate::{
    pod::{Owner, RunnerPod, Stage},
    pool::snapshot::Child,
};

const EXPECTATIONS_EXPIRE: TimeDelta = TimeDelta::minutes(5);

/// The writes that a ReplicaSet must see before it acts again.
#[derive(Clone, Default)]
struct Expectations {
    creations: usize,
    deletions: BTreeSet<String>,
    until: Time,
}

#[derive(Clone, Default)]
pub struct ReplicaSetController {
    pods: BTreeMap<String, Arc<RunnerPod>>,
    sets: Vec<ReplicaSet>,
    expectations: BTreeMap<String, Expectations>,
}

impl ReplicaSetController {
    /// Processes some of the pending events, and acts on the resulting cache.
    pub fn run_behind(&mut self, cluster: &mut Cluster, random: &mut Rng) {
        self.hear(random.usize(..=cluster.pod_events.len()), cluster);
        if random.bool() {
            self.sets.clone_from(&cluster.sets);
        }
        self.sync(cluster, &mut || random.u8(..8) > 0);
    }

    pub fn run_promptly(&mut self, cluster: &mut Cluster) {
        self.hear(cluster.pod_events.len(), cluster);
        self.sets.clone_from(&cluster.sets);
        self.sync(cluster, &mut || true);
    }

    fn hear(&mut self, count: usize, cluster: &mut Cluster) {
        for (pod, exists) in cluster.pod_events.drain(..count) {
            let is_new = !self.pods.contains_key(&pod.uid);
            // An event counts for the owner that it names, so the deletion of a detached pod counts for nobody.
            if let Some(expected) = replica_set_of(&pod).and_then(|uid| self.expectations.get_mut(uid)) {
                expected.creations = expected.creations.saturating_sub(is_new.into());
                expected.deletions.retain(|uid| *uid != pod.uid || exists && !pod.is_terminating());
            }
            self.pods.remove(&pod.uid);
            self.pods.extend(exists.then(|| (pod.uid.clone(), pod)));
        }
    }

    fn sync(&mut self, cluster: &mut Cluster, write_succeeds: &mut dyn FnMut() -> bool) {
        for set in self.sets.iter().filter(|set| !set.is_deleted) {
            let active = self.pods.values().filter(|pod| !pod.is_terminating() && pod.warm_label);
            let adopted = |pod: &RunnerPod| {
                pod.owner == Owner::Nobody
                    && pod.is_adoptable
                    && pod.revision == set.revision
                    && cluster.adopt(pod, set)
            };
            let (mut adopted, is_owned) = (adopted, |pod: &RunnerPod| replica_set_of(pod) == Some(&set.uid));
            let mut owned: Vec<_> = active.filter(|pod| is_owned(pod) || adopted(pod)).collect();

            let expected = self.expectations.entry(set.uid.clone()).or_default();
            if (expected.creations > 0 || !expected.deletions.is_empty()) && cluster.now < expected.until {
                continue;
            }
            *expected = Expectations { until: cluster.now + EXPECTATIONS_EXPIRE, ..Expectations::default() };
            for _ in (owned.len()..set.replicas as usize).filter(|_| write_succeeds()) {
                cluster.create(None, set.as_owner(), &set.revision);
                expected.creations += 1;
            }
            // Unready pods go first, and then those with the lowest deletion cost.
            owned.sort_by_key(|pod| (matches!(pod.stage(), Stage::Idle | Stage::Busy), pod.stage() == Stage::Busy));
            for victim in owned.iter().take(owned.len().saturating_sub(set.replicas as usize)) {
                assert!(set.is_edited, "a ReplicaSet was made to shrink, and chose {victim:?}");
                cluster.terminate(&victim.uid);
                expected.deletions.insert(victim.uid.clone());
            }
        }
    }
}

fn replica_set_of(pod: &RunnerPod) -> Option<&String> {
    if let Owner::ReplicaSet { uid, .. } = &pod.owner { Some(uid) } else { None }
}

/// A paused Deployment makes no ReplicaSet, but still scales the one that it has.
pub fn run_deployment_controller(cluster: &mut Cluster) {
    let uid = cluster.next_version();
    let Child::Ours(live) = &mut cluster.deployment else { return };
    let (live, sets) = (Arc::make_mut(live), &mut cluster.sets);
    let (owner, revision) = (live.metadata.uid.clone(), live.template.as_ref().unwrap().revision.clone());
    if !live.paused && !sets.iter().any(|set| set.revision == revision && set.owner == owner) {
        sets.push(ReplicaSet {
            uid: uid.clone(),
            owner: owner.clone(),
            revision: revision.clone(),
            ..Default::default()
        });
    }
    for set in sets.iter_mut().filter(|set| set.owner == owner) {
        set.replicas = if set.revision == revision || live.paused { live.replicas } else { 0 };
        set.is_edited |= live.edited;
    }
    if !live.is_observed {
        (live.is_observed, live.metadata.resource_version) = (true, Some(uid));
    }
}

pub fn run_garbage_collector(cluster: &mut Cluster) {
    let deployment = cluster.deployment.ours().and_then(|live| live.metadata.uid.clone());
    let gone: Vec<_> = cluster.sets.extract_if(.., |set| set.is_deleted || set.owner != deployment).collect();
    for pod in cluster.pods.clone() {
        let Some(uid) = replica_set_of(&pod).filter(|uid| !cluster.sets.iter().any(|set| set.uid == **uid)) else {
            continue;
        };
        match gone.iter().find(|set| set.uid == *uid) {
            Some(set) if set.is_deleted => _ = cluster.change(&pod.uid, |pod| pod.owner = Owner::Nobody),
            _ if pod.is_terminating() => {}
            Some(set) if set.is_edited => cluster.terminate(&pod.uid),
            _ => cluster.delete_unreachable(&pod.uid),
        }
    }
}
