//! The model: an API server with preconditions, a Deployment with its ReplicaSets, pods, and others
//! who meddle. It panics on a write that the planner must never make.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::{SubsecRound, TimeDelta};
use fastrand::Rng;

use crate::{
    api::{Revision, RunnerPool, RunnerPoolStatus, Time, names::FINALIZER, policy::Judgement, pool_from_yaml},
    pool::{
        Budget, Owner, RunnerPod, Stage, WarmSet,
        observe::{Child, Snapshot},
        plan::{
            Action,
            tests::{START, report, template},
        },
        pod::Container,
    },
    token::Health,
};

/// Pods of this template fail before they listen.
pub const BROKEN: &str = "broken";

#[derive(Clone)]
pub struct Cluster {
    pub now: Time,
    pub pool: Arc<RunnerPool>,
    pub asked: &'static str,
    deployment: Child<WarmSet>,
    budget: Child<Budget>,
    /// Every pod with the pool's label, the pool's or not.
    pods: Vec<Arc<RunnerPod>>,
    recorded: HashSet<String>,
    /// The pod that the ReplicaSet has deleted and must see go, and when it will stop waiting.
    awaited: Option<(String, Time)>,
    version: u64,
}

impl Cluster {
    pub fn new() -> Self {
        let pool = Arc::new(pool_from_yaml(
            "{organization: acme, replicas: 2, maxRunnerPods: 5, hold: {duration: 30s, results: [success]}}",
        ));
        let mut cluster = Self {
            now: START,
            pool,
            asked: "a",
            deployment: Child::Absent,
            budget: Child::Absent,
            pods: Vec::new(),
            recorded: HashSet::new(),
            awaited: None,
            version: 0,
        };
        for (name, owner, stage) in
            [("foreign-1", Owner::Other, Stage::Done), ("foreign-2", Owner::Nobody, Stage::Idle)]
        {
            cluster.pods.push(Arc::new(RunnerPod {
                name: name.into(),
                uid: name.into(),
                pool_uid: "pool-uid".into(),
                owner,
                report: report(stage),
                ..RunnerPod::default()
            }));
        }
        cluster
    }

    /// What the reconciler would see with each cache at another point of the history.
    pub fn snapshot(&self, pools: &Self, children: &Self, pods: &Self) -> Snapshot {
        // A Deployment that is not in the cache is asked for.
        let deployment = if children.deployment.ours().is_some() { &children.deployment } else { &self.deployment };
        Snapshot {
            pool: pools.pool.clone(),
            judgement: Judgement::Allowed(Default::default()),
            template: Ok(template(pools.asked)),
            deployment: deployment.clone(),
            budget: children.budget.clone(),
            pods: pods.ours().cloned().collect(),
            // A pod's going is among the events that are never seen.
            departed: Vec::new(),
            recorded: pods.recorded.clone(),
            token: Some(Health { expires_at: Some(START + TimeDelta::days(1)), ..Health::default() }),
            signals: Default::default(),
            deregister_timeout: Duration::from_mins(15),
            owner_label: None,
        }
    }

    pub fn present(&self) -> Snapshot {
        self.snapshot(self, self, self)
    }

    pub fn is_warm_and_current(&self, pod: &RunnerPod) -> bool {
        pod.is_attached() && pod.stage() == Stage::Idle && pod.revision == template(self.asked).revision
    }

    // The reconciler's writes. `None` is a conflict.

