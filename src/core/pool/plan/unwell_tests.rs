//! The planner's decisions about pods, nodes and images that are not as they should be.

use std::sync::Arc;

use chrono::TimeDelta;
use paddock_api::{ConditionType, Explanation, Reason, Time};

use super::{
    Action, plan,
    tests::{START, actions, edit, paused, ready, report, snapshot, store_status},
};
use crate::{
    nodes::NodeState,
    pod::{ContainerImage, Owner, RunnerContainer, RunnerPod, Stage},
    pool::{Child, Snapshot},
    render::Template,
};

fn after(seconds: i64) -> Time {
    START + TimeDelta::seconds(seconds)
}

/// Changes each pod that has `word` in its name.
fn with(mut snapshot: Snapshot, word: &str, change: impl Fn(&mut RunnerPod)) -> Snapshot {
    snapshot.pods.iter_mut().filter(|pod| pod.name.contains(word)).for_each(|pod| change(Arc::make_mut(pod)));
    snapshot
}

#[test]
fn warm_pods_leave_a_draining_node_after_their_replacements_listen() {
    use NodeState::{Draining, Unreachable};
    for (spec, replicas, state, pods, expected) in [
        ("replicas: 2", 2, Draining, "idle idle-there", "detach idle-there"),
        ("replicas: 2", 2, Draining, "idle starting idle-out-there", ""),
        ("replicas: 2", 2, Draining, "idle1 idle2 idle-out-there", "retire idle-out-there"),
        ("replicas: 2", 2, Unreachable, "idle starting idle-out-there", "retire idle-out-there"),
        ("replicas: 2, maxRunnerPods: 2", 2, Draining, "idle1-there idle2-there", "retire idle1-there"),
        ("replicas: 2, maxRunnerPods: 2", 2, Draining, "starting idle2-there", ""),
    ] {
        let mut pool = with(snapshot(spec, "old", replicas, pods), "there", |pod| pod.node = Some("there".into()));
        for (node, state) in [("there", state), ("elsewhere", NodeState::Usable)] {
            Arc::make_mut(&mut pool.nodes).set(node, state, START);
        }
        assert_eq!(actions(&pool, START), expected, "{spec}: {pods}");
    }
}

fn starting_since_start(spec: &str, pods: &str, usual: Option<u32>) -> Snapshot {
    let mut pool = with(snapshot(spec, "old", 1, pods), "starting", |pod| {
        (pod.agent, pod.start.scheduled_at) = (None, Some(START))
    });
    edit(&mut pool, |pool| pool.status.as_mut().unwrap().usual_start_seconds = usual);
    pool
}

#[test]
fn a_pod_that_hangs_is_overtaken_by_a_bounded_number_of_others() {
    for (spec, usual, pods, seconds, expected) in [
        ("replicas: 1", None, "starting", 89, ""),
        ("replicas: 1", None, "starting", 90, "create old"),
        ("replicas: 1", Some(4), "starting", 33, ""),
        ("replicas: 1", Some(4), "starting", 34, "create old"),
        ("replicas: 1", Some(100), "starting", 299, ""),
        ("replicas: 1", None, "starting idle-out", 90, ""),
        ("replicas: 1", None, "starting starting-out", 90, "create old"),
        ("replicas: 1", None, "starting starting1-out starting2-out", 500, ""),
        ("maxRunnerPods: 1", None, "starting", 500, ""),
    ] {
        assert_eq!(
            actions(&starting_since_start(spec, pods, usual), after(seconds)),
            expected,
            "{spec} {usual:?} {pods}"
        );
    }
}

