//! Seeded histories of the planner against a model of the cluster.
//!
//! Each history mixes jobs, their webhook deliveries and edits with four faults: a write that fails, a crash between any two
//! writes, a read of the past, and events that are never seen. Throughout, no ReplicaSet may be made
//! to shrink, no pod that a job can reach be deleted, and nothing foreign be touched. Once the faults
//! end, the pool must reach its spec and the plan be empty.

mod cluster;
mod kubernetes;
mod runners;

use std::{
    collections::{BTreeSet, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::LazyLock,
};

use chrono::TimeDelta;
use fastrand::Rng;
use paddock_api::{ConditionType, time::to_kubernetes};

use self::{
    cluster::{BROKEN, Cluster},
    kubernetes::{ReplicaSetController, run_deployment_controller, run_garbage_collector},
};
use super::{
    action::{Action, Subject},
    plan,
};
use crate::{
    pod::Stage,
    pool::{snapshot::Snapshot, status},
};

const HISTORIES: u64 = 400;
const STEPS: usize = 400;
const TEMPLATES: [&str; 4] = ["a", "b", "c", BROKEN];

#[derive(Clone)]
struct History {
    random: Rng,
    cluster: Cluster,
    replica_sets: ReplicaSetController,
    past: VecDeque<Cluster>,
}

impl History {
    fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            cluster: Cluster::new(),
            replica_sets: Default::default(),
            past: VecDeque::new(),
        }
    }

    fn take_random_step(&mut self) {
        self.past.push_front(self.cluster.clone());
        self.past.truncate(8);
        let (cluster, random) = (&mut self.cluster, &mut self.random);
        cluster.now += TimeDelta::milliseconds(random.i64(0..600));
        match random.u8(..48) {
            0 => match random.u8(..5) {
                0 => cluster.edit(|pool| pool.spec.replicas = random.u32(..6)),
                1 => cluster.edit(|pool| pool.spec.max_runner_pods = random.u32(1..8)),
                2 => cluster.edit(|pool| pool.spec.suspend = random.u8(..3) == 0),
                _ => cluster.ask_for(TEMPLATES[random.usize(..TEMPLATES.len())]),
            },
            1 => cluster.interfere(random),
            2 => (0..random.u8(1..4)).for_each(|_| cluster.queue_job()),
            3..=35 => self.let_others_act(),
            _ => {
                // Each kind of object has its own cache, so each is stale by its own amount.
                let mut stale = || if random.bool() { &*cluster } else { &self.past[random.usize(..self.past.len())] };
                let snapshot = cluster.snapshot(stale(), stale(), stale());
                self.reconcile(&snapshot, |history| {
                    (0..history.random.u8(..3)).for_each(|_| history.let_others_act());
                    history.random.u8(..8) > 0
                });
            }
        }
    }

    fn let_others_act(&mut self) {
        match self.random.u8(..10) {
            0 => run_garbage_collector(&mut self.cluster),
            1 | 2 => run_deployment_controller(&mut self.cluster),
            3 | 4 => self.replica_sets.run_behind(&mut self.cluster, &mut self.random),
            _ => runners::advance_one(&mut self.cluster, &mut self.random),
        }
    }

    /// A step with no fault, in which the reconciler and each Kubernetes controller run once.
    fn pass(&mut self, time: TimeDelta) {
        self.cluster.now += time;
        self.reconcile(&self.cluster.present(), |_| true);
        run_deployment_controller(&mut self.cluster);
        self.replica_sets.run_promptly(&mut self.cluster);
        run_garbage_collector(&mut self.cluster);
    }

    /// Runs with no more edits, jobs or faults until the cluster is stable.
    fn settle(&mut self) {
        self.cluster.jobs.retain(|_, job| job.taken_at.is_some());
        for _ in 0..80 {
            self.cluster.forget_deleted_pods();
            self.pass(TimeDelta::seconds(10));
            runners::advance_all(&mut self.cluster);
        }
    }

    /// `may_write` is called before each write. If it returns false, that write and the rest for its subject are lost.
    fn reconcile(&mut self, snapshot: &Snapshot, mut may_write: impl FnMut(&mut Self) -> bool) {
        let (plan, mut failed) = (plan(snapshot, self.cluster.now), BTreeSet::new());
        for action in &plan.actions {
            if failed.contains(&action.subject())
                || self.cluster.protected.as_deref().is_some_and(|uid| action.subject() == Subject::Pod(uid.into()))
                || !may_write(self)
                || self.cluster.perform(action, snapshot).is_none()
            {
                failed.insert(action.subject());
            }
        }
        if !plan.actions.iter().any(Action::writes_the_pool) && may_write(self) {
            self.cluster.store_status(snapshot, status::of(snapshot, &plan.summary, None, self.cluster.now));
        }
    }
}

fn with_seed<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| panic!("with seed {seed}"))
}

/// Gives `check` a copy of each history. The histories are played once for all the tests.
fn each_history(check: impl Fn(History)) {
    fn play(seed: u64) -> History {
        let mut history = History::new(seed);
        with_seed(seed, || (0..STEPS).for_each(|_| history.take_random_step()));
        history
    }
    static PLAYED: LazyLock<Vec<History>> = LazyLock::new(|| (0..HISTORIES).map(play).collect());
    (0..).zip(PLAYED.iter()).for_each(|(seed, history)| with_seed(seed, || check(history.clone())));
}