    pub fn perform(&mut self, action: &Action, seen: &Snapshot) -> Option<()> {
        let same_deployment = match (&self.deployment, &seen.deployment) {
            (Child::Ours(live), Child::Ours(seen)) => live.metadata.uid == seen.metadata.uid,
            (live, seen) => matches!((live, seen), (Child::Absent, Child::Absent)),
        };
        let pool_is_gone = self.pool.is_deleting() && !self.pool.has_finalizer();
        match action {
            // The garbage collector removes what is made too late.
            Action::ApplyDeployment { .. } | Action::CreateTrial { .. } if pool_is_gone => {}
            Action::AddFinalizer | Action::RemoveFinalizer => {
                self.unchanged_since(seen)?;
                self.write_pool(|pool| {
                    pool.metadata.finalizers = (*action == Action::AddFinalizer).then(|| vec![FINALIZER.into()])
                });
            }
            Action::RecordJob(pod) => drop(self.recorded.insert(pod.uid.clone())),
            Action::Discard(pod) | Action::Retire(pod) | Action::Drain(pod) => self.delete(action, pod)?,
            Action::Detach(pod) => {
                assert!(!pod.name.starts_with("foreign"), "detached {pod:?}");
                let taken_from = Some(pod.owner.clone()).filter(|owner| matches!(owner, Owner::ReplicaSet { .. }));
                self.change(&pod.uid, |pod| {
                    (pod.owner, pod.warm_label, pod.taken_from) = (Owner::Pool, false, taken_from)
                })?;
            }
            Action::Hold(held) => self.change(&held.pod.uid, |pod| {
                assert!(pod.stage() == Stage::Done && !pod.name.starts_with("foreign"), "held {pod:?}");
                (pod.owner, pod.warm_label) = (Owner::Pool, false);
                (pod.finished_at, pod.held_until) = (Some(held.since), Some(held.until));
            })?,
            Action::HandBack(seen) => {
                self.change(&seen.uid, |pod| {
                    assert!(pod.is_terminating(), "handed back {pod:?}");
                    pod.owner = seen.taken_from.clone().unwrap();
                })?;
                self.awaited.take_if(|(uid, _)| *uid == seen.uid);
            }
            Action::ReplaceStuckReplicaSets => self.awaited = None,
            Action::ApplyBudget => {
                let covers_held = seen.pool.spec.hold.is_some();
                self.budget =
                    Child::Ours(Arc::new(Budget { metadata: self.pool.child("build"), edited: false, covers_held }))
            }
            Action::DeleteBudget => self.budget = Child::Absent,
            Action::ApplyDeployment { template, shape } => {
                assert!(!seen.deployment.is_foreign(), "wrote to a foreign Deployment");
                same_deployment.then_some(())?;
                let mut metadata = self.pool.child("build");
                metadata.uid = self
                    .deployment
                    .ours()
                    .and_then(|live| live.metadata.uid.clone())
                    .or_else(|| Some(self.next_version()));
                self.deployment = Child::Ours(Arc::new(WarmSet {
                    metadata,
                    template: Some(template.clone()),
                    shape: *shape,
                    ..WarmSet::default()
                }));
            }
            Action::DeleteDeployment | Action::ReleaseDeployment => {
                assert!(!seen.deployment.is_foreign(), "deleted a foreign Deployment");
                same_deployment.then(|| self.deployment = Child::Absent)?;
            }
            Action::CreateTrial { name, template } => {
                self.pods.iter().all(|pod| pod.name != *name).then_some(())?;
                self.create(Some(name), &template.revision);
            }
            Action::ConfirmPodsGone => self.ours().next().is_none().then_some(())?,
            Action::Deregister { .. } | Action::DeleteTokenSecret | Action::ForgetJobs(_) => {}
        }
        Some(())
    }

    pub fn store_status(&mut self, seen: &Snapshot, status: RunnerPoolStatus) {
        if self.unchanged_since(seen).is_some() && *seen.stored() != status {
            self.write_pool(|pool| pool.status = Some(status));
        }
    }

    fn delete(&mut self, action: &Action, seen: &RunnerPod) -> Option<()> {
        assert!(!seen.name.starts_with("foreign"), "deleted {seen:?}");
        let Some(live) = self.pods.iter().find(|pod| pod.uid == seen.uid) else { return Some(()) };
        match action {
            // The grace period is cut short, so this would kill a job that is yet to be reported.
            Action::Discard(_) => assert!(matches!(live.stage(), Stage::Done | Stage::Failed), "discarded {live:?}"),
            Action::Retire(_) if live.version != seen.version => return None,
            Action::Retire(_) => assert_ne!(live.stage(), Stage::Busy, "retired {live:?}"),
            _ => assert!(self.pool.is_deleting(), "drained {live:?} of a living pool"),
        }
        self.terminate(&seen.uid);
        Some(())
    }

    // The pool's owner, and others.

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

    pub fn meddle(&mut self, random: &mut Rng) {
        let victim = random.choice(self.ours().map(|pod| pod.uid.clone()).collect::<Vec<_>>()).unwrap_or_default();
        match (random.u8(..8), &mut self.deployment) {
            (0, Child::Ours(live)) => {
                let live = Arc::make_mut(live);
                (live.edited, live.shape.replicas) = (true, random.u32(..4));
            }
            (1, deployment) => *deployment = if random.bool() { Child::Absent } else { Child::Foreign },
            (2, _) => self.budget = Child::Absent,
            (3, _) => self.pods.retain(|pod| pod.uid != victim),
            (4, _) => drop(self.change(&victim, |pod| pod.container = Container::Died { cause: "OOMKilled".into() })),
            (5, _) => drop(self.change(&victim, |pod| (pod.owner, pod.warm_label) = (Owner::Nobody, false))),
            _ => self.terminate(&victim),
        }
    }

    pub fn remove_foreign_deployment(&mut self) {
        if self.deployment.is_foreign() {
            self.deployment = Child::Absent;
        }
    }

    // Kubernetes and the agents.