#[test]
fn at_the_cap_a_pod_that_hangs_is_replaced_and_each_replacement_gets_twice_as_long() {
    let mut pool = starting_since_start("maxRunnerPods: 1", "starting", Some(4));
    let (mut created_at, mut lives) = (START, Vec::new());
    for round in 0..3 {
        let pod = Arc::make_mut(&mut pool.pods[0]);
        (pod.uid, pod.created_at, pod.start.scheduled_at) = (round.to_string(), created_at, Some(created_at));
        let mut now = created_at;
        while actions(&pool, now) != "cancel starting" {
            now += TimeDelta::seconds(1);
            store_status(&mut pool, now);
        }
        lives.push((now - created_at).num_seconds());
        created_at = now;
    }
    assert_eq!(lives, [122, 244, 488]);
}

#[test]
fn pods_that_kubelets_reject_are_taken_away_from_the_replica_set() {
    let rejected = |pods| {
        with(snapshot("replicas: 1", "old", 1, pods), "failed", |pod| {
            (pod.is_over, pod.agent, pod.report) = (true, None, report(Stage::Starting));
            pod.container = RunnerContainer::died("SysctlForbidden");
        })
    };
    assert!(!actions(&rejected("failed starting"), START).contains("pause"), "one may be bad luck");
    assert!(actions(&rejected("failed1 failed2 starting"), START).starts_with("pause"));

    let mut pool = rejected("failed1-out");
    edit(&mut pool, |pool| pool.status.as_mut().unwrap().proven_revision = None);
    store_status(&mut pool, START);
    let pool = paused(pool, None);
    assert_eq!((actions(&pool, START), ready(&pool)), ("deploy 0 old".into(), "False PodRejected".into()));
}

#[test]
fn an_idle_pod_with_a_dead_sidecar_is_retired_and_pods_that_keep_doing_that_back_off() {
    let dead = Some(Explanation::new(Reason::ContainerFailed, "db"));
    let pool = with(snapshot("replicas: 2", "old", 2, "idle busy-out idle-well"), "", |pod| {
        pod.dead_sidecar = dead.clone().filter(|_| !pod.name.contains("well"))
    });
    assert_eq!(actions(&pool, START), "fail idle");

    let (mut pool, mut now, mut waits) = (snapshot("replicas: 1", "old", 1, ""), START, Vec::new());
    for round in 0..4 {
        pool.pods = snapshot("replicas: 1", "old", 1, &format!("idle{round}")).pods;
        store_status(&mut pool, now);
        assert_eq!(pool.stored().backoffs, []);
        pool =
            with(pool, "idle", |pod| (pod.retiring_since, pod.is_retired, pod.fault) = (Some(now), true, dead.clone()));
        store_status(&mut pool, now);
        waits.push((pool.stored().backoffs[0].retry_at - now).num_seconds());
        now = pool.stored().backoffs[0].retry_at;
    }
    assert_eq!(waits, [2, 4, 8, 16]);
}

#[test]
fn a_running_job_does_not_make_a_pool_ready_whose_next_pod_is_stuck() {
    for (reason, expected) in
        [(Reason::ContainerFailed, "False ContainerFailed"), (Reason::Unschedulable, "True Listening")]
    {
        let stuck = |pod: &mut RunnerPod| pod.container = RunnerContainer::Pending(Some(Explanation::new(reason, "")));
        assert_eq!(ready(&with(snapshot("replicas: 1", "old", 1, "starting busy-out"), "starting", stuck)), expected);
    }
}

#[test]
fn a_new_pool_at_zero_tries_its_template() {
    let mut pool = snapshot("replicas: 0", "old", 0, "");
    edit(&mut pool, |pool| pool.status = None);
    assert_eq!((actions(&pool, START), ready(&pool)), ("trial".into(), "False Starting".into()));
    pool.pods = snapshot("replicas: 0", "old", 0, "starting1-out starting2-out").pods;
    assert_eq!(actions(&pool, START), "cancel starting2-out");
    pool.pods = snapshot("replicas: 0", "old", 0, "idle-out").pods;
    assert_eq!((actions(&pool, START), ready(&pool)), ("retire idle-out".into(), "True ScaledToZero".into()));
}

