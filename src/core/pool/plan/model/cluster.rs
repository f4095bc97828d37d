//! The model's API server, with its preconditions. It panics on a write that the planner must never make.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use chrono::{SubsecRound, TimeDelta};
use fastrand::Rng;
use paddock_api::{
    Explanation, Reason, RegistrationKind, Revision, RunnerPool, RunnerPoolStatus, Time, names::FINALIZER,
    policy::Decision,
};

use crate::{
    demand::{JobProgress, KnownJobs, Signals},
    fixtures::pool_from_yaml,
    nodes::{NodeState, Nodes},
    pod::{Owner, RunnerContainer, RunnerPod, Stage},
    pool::{
        deployment::{Dependents, PoolDeployment, ReplicaSetRef},
        plan::{
            action::Action,
            tests::{START, report, template},
        },
        snapshot::{Child, Snapshot},
    },
    provider::CredentialStatus,
};

/// Pods of this template fail before they listen.
pub const BROKEN: &str = "broken";

#[derive(Clone, Debug, Default)]
pub struct ReplicaSet {
    pub uid: String,
    /// The Deployment's UID.
    pub owner: Option<String>,
    pub revision: Revision,
    pub replicas: u32,
    /// The ReplicaSet is being deleted, and its pods are to be orphaned.
    pub is_deleted: bool,
    /// Somebody else has scaled or deleted its Deployment, so what it does next is not Paddock's doing.
    pub is_edited: bool,
}

impl ReplicaSet {
    pub fn as_owner(&self) -> Owner {
        Owner::ReplicaSet { name: "build-1".into(), uid: self.uid.clone() }
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub now: Time,
    pub pool: Arc<RunnerPool>,
    pub asked: &'static str,
    pub deployment: Child<PoolDeployment>,
    pub sets: Vec<ReplicaSet>,
    pub nodes: Arc<Nodes>,
    /// Every pod with the pool's label, the pool's or not.
    pub pods: Vec<Arc<RunnerPod>>,
    /// The events that the ReplicaSet controller has yet to see: a pod, and whether it still exists.
    pub pod_events: VecDeque<(Arc<RunnerPod>, bool)>,
    /// The pods to whose runner GitHub has given a job.
    pub assigned: HashSet<String>,
    /// The jobs that webhook deliveries have announced.
    pub jobs: KnownJobs,
    /// The deletions that the controller has seen.
    deleted_pods: Vec<Arc<RunnerPod>>,
    /// An admission rule refuses each write of Paddock's to the pod with this UID.
    pub protected: Option<String>,
    version: u64,
}

impl Cluster {
    pub fn new() -> Self {
        let spec = "{organization: acme, replicas: 2, maxRunnerPods: 5, hold: {duration: 30s, results: [success]}}";
        let foreign = |(name, owner, stage): (&str, Owner, Stage)| {
            let (name, uid, pool_uid) = (name.into(), name.into(), "pool-uid".into());
            Arc::new(RunnerPod { name, uid, pool_uid, owner, report: report(stage), ..RunnerPod::default() })
        };
        Self {
            now: START,
            pool: Arc::new(pool_from_yaml(spec)),
            asked: "a",
            deployment: Child::Absent,
            sets: Vec::new(),
            nodes: Arc::default(),
            pods: [("foreign-1", Owner::Other, Stage::Done), ("foreign-2", Owner::Nobody, Stage::Idle)]
                .map(foreign)
                .into(),
            pod_events: VecDeque::new(),
            assigned: HashSet::new(),
            jobs: KnownJobs::new(),
            deleted_pods: Vec::new(),
            protected: None,
            version: 0,
        }
    }

    /// What the reconciler would see with each cache at another point of the history.
    pub fn snapshot(&self, pools: &Self, children: &Self, pods: &Self) -> Snapshot {
        // The reconciler reads the Deployment from the API server if the cached one is missing or paused.
        let is_stopped = |live: &PoolDeployment| live.paused && live.is_observed;
        let trusted = children.deployment.ours().is_some_and(|cached| !is_stopped(cached));
        let deployment = if trusted { &children.deployment } else { &self.deployment };
        let makes_no_set = matches!(deployment, Child::Absent) || deployment.ours().is_some_and(is_stopped);
        Snapshot {
            pool: pools.pool.clone(),
            decision: Decision::Allowed(Default::default()),
            template: Ok(template(pools.asked)),
            deployment: deployment.clone(),
            dependents: makes_no_set.then(|| self.dependents()),
            quota_changed_at: Time::default(),
            nodes: children.nodes.clone(),
            restored_pods: Vec::new(),
            pods: pods.ours(),
            deleted_pods: pods.deleted_pods.clone(),
            credential: Some(CredentialStatus {
                expires_at: Some(START + TimeDelta::days(1)),
                ..CredentialStatus::default()
            }),
            signals: Signals {
                jobs: Some(children.jobs.clone()),
                webhook_is_on: true,
                has_deliveries: true,
                ..Signals::default()
            },
            deregister_timeout: Duration::from_mins(15),
            owner_label: None,
            fleet: Default::default(),
        }
    }