    /// One pass of the Deployment and ReplicaSet controllers, and of the garbage collector.
    pub fn run_deployment(&mut self) {
        self.awaited.take_if(|(_, until)| *until <= self.now || self.deployment.ours().is_none());
        if self.awaited.is_some() {
            return;
        }
        let (shape, revision) = match self.deployment.ours() {
            Some(WarmSet { shape, template: Some(template), .. }) => (*shape, template.revision.clone()),
            _ => Default::default(),
        };
        let (replicas, surge) = (shape.replicas as usize, shape.surge as usize);
        let mut attached: Vec<_> = self.ours().filter(|pod| pod.is_attached()).cloned().collect();
        let is_ready = |pod: &RunnerPod| matches!(pod.stage(), Stage::Idle | Stage::Busy);
        attached.sort_by_key(|pod| (is_ready(pod), pod.stage() == Stage::Busy));
        let (new, old): (Vec<_>, Vec<_>) = attached.iter().partition(|pod| pod.revision == revision);

        let still_needed =
            if shape.flush { 0 } else { replicas.saturating_sub(new.iter().filter(|pod| is_ready(pod)).count()) };
        let surplus = old
            .iter()
            .take(old.len().saturating_sub(still_needed))
            .chain(new.iter().take(new.len().saturating_sub(replicas)));
        surplus.for_each(|pod| self.terminate(&pod.uid));
        for _ in new.len()..replicas.min((replicas + surge).saturating_sub(old.len().min(still_needed))) {
            self.create(None, &revision);
        }
    }

    /// The ReplicaSet deletes a pod that it chose before that was detached.
    pub fn delete_too_late(&mut self, random: &mut Rng) {
        let detached = self.ours().filter(|pod| pod.owner == Owner::Pool && pod.taken_from.is_some());
        let Some(victim) = random.choice(detached.map(|pod| pod.uid.clone()).collect::<Vec<_>>()) else { return };
        self.terminate(&victim);
        self.awaited.get_or_insert((victim, self.now + TimeDelta::minutes(5)));
    }

    /// A job takes every warm pod, and ends.
    pub fn use_up_warm_pods(&mut self) {
        let warm: Vec<_> = self.ours().filter(|pod| pod.is_warm()).cloned().collect();
        warm.iter().for_each(|pod| self.advance(pod, Some(Stage::Done)));
    }

    pub fn advance_a_pod(&mut self, random: &mut Rng) {
        let Some(pod) = random.choice(self.ours().cloned().collect::<Vec<_>>()) else { return };
        let next = match pod.stage() {
            // A job can arrive before the idle report, and after the pod is told to go.
            Stage::Starting if pod.revision != template(BROKEN).revision && random.u8(..4) == 0 => Some(Stage::Busy),
            Stage::Starting if random.u8(..10) == 0 => Some(Stage::Failed),
            Stage::Idle if random.bool() => Some(Stage::Busy),
            _ => None,
        };
        self.advance(&pod, next);
    }

    /// Every pod takes its next step, and no new job comes.
    pub fn calm_down(&mut self) {
        self.ours().cloned().collect::<Vec<_>>().iter().for_each(|pod| self.advance(pod, None));
    }

    fn advance(&mut self, pod: &RunnerPod, next: Option<Stage>) {
        let next = match (next, pod.stage()) {
            (Some(next), _) => next,
            (_, Stage::Busy) => Stage::Done,
            _ if pod.is_terminating() => return self.pods.retain(|other| other.uid != pod.uid),
            (_, Stage::Starting) if pod.revision == template(BROKEN).revision => Stage::Failed,
            (_, Stage::Starting) => Stage::Idle,
            _ => return,
        };
        self.change(&pod.uid, |pod| pod.report = report(next));
    }

    // The store.

    fn ours(&self) -> impl Iterator<Item = &Arc<RunnerPod>> {
        self.pods.iter().filter(|pod| pod.belongs_to(&self.pool))
    }

    fn next_version(&mut self) -> String {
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

    fn create(&mut self, trial: Option<&String>, revision: &Revision) {
        let uid = self.next_version();
        self.pods.push(Arc::new(RunnerPod {
            name: trial.unwrap_or(&uid).clone(),
            version: uid.clone(),
            uid,
            pool_uid: self.pool.id().into(),
            owner: if trial.is_some() {
                Owner::Pool
            } else {
                Owner::ReplicaSet { name: "build-1".into(), uid: String::new() }
            },
            warm_label: trial.is_none(),
            revision: revision.clone(),
            created_at: self.now.trunc_subsecs(0),
            agent: Some(String::new()),
            ..RunnerPod::default()
        }));
    }

    fn change(&mut self, uid: &str, change: impl FnOnce(&mut RunnerPod)) -> Option<()> {
        let version = self.next_version();
        let pod = Arc::make_mut(self.pods.iter_mut().find(|pod| pod.uid == uid)?);
        change(pod);
        pod.version = version;
        Some(())
    }

    fn terminate(&mut self, uid: &str) {
        let deadline = self.now + TimeDelta::hours(6);
        self.change(uid, |pod| pod.deadline = pod.deadline.or(Some(deadline)));
    }
}