#[test]
fn an_idle_pod_makes_room_on_a_full_node_but_only_for_a_while() {
    let crowded = |pods| with(snapshot("replicas: 1", "new", 1, pods), "starting", |pod| pod.start.lacks_room = true);
    let pool = crowded("idle starting-out-new");
    assert_eq!([9, 10, 40].map(|seconds| actions(&pool, after(seconds))), ["", "pause", ""]);

    let mut pool = crowded("idle-out starting-new");
    let Child::Ours(live) = &mut pool.deployment else { unreachable!() };
    Arc::make_mut(live).template = pool.template.clone().ok();
    assert_eq!([9, 10].map(|seconds| actions(&pool, after(seconds))), ["", "retire idle-out"]);
}

#[test]
fn a_tag_is_pinned_and_a_moved_one_is_tried_before_it_is_rolled_out() {
    let tagged = Template::from_json(r#"{"spec":{"containers":[{"name":"runner","image":"runner:latest"}]}}"#);
    let digest = |digit: &str| format!("sha256:{}", digit.repeat(64));
    let pod = |name: &str, template: &Template, digit: &str, stage| {
        let mut pod = RunnerPod::clone(&snapshot("replicas: 1", "old", 1, name).pods[0]);
        pod.start.images = vec![ContainerImage::new("runner", "runner:latest", &format!("runner@{}", digest(digit)))];
        Arc::new(RunnerPod { revision: template.revision.clone(), report: report(stage), ..pod })
    };
    let deploy = |pool: &mut Snapshot, now| {
        let applied =
            |action| if let Action::ApplyDeployment { template, .. } = action { Some(template) } else { None };
        pool.dependents = Some(Default::default());
        let template = plan(pool, now).actions.into_iter().find_map(applied).unwrap();
        let Child::Ours(live) = &mut pool.deployment else { unreachable!() };
        (Arc::make_mut(live).template, pool.dependents) = (Some(template.clone()), None);
        store_status(pool, now);
        template
    };
    let image = |template: &Template| template.containers().remove(0).image.unwrap();

    let mut pool = Snapshot { template: Ok(tagged.clone()), ..snapshot("replicas: 1", "old", 1, "") };
    pool.pods = vec![pod("idle-out", &tagged, "1", Stage::Idle)];
    let pinned = deploy(&mut pool, START);
    assert_eq!(image(&pinned), format!("runner:latest@{}", digest("1")));

    let (serving, tomorrow) = (pod("idle", &pinned, "1", Stage::Idle), after(24 * 3600));
    pool = with(Snapshot { pods: vec![serving], ..pool }, "idle", |pod| pod.created_at = tomorrow);
    pool.credential.as_mut().unwrap().expires_at = Some(after(48 * 3600));
    assert_eq!(actions(&pool, tomorrow - TimeDelta::seconds(1)), "");
    let [Action::CreateTrial { template: trial, .. }] = &plan(&pool, tomorrow).actions[..] else { panic!() };
    assert_eq!(trial.containers()[0].image_pull_policy.as_deref(), Some("Always"));

    pool.pods.push(pod("failed-out", trial, "2", Stage::Failed));
    store_status(&mut pool, tomorrow);
    let is_true = |kind| pool.stored().finding(kind, true).is_some();
    assert!(
        is_true(ConditionType::Ready)
            && !is_true(ConditionType::RunnersHealthy)
            && pool.stored().images[0].digest == digest("1")
    );

    pool.pods[1] = pod("idle-out", trial, "3", Stage::Idle);
    assert_eq!(image(&deploy(&mut pool, tomorrow)), format!("runner:latest@{}", digest("3")));
}

#[test]
fn restored_pods_are_removed() {
    let mut pool = snapshot("replicas: 1", "old", 1, "idle");
    pool.restored_pods = with(snapshot("replicas: 1", "old", 1, "idle2 busy"), "", |pod| {
        (pod.owner, pod.has_finalizer) = (Owner::Nobody, true)
    })
    .pods;
    assert_eq!(actions(&pool, START), "release idle2, discard idle2, release busy, drain busy");
}
