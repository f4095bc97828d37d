//! Seeded histories of the planner against a model of the cluster.
//!
//! Each history mixes jobs and edits with three faults: a crash between any two writes, a read of
//! the past, and events that are never seen. Throughout, no busy pod may be deleted and nothing
//! foreign touched. Once the faults end, the pool must reach its spec and the plan be empty.

mod cluster;

use std::collections::VecDeque;

use chrono::TimeDelta;
use fastrand::Rng;

use self::cluster::{BROKEN, Cluster};
use super::{Action, plan};
use crate::{
    api::{ConditionType, time::to_kubernetes},
    pool::{Stage, status},
};

const HISTORIES: u64 = 400;
const STEPS: usize = 150;
const TEMPLATES: [&str; 4] = ["a", "b", "c", BROKEN];

struct History {
    random: Rng,
    cluster: Cluster,
    past: VecDeque<Cluster>,
}

impl History {
    fn stir(&mut self) {
        self.past.push_front(self.cluster.clone());
        self.past.truncate(8);
        let (cluster, random) = (&mut self.cluster, &mut self.random);
        cluster.now += TimeDelta::milliseconds(random.i64(0..1500));
        match random.u8(..20) {
            0 => match random.u8(..5) {
                0 => cluster.edit(|pool| pool.spec.replicas = random.u32(..6)),
                1 => cluster.edit(|pool| pool.spec.max_runner_pods = random.u32(1..8)),
                2 => cluster.edit(|pool| pool.spec.suspend = random.u8(..3) == 0),
                _ => cluster.ask_for(TEMPLATES[random.usize(..TEMPLATES.len())]),
            },
            1 => cluster.meddle(random),
            2 if random.bool() => cluster.delete_too_late(random),
            2..=5 => cluster.run_deployment(),
            6..=12 => cluster.advance_a_pod(random),
            _ => {
                // Each kind of object has its own cache, so each is stale by its own amount.
                let mut stale = || if random.bool() { &*cluster } else { &self.past[random.usize(..self.past.len())] };
                let snapshot = cluster.snapshot(stale(), stale(), stale());
                let writes_before_crash = if random.u8(..4) == 0 { random.usize(..3) } else { usize::MAX };
                reconcile(cluster, &snapshot, writes_before_crash);
            }
        }
    }

    /// No more edits, jobs or faults.
    fn settle(&mut self) {
        for _ in 0..40 {
            self.cluster.now += TimeDelta::seconds(20);
            self.reconcile_now();
            self.cluster.run_deployment();
            self.reconcile_now();
            self.cluster.calm_down();
        }
        self.reconcile_now();
    }

    fn reconcile_now(&mut self) {
        let snapshot = self.cluster.present();
        reconcile(&mut self.cluster, &snapshot, usize::MAX);
    }
}

fn reconcile(cluster: &mut Cluster, snapshot: &super::Snapshot, mut writes_left: usize) {
    let plan = plan(snapshot, cluster.now);
    for action in &plan.actions {
        if writes_left == 0 || cluster.perform(action, snapshot).is_none() {
            return;
        }
        writes_left -= 1;
    }
    if writes_left > 0 && !plan.actions.iter().any(Action::writes_the_pool) {
        cluster.store_status(snapshot, status::of(snapshot, &plan.outlook, None, cluster.now));
    }
}

fn each_history(check: impl Fn(History)) {
    for seed in 0..HISTORIES {
        let mut history = History { random: Rng::with_seed(seed), cluster: Cluster::new(), past: VecDeque::new() };
        let play = std::panic::AssertUnwindSafe(|| {
            (0..STEPS).for_each(|_| history.stir());
            check(history);
        });
        assert!(std::panic::catch_unwind(play).is_ok(), "with seed {seed}");
    }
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
        assert_eq!(status::of(&snapshot, &last.outlook, None, cluster.now), *snapshot.stored());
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
        history.cluster.use_up_warm_pods();
        for _ in 0..10 {
            history.cluster.now += TimeDelta::seconds(1);
            history.reconcile_now();
            history.cluster.run_deployment();
        }
        let snapshot = history.cluster.present();
        let wanted = snapshot.deployment.ours().map_or(0, |live| live.shape.replicas as usize);
        let attached = snapshot.pods.iter().filter(|pod| pod.is_attached()).count();
        assert!(attached >= wanted, "{attached} of {wanted}: {:#?}", snapshot.pods);
    });
}

#[test]
fn no_replica_set_keeps_a_quiet_pool_at_the_wrong_size() {
    each_history(|mut history| {
        history.cluster.ask_for("working");
        history.cluster.remove_foreign_deployment();
        for _ in 0..12 {
            history.cluster.now += TimeDelta::seconds(16);
            history.reconcile_now();
            history.cluster.run_deployment();
            history.cluster.calm_down();
        }
        let snapshot = history.cluster.present();
        let attached = snapshot.pods.iter().filter(|pod| pod.is_attached()).count();
        assert_eq!(attached, snapshot.deployment.ours().unwrap().shape.replicas as usize, "{:#?}", snapshot.pods);
    });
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
            history.cluster.now += TimeDelta::seconds(7);
            history.reconcile_now();
            history.cluster.run_deployment();
            let pods = history.cluster.present().pods;
            let present: Vec<_> = pods.iter().filter(|pod| !pod.is_terminating()).collect();
            assert!(present.len() <= spec.max_runner_pods as usize);
            assert!(present.iter().filter(|pod| pod.stage() == Stage::Idle).count() >= floor, "{pods:#?}");
            history.cluster.calm_down();
        }
    });
}

#[test]
fn deletion_always_ends_and_leaves_nothing() {
    each_history(|mut history| {
        let now = history.cluster.now;
        history.cluster.edit(|pool| pool.metadata.deletion_timestamp = Some(to_kubernetes(now)));
        (0..STEPS / 3).for_each(|_| history.stir());
        history.settle();
        let snapshot = history.cluster.present();
        assert!(!snapshot.pool.has_finalizer());
        assert_eq!(snapshot.pods, []);
        assert!(snapshot.deployment.ours().is_none(), "{:#?}", snapshot.deployment);
    });
}