    fn dependents(&self) -> Dependents {
        let deployment = self.deployment.ours().and_then(|live| live.metadata.uid.clone());
        let sets = self.sets.iter().filter(|set| set.owner == deployment || set.is_deleted);
        let replica_sets: Vec<_> = sets
            .map(|set| ReplicaSetRef { name: "build-1".into(), uid: set.uid.clone(), is_deleted: set.is_deleted })
            .collect();
        let is_orphan = |pod: &Arc<RunnerPod>| pod.owner == Owner::Nobody && pod.is_adoptable && !pod.is_terminating();
        Dependents { has_orphans: replica_sets.is_empty() && self.pods.iter().any(is_orphan), replica_sets }
    }

    pub fn present(&self) -> Snapshot {
        self.snapshot(self, self, self)
    }

    pub fn is_warm_and_current(&self, pod: &RunnerPod) -> bool {
        // With no room for a replacement, a pod stays with the pool until a job uses it.
        let is_at_the_cap = self.pool.spec.replicas >= self.pool.spec.max_runner_pods;
        (pod.is_attached() || is_at_the_cap)
            && self.nodes.reason_to_move(pod).is_none()
            && pod.dead_sidecar.is_none()
            && pod.stage() == Stage::Idle
            && pod.revision == template(self.asked).revision
    }

    pub fn can_get_a_job(&self, pod: &RunnerPod) -> bool {
        pod.has_finalizer && !pod.is_retired && !pod.container.has_ended()
    }

    // The reconciler's writes. `None` is a conflict.

    pub fn perform(&mut self, action: &Action, seen: &Snapshot) -> Option<()> {
        let pool_is_gone = self.pool.is_deleting() && !self.pool.has_finalizer();
        match action {
            // The garbage collector removes what is made too late.
            Action::ApplyDeployment { .. } | Action::CreateTrial { .. } | Action::CreatePod(_) if pool_is_gone => {}
            Action::AddFinalizer | Action::RemoveFinalizer => {
                self.unchanged_since(seen)?;
                self.write_pool(|pool| {
                    pool.metadata.finalizers = (*action == Action::AddFinalizer).then(|| vec![FINALIZER.into()])
                });
            }
            Action::RecordJob(pod) if self.deleted_pods.iter().any(|deleted| deleted.uid == pod.uid) => {
                self.deleted_pods.retain(|deleted| deleted.uid != pod.uid);
            }
            Action::RecordJob(pod) => {
                let live = self.pods.iter().find(|live| (&live.uid, &live.version) == (&pod.uid, &pod.version))?;
                assert!(!live.is_recorded, "recorded {pod:?} twice");
                self.change(&pod.uid, |pod| {
                    (pod.is_recorded, pod.has_finalizer) = (true, pod.has_finalizer && pod.is_terminating())
                })?
            }
            Action::Release(pod) => self.change(&pod.uid, |pod| pod.has_finalizer = false)?,
            Action::Discard(pod) => self.delete_unreachable(&pod.uid),
            Action::Cancel(pod) => {
                self.pods.iter().find(|live| (&live.uid, &live.version) == (&pod.uid, &pod.version))?;
                self.delete_unreachable(&pod.uid);
            }
            Action::Retire(pod) => self.change(&pod.uid, |pod| pod.retiring_since = Some(START))?,
            Action::Fail(pod, fault) => {
                self.change(&pod.uid, |pod| (pod.retiring_since, pod.fault) = (Some(START), Some(fault.clone())))?
            }
            Action::Drain(pod) | Action::Interrupt(pod) => {
                panic!("drained {pod:?} before any job had run for six hours")
            }
            Action::Detach(seen) => self.change(&seen.uid, |pod| {
                (pod.owner, pod.is_adoptable) = (Owner::Pool, false);
                pod.warm_label &= seen.is_warm();
            })?,
            Action::Hold(held) => self.change(&held.pod.uid, |pod| {
                assert_eq!(pod.stage(), Stage::Done, "held {pod:?}");
                (pod.finished_at, pod.held_until) = (Some(held.since), Some(held.until));
            })?,
            Action::ApplyDeployment { template, replicas, .. } => self.write_deployment(seen, |live| {
                (live.template, live.replicas) = (Some(template.clone()), *replicas);
                (live.paused, live.edited) = (false, false);
            })?,
            Action::PauseDeployment => self.write_deployment(seen, |live| live.paused = true)?,
            Action::DeleteReplicaSet(seen) => self.sets.iter_mut().find(|set| set.uid == seen.uid)?.is_deleted = true,
            Action::DeleteDeployment => {
                (self.deployment.ours()?.metadata.uid == seen.deployment.ours()?.metadata.uid).then_some(())?;
                self.deployment = Child::Absent;
            }
            Action::CreatePod(template) => self.create(None, Owner::Pool, &template.revision),
            Action::CreateTrial { name, template } => {
                self.pods.iter().all(|pod| pod.name != *name).then_some(())?;
                self.create(Some(name), Owner::Pool, &template.revision);
            }
            Action::ConfirmPodsGone => self.ours().is_empty().then_some(())?,
            Action::ForgetJobs(ids) => self.jobs.retain(|id, _| !ids.contains(id)),
            Action::Deregister { .. } => {}
        }
        Some(())
    }