#[test]
fn once_things_settle_the_pool_reaches_its_spec_and_the_plan_is_empty() {
    each_history(|mut history| {
        if history.cluster.asked == BROKEN {
            history.cluster.ask_for("mended");
        }
        history.cluster.remove_foreign_deployment();
        history.settle();

        let (cluster, snapshot) = (&history.cluster, history.cluster.present());
        let spec = &cluster.pool.spec;
        let wanted = if spec.suspend { 0 } else { spec.replicas.min(spec.max_runner_pods) };
        let as_asked = |pod: &&std::sync::Arc<_>| cluster.is_warm_and_current(pod);
        assert_eq!(
            (snapshot.pods.len(), snapshot.pods.iter().filter(as_asked).count()),
            (wanted as usize, wanted as usize),
            "{:#?}",
            snapshot.pods
        );

        let last = plan(&snapshot, cluster.now);
        assert_eq!(last.actions, []);
        assert_eq!(status::of(&snapshot, &last.summary, None, cluster.now), *snapshot.stored());
        assert_eq!(
            snapshot.stored().condition(ConditionType::Ready).unwrap().status,
            "True",
            "{:#?}",
            snapshot.stored()
        );
    });
}

#[test]
fn a_pool_that_runs_dry_has_pods_again_within_seconds() {
    each_history(|mut history| {
        history.cluster.ask_for("working");
        history.cluster.edit(|pool| (pool.spec.replicas, pool.spec.suspend) = (pool.spec.replicas.max(1), false));
        history.cluster.edit(|pool| pool.spec.hold = None);
        history.cluster.remove_foreign_deployment();
        history.settle();
        runners::use_up_warm_pods(&mut history.cluster);
        (0..3).for_each(|_| history.pass(TimeDelta::seconds(1)));
        let (spec, pods) = (&history.cluster.pool.spec, history.cluster.ours());
        let warm = pods.iter().filter(|pod| pod.is_warm()).count();
        assert!(warm >= spec.replicas.min(spec.max_runner_pods) as usize, "{pods:#?}");
    });
}

#[test]
fn a_pod_that_cannot_be_written_to_costs_the_pool_only_its_own_place() {
    each_history(|mut history| {
        history.cluster.ask_for("working");
        history.cluster.edit(|pool| (pool.spec.replicas, pool.spec.max_runner_pods) = (1, 8));
        history.cluster.edit(|pool| (pool.spec.suspend, pool.spec.hold) = (false, None));
        history.cluster.remove_foreign_deployment();
        history.settle();
        history.cluster.protected = Some(history.cluster.ours()[0].uid.clone());
        runners::use_up_warm_pods(&mut history.cluster);
        (0..5).for_each(|_| history.cluster.queue_job());
        (0..3).for_each(|_| history.pass(TimeDelta::seconds(1)));
        let pods = history.cluster.ours();
        assert!(pods.iter().filter(|pod| pod.is_warm()).count() >= 4, "{pods:#?}");
    });
}

#[test]
#[should_panic(expected = "a ReplicaSet was made to shrink")]
fn the_model_notices_a_deployment_that_is_scaled_down_in_place() {
    let mut history = History::new(0);
    history.settle();
    let fewer = Action::ApplyDeployment { template: super::tests::template("a"), replicas: 1, retry_stamp: 0 };
    history.cluster.perform(&fewer, &history.cluster.present());
    run_deployment_controller(&mut history.cluster);
    history.replica_sets.run_promptly(&mut history.cluster);
}

#[test]
fn a_broken_template_never_takes_a_working_pool_down() {
    each_history(|mut history| {
        history.cluster.ask_for("working");
        history.cluster.edit(|pool| (pool.spec.replicas, pool.spec.suspend) = (pool.spec.replicas.max(1), false));
        history.cluster.remove_foreign_deployment();
        history.settle();
        let spec = history.cluster.pool.spec.clone();
        // At the cap, the trial pod takes one place while it runs.
        let floor = spec.replicas.min(spec.max_runner_pods - 1) as usize;

        history.cluster.ask_for(BROKEN);
        for _ in 0..30 {
            history.pass(TimeDelta::seconds(7));
            let pods = history.cluster.present().pods;
            let present: Vec<_> =
                pods.iter().filter(|pod| !pod.is_terminating() && pod.stage() != Stage::Done).collect();
            assert!(present.len() <= spec.max_runner_pods as usize);
            assert!(present.iter().filter(|pod| pod.stage() == Stage::Idle).count() >= floor, "{pods:#?}");
            runners::advance_all(&mut history.cluster);
        }
    });
}

#[test]
fn deletion_always_ends_and_leaves_nothing() {
    each_history(|mut history| {
        let now = history.cluster.now;
        history.cluster.edit(|pool| pool.metadata.deletion_timestamp = Some(to_kubernetes(now)));
        (0..STEPS / 3).for_each(|_| history.take_random_step());
        history.settle();
        let snapshot = history.cluster.present();
        assert!(!snapshot.pool.has_finalizer());
        assert_eq!(snapshot.pods, []);
        assert!(snapshot.deployment.ours().is_none(), "{:#?}", snapshot.deployment);
    });
}