    pub fn store_status(&mut self, seen: &Snapshot, status: RunnerPoolStatus) {
        if self.unchanged_since(seen).is_some() && *seen.stored() != status {
            self.write_pool(|pool| pool.status = Some(status));
        }
    }

    /// Every deletion that a write of Paddock's causes goes through this check.
    pub fn delete_unreachable(&mut self, uid: &str) {
        let Some(live) = self.pods.iter().find(|pod| pod.uid == uid) else { return };
        assert!(!self.can_get_a_job(live), "deleted a pod that has a job, or could get one: {live:?}");
        self.terminate(uid);
    }

    fn write_deployment(&mut self, seen: &Snapshot, change: impl FnOnce(&mut PoolDeployment)) -> Option<()> {
        assert!(!seen.deployment.is_foreign(), "wrote to a foreign Deployment");
        let version = Some(self.next_version());
        let mut next = match (&self.deployment, &seen.deployment) {
            (Child::Ours(live), Child::Ours(seen)) if live.metadata == seen.metadata => (**live).clone(),
            (Child::Absent, Child::Absent) => {
                PoolDeployment { metadata: self.pool.child("build"), ..PoolDeployment::default() }
            }
            _ => return None,
        };
        change(&mut next);
        next.metadata.uid = next.metadata.uid.or(version.clone());
        (next.metadata.resource_version, next.is_observed) = (version, false);
        self.deployment = Child::Ours(Arc::new(next));
        Some(())
    }

    // Edits by the pool's owner and by other users.

    pub fn edit(&mut self, change: impl FnOnce(&mut RunnerPool)) {
        self.write_pool(|pool| {
            change(pool);
            pool.metadata.generation = pool.metadata.generation.map(|generation| generation + 1);
        });
    }

    pub fn ask_for(&mut self, template: &'static str) {
        self.edit(|_| {});
        self.asked = template;
    }

    pub fn queue_job(&mut self) {
        let id = self.next_version();
        self.jobs.insert(id, JobProgress { queued_at: Some(self.now), ..JobProgress::default() });
    }

    /// GitHub gives a pod's runner a job, which is the oldest that was announced, if any waits.
    pub fn assign_job(&mut self, pod: &RunnerPod) {
        let waiting = self.jobs.values_mut().find(|job| job.taken_at.is_none());
        if let Some(job) = waiting.filter(|_| self.assigned.insert(pod.uid.clone())) {
            (job.taken_at, job.runner) = (Some(self.now), Some(pod.name.clone()));
        }
        self.assigned.insert(pod.uid.clone());
    }

    pub fn interfere(&mut self, random: &mut Rng) {
        let victim = random.choice(self.ours()).map(|pod| pod.uid.clone()).unwrap_or_default();
        match random.u8(..9) {
            0 if self.deployment.ours().is_some() => {
                self.write_deployment(&self.present(), |live| (live.edited, live.replicas) = (true, random.u32(..4)));
            }
            1 => {
                self.deployment = if random.bool() { Child::Absent } else { Child::Foreign };
                self.sets.iter_mut().for_each(|set| set.is_edited = true);
            }
            // Each pod has a node of its own, named after it.
            2 => {
                let state = if random.bool() { NodeState::Draining } else { NodeState::Unreachable };
                for (name, state) in [("spare", NodeState::Usable), (&victim, state)] {
                    Arc::make_mut(&mut self.nodes).set(name, state, self.now);
                }
            }
            6 => _ = self.change(&victim, |pod| pod.dead_sidecar = Some(Explanation::new(Reason::ContainerFailed, ""))),
            3 => {
                // Half of the deletions are among the events that are never seen.
                let seen = self.pods.iter().filter(|pod| pod.uid == victim && random.bool());
                self.deleted_pods.extend(seen.cloned());
                self.remove(&victim);
            }
            4 => {
                _ = self.change(&victim, |pod| {
                    pod.container = RunnerContainer::Died {
                        cause: "OOMKilled".into(),
                        interruption: Some(paddock_protocol::Interruption::OutOfMemory),
                    }
                })
            }
            5 => {
                _ = self.change(&victim, |pod| {
                    (pod.owner, pod.warm_label, pod.is_adoptable) = (Owner::Nobody, false, false)
                })
            }
            _ => self.terminate(&victim),
        }
    }

    pub fn forget_deleted_pods(&mut self) {
        self.deleted_pods.retain(|pod| pod.needs_recording());
    }

    pub fn remove_foreign_deployment(&mut self) {
        if self.deployment.is_foreign() {
            self.deployment = Child::Absent;
        }
    }

    // The store.

    pub fn ours(&self) -> Vec<Arc<RunnerPod>> {
        self.pods.iter().filter(|pod| pod.belongs_to(&self.pool)).cloned().collect()
    }

    pub fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    fn unchanged_since(&self, seen: &Snapshot) -> Option<()> {
        (self.pool.metadata.resource_version == seen.pool.metadata.resource_version).then_some(())
    }

    fn write_pool(&mut self, change: impl FnOnce(&mut RunnerPool)) {
        let version = self.next_version();
        let pool = Arc::make_mut(&mut self.pool);
        change(pool);
        pool.metadata.resource_version = Some(version);
    }

    pub fn create(&mut self, trial: Option<&String>, owner: Owner, revision: &Revision) {
        let uid = self.next_version();
        let pod = Arc::new(RunnerPod {
            name: trial.unwrap_or(&uid).clone(),
            version: uid.clone(),
            node: Some(uid.clone()),
            uid,
            pool_uid: self.pool.id().into(),
            is_adoptable: owner != Owner::Pool,
            owner,
            warm_label: trial.is_none(),
            revision: revision.clone(),
            registration: Some(RegistrationKind::Token),
            created_at: self.now.trunc_subsecs(0),
            agent: Some(String::new()),
            ..RunnerPod::default()
        });
        self.pod_events.push_back((pod.clone(), true));
        self.pods.push(pod);
    }

    /// As in Kubernetes, the ReplicaSet is read afresh, and a pod can have only one controller.
    pub fn adopt(&mut self, pod: &RunnerPod, set: &ReplicaSet) -> bool {
        let is_free =
            self.pods.iter().any(|live| live.uid == pod.uid && [Owner::Nobody, set.as_owner()].contains(&live.owner));
        let may_adopt = is_free && self.sets.iter().any(|live| live.uid == set.uid && !live.is_deleted);
        may_adopt && self.change(&pod.uid, |pod| pod.owner = set.as_owner()).is_some()
    }

    pub fn change(&mut self, uid: &str, change: impl FnOnce(&mut RunnerPod)) -> Option<()> {
        assert!(!uid.starts_with("foreign"), "wrote to {uid}");
        let version = self.next_version();
        let stored = self.pods.iter_mut().find(|pod| pod.uid == uid)?;
        let pod = Arc::make_mut(stored);
        change(pod);
        pod.version = version;
        self.pod_events.push_back((stored.clone(), true));
        Some(())
    }

    pub fn terminate(&mut self, uid: &str) {
        let deadline = self.now + TimeDelta::hours(6);
        self.change(uid, |pod| pod.deadline = pod.deadline.or(Some(deadline)));
    }

    pub fn remove(&mut self, uid: &str) {
        self.pod_events.extend(self.pods.extract_if(.., |pod| pod.uid == uid).map(|pod| (pod, false)));
    }
}
