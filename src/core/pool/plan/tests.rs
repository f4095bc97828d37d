//! Single decisions of the planner. `model` plays whole histories.

use std::time::Duration;

use paddock_api::{
    ConditionType, Explanation, Reason, RegistrationKind, RunnerPool, RunnerPoolStatus,
    names::FINALIZER,
    policy::Decision,
    time::{from_kubernetes, to_kubernetes},
};
use paddock_protocol::{Ending, FailureKind, Job, JobResult, Report};

use super::*;
use crate::{
    fixtures::pool_from_yaml,
    pod::{Owner, Sidecars},
    pool::{
        Child,
        deployment::{Dependents, PoolDeployment, ReplicaSetRef},
        status,
    },
    provider::CredentialStatus,
    render::Template,
};

pub const START: Time = Time::from_timestamp(1_000_000, 0).unwrap();

pub fn template(name: &str) -> Template {
    Template::from_json(name)
}

pub fn report(stage: Stage) -> Report {
    let idle = Report { listened: true, ..Report::default() };
    let busy = Report { job: Some(Job::default()), ..idle.clone() };
    match stage {
        Stage::Starting => Report::default(),
        Stage::Idle => idle,
        Stage::Busy => busy,
        Stage::Done => {
            Report { ending: Some(Ending::Job { result: JobResult::Success, cause: None, interruption: None }), ..busy }
        }
        Stage::Failed => Report {
            ending: Some(Ending::Failed { fault: FailureKind::Setup, detail: "no".into() }),
            ..Report::default()
        },
    }
}

/// A pool whose Deployment holds the proven template `old`, and whose spec asks for `asked`.
///
/// Each word of `pods` is a pod's name, and says what it is: `starting`, `idle`, `busy`, `failed` or
/// `done`, and then any of `-out` (owned by the pool), `-new` (of the other template),
/// `-retiring` and `-leaving`.
pub fn snapshot(spec: &str, asked: &str, replicas: u32, pods: &str) -> Snapshot {
    let mut pool = pool_from_yaml(&format!("{{organization: acme, {spec}}}"));
    pool.metadata.finalizers = Some(vec![FINALIZER.into()]);
    pool.status = Some(RunnerPoolStatus { proven_revision: Some(template("old").revision), ..Default::default() });
    let pod = |name: &str| {
        let stages = [Stage::Starting, Stage::Idle, Stage::Busy, Stage::Failed, Stage::Done];
        let stage = stages.into_iter().find(|stage| name.starts_with(&format!("{stage:?}").to_lowercase())).unwrap();
        let out = name.contains("-out");
        Arc::new(RunnerPod {
            name: name.into(),
            uid: name.into(),
            owner: if out { Owner::Pool } else { Owner::ReplicaSet { name: "build-1".into(), uid: String::new() } },
            warm_label: !out || stage == Stage::Idle,
            registration: Some(RegistrationKind::Token),
            retiring_since: name.contains("-retiring").then_some(START),
            revision: template(if name.contains("-new") { "new" } else { "old" }).revision,
            created_at: START,
            deadline: name.contains("-leaving").then(|| START + TimeDelta::hours(6)),
            agent: Some(String::new()),
            report: report(stage),
            ..RunnerPod::default()
        })
    };
    Snapshot {
        decision: Decision::Allowed(Default::default()),
        template: Ok(template(asked)),
        deployment: Child::Ours(Arc::new(PoolDeployment {
            metadata: pool.child("build"),
            template: Some(template("old")),
            replicas,
            ..PoolDeployment::default()
        })),
        dependents: None,
        quota_changed_at: Time::default(),
        nodes: Arc::default(),
        restored_pods: Vec::new(),
        pods: pods.split_whitespace().map(pod).collect(),
        deleted_pods: Vec::new(),
        credential: Some(CredentialStatus {
            expires_at: Some(START + TimeDelta::hours(1)),
            ..CredentialStatus::default()
        }),
        signals: Default::default(),
        deregister_timeout: Duration::from_mins(15),
        owner_label: None,
        fleet: Default::default(),
        pool: Arc::new(pool),
    }
}

pub fn actions(snapshot: &Snapshot, now: Time) -> String {
    let describe = |action: &Action| match action {
        Action::RecordJob(pod) => format!("record {}", pod.name),
        Action::Release(pod) => format!("release {}", pod.name),
        Action::Discard(pod) => format!("discard {}", pod.name),
        Action::Retire(pod) => format!("retire {}", pod.name),
        Action::Fail(pod, _) => format!("fail {}", pod.name),
        Action::Drain(pod) => format!("drain {}", pod.name),
        Action::Detach(pod) => format!("detach {}", pod.name),
        Action::Hold(held) => format!("hold {}", held.pod.name),
        Action::CreateTrial { .. } => "trial".into(),
        Action::Cancel(pod) => format!("cancel {}", pod.name),
        Action::CreatePod(template) => format!("create {}", template.json()),
        Action::PauseDeployment => "pause".into(),
        Action::DeleteReplicaSet(_) => "orphan".into(),
        Action::ApplyDeployment { template, replicas, .. } => format!("deploy {replicas} {}", template.json()),
        other => format!("{other:?}"),
    };
    plan(snapshot, now).actions.iter().map(describe).collect::<Vec<_>>().join(", ")
}

/// The pool with its Deployment paused, and with that Deployment's ReplicaSet as `is_deleted` says, or gone.
pub fn paused(mut snapshot: Snapshot, is_deleted: Option<bool>) -> Snapshot {
    let Child::Ours(live) = &mut snapshot.deployment else { unreachable!() };
    Arc::make_mut(live).paused = true;
    let set = is_deleted.map(|is_deleted| ReplicaSetRef { name: "build-1".into(), uid: String::new(), is_deleted });
    Snapshot {
        dependents: Some(Dependents { replica_sets: set.into_iter().collect(), has_orphans: false }),
        ..snapshot
    }
}

pub fn edit(snapshot: &mut Snapshot, change: impl FnOnce(&mut RunnerPool)) {
    change(Arc::make_mut(&mut snapshot.pool));
}

pub fn store_status(snapshot: &mut Snapshot, now: Time) {
    let status = status::of(snapshot, &plan(snapshot, now).summary, None, now);
    edit(snapshot, |pool| pool.status = Some(status));
}

pub fn ready(snapshot: &Snapshot) -> String {
    let status = status::of(snapshot, &plan(snapshot, START).summary, None, START);
    let ready = status.condition(ConditionType::Ready).unwrap();
    format!("{} {}", ready.status, ready.reason)
}

#[test]
fn shares_out_the_cap() {
    for (spec, replicas, pods, expected) in [
        ("replicas: 2", 2, "idle1 idle2", ""),
        ("replicas: 2", 2, "idle busy", "detach busy"),
        ("replicas: 2", 2, "idle1 idle2 done-out", "record done-out, discard done-out"),
        ("replicas: 2, maxRunnerPods: 3", 2, "busy1 busy2", "detach busy1"),
        ("replicas: 2, maxRunnerPods: 3", 2, "idle busy busy-out", ""),
        ("replicas: 2, maxRunnerPods: 3", 2, "idle busy done-out", "record done-out, detach busy, discard done-out"),
        ("replicas: 9, maxRunnerPods: 3", 2, "idle1 idle2", "deploy 3 old"),
        ("replicas: 2, maxRunnerPods: 2", 2, "idle starting busy-leaving", "pause"),
        ("replicas: 2, maxRunnerPods: 2", 2, "idle starting idle-leaving", ""),
        ("replicas: 2, maxRunnerPods: 1", 2, "busy1 busy2", "pause"),
        ("replicas: 2, suspend: true", 2, "idle busy", "pause, detach busy"),
        ("replicas: 1", 1, "idle starting-out idle-out", "retire idle-out, cancel starting-out"),
        ("replicas: 1", 1, "idle idle-out-retiring", ""),
    ] {
        assert_eq!(actions(&snapshot(spec, "old", replicas, pods), START), expected, "{spec}: {pods}");
    }
}

#[test]
fn a_deployment_shrinks_only_while_it_has_no_replica_set() {
    let pool = |pods| snapshot("replicas: 1", "old", 3, pods);
    assert_eq!(actions(&pool("idle1 idle2 idle3"), START), "pause");
    assert_eq!(actions(&paused(pool("idle1 idle2 idle3"), Some(false)), START), "orphan");
    assert_eq!(actions(&paused(pool("idle busy"), Some(true)), START), "detach idle, detach busy");
    assert_eq!(actions(&paused(pool("idle1-out idle2-out"), None), START), "deploy 1 old, retire idle2-out");
    assert_eq!(actions(&snapshot("replicas: 1", "old", 1, "starting idle-out"), START), "");
    assert_eq!(actions(&snapshot("replicas: 1", "old", 1, "idle idle-out"), START), "retire idle-out");
}

#[test]
fn a_template_that_has_failed_takes_no_place_from_jobs() {
    let mut pool = snapshot("replicas: 1, maxRunnerPods: 2", "new", 1, "idle failed-out-new");
    store_status(&mut pool, START);
    let later = START + TimeDelta::minutes(1);
    for (pods, is_tried) in [("idle", true), ("busy", false), ("idle busy-out", false)] {
        pool.pods = snapshot("replicas: 1", "new", 1, pods).pods;
        let actions = actions(&pool, later);
        assert!(actions.contains("trial") == is_tried && !actions.contains("pause"), "{pods}: {actions}");
    }

    pool.pods = snapshot("replicas: 1", "new", 1, "starting").pods;
    edit(&mut pool, |pool| pool.status.as_mut().unwrap().demand.as_mut().unwrap().earned = 1);
    assert_eq!(actions(&pool, later), "create old", "the ramp has found a backlog");
}

#[test]
fn a_refused_replica_set_is_woken_as_soon_as_a_quota_changes() {
    let mut pool = snapshot("replicas: 2", "old", 2, "idle");
    let Child::Ours(live) = &mut pool.deployment else { unreachable!() };
    let live = Arc::make_mut(live);
    (live.refusal, live.retry_stamp) =
        (Some(Explanation::new(Reason::PodRefused, "")), last_refusal_retry(START).timestamp_millis());
    assert_eq!(actions(&pool, START), "");
    pool.quota_changed_at = START;
    assert_eq!(actions(&pool, START), "deploy 2 old");
}

#[test]
fn holds_give_way_to_jobs_and_to_newer_holds() {
    for (spec, limit, replicas, pods, expected) in [
        ("replicas: 1", 3, 1, "done", "detach done, hold done"),
        (
            "replicas: 1",
            2,
            1,
            "idle done1-out done2-out done3-out",
            "hold done3-out, hold done2-out, discard done1-out",
        ),
        ("maxRunnerPods: 1", 3, 1, "done", "detach done, discard done"),
        ("maxRunnerPods: 1, replicas: 0", 3, 0, "done-out", "hold done-out"),
        ("maxRunnerPods: 2, replicas: 2", 3, 2, "idle done", "hold done"),
        ("maxRunnerPods: 3", 3, 1, "busy done1-out done2-out", "detach busy, hold done2-out, discard done1-out"),
        ("replicas: 1", 3, 1, "idle done-out-leaving", ""),
    ] {
        let hold = format!("hold: {{results: [success], maxPods: {limit}}}");
        let mut snapshot = snapshot(&format!("{spec}, {hold}"), "old", replicas, pods);
        for (order, pod) in (0..).zip(&mut snapshot.pods) {
            Arc::make_mut(pod).finished_at = Some(START + TimeDelta::seconds(order));
            Arc::make_mut(pod).is_recorded = true;
        }
        assert_eq!(actions(&snapshot, START + TimeDelta::minutes(1)), expected, "{spec}: {pods}");
        assert!(!actions(&snapshot, START + TimeDelta::minutes(21)).contains("hold"), "{spec}: {pods}");
    }
}

#[test]
fn tries_a_template_before_it_rolls_it_out() {
    for (spec, replicas, pods, expected) in [
        ("replicas: 1", 1, "idle", "trial"),
        ("replicas: 0", 0, "", "trial"),
        ("suspend: true", 0, "", ""),
        ("replicas: 1", 1, "idle starting-out-new", ""),
        ("replicas: 1", 1, "idle starting-out", "trial, cancel starting-out"),
        ("replicas: 2, maxRunnerPods: 2", 2, "idle1 idle2", "pause"),
        ("replicas: 2, maxRunnerPods: 2", 1, "idle idle-leaving", "trial"),
        ("replicas: 1", 1, "idle idle-out-new", "pause, retire idle-out-new"),
        ("replicas: 1", 1, "idle busy-out-new", "pause"),
        ("replicas: 1", 1, "busy busy-out-new", "pause, detach busy"),
    ] {
        assert_eq!(actions(&snapshot(spec, "new", replicas, pods), START), expected, "{spec}: {pods}");
    }
}

#[test]
fn a_refused_trial_gives_its_room_back() {
    let mut pool = snapshot("maxRunnerPods: 1", "new", 0, "");
    assert_eq!(actions(&pool, START), "trial");
    let mut summary = plan(&pool, START).summary;
    summary.note_refusal(template("new").revision, Explanation::new(Reason::PodRefused, ""), START);
    let status = status::of(&pool, &summary, None, START);
    edit(&mut pool, |pool| pool.status = Some(status));
    assert_eq!((actions(&pool, START), ready(&pool)), ("create old".into(), "False PodRefused".into()));
}

#[test]
fn old_pods_serve_until_their_replacements_listen() {
    for (replicas, pods, expected) in [
        (0, "idle1-out idle2-out", "deploy 1 new"),
        (1, "idle1-out idle2-out starting-new", ""),
        (1, "idle1-out idle2-out idle-new", "deploy 2 new, retire idle2-out"),
    ] {
        let mut pool = snapshot("replicas: 2", "new", replicas, pods);
        let Child::Ours(live) = &mut pool.deployment else { unreachable!() };
        Arc::make_mut(live).template = Some(template("new"));
        assert_eq!(actions(&pool, START), expected, "{pods}");
    }
}

#[test]
fn failed_pods_wait_twice_as_long_each_round() {
    let (mut pool, mut now, mut waits) = (snapshot("replicas: 1", "old", 1, ""), START, Vec::new());
    for round in 0..10 {
        pool.pods = snapshot("replicas: 1", "old", 1, &format!("failed{round}")).pods;
        assert_eq!(actions(&pool, now), "", "it stays until its round is stored");
        store_status(&mut pool, now);
        let retry_at = plan(&pool, now).wake_at.unwrap();
        assert_eq!(actions(&pool, retry_at - TimeDelta::seconds(1)), "");
        assert_eq!(actions(&pool, retry_at), format!("discard failed{round}"));
        waits.push((retry_at - now).num_seconds());
        now = retry_at;
    }
    assert_eq!(waits, [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);

    pool.pods = snapshot("replicas: 1", "old", 1, "starting").pods;
    assert_eq!(ready(&pool), "False SetupFailed", "the reason outlives the pod");
    pool.pods = snapshot("replicas: 1", "old", 1, "idle").pods;
    assert_eq!(plan(&pool, now).summary.backoffs, []);
}

#[test]
fn recreate_deadline_replaces_one_pod_at_a_time_and_only_in_a_full_pool() {
    let tomorrow = START + TimeDelta::hours(24);
    let whole = snapshot("replicas: 2", "old", 2, "idle1 idle2");
    assert_eq!(actions(&whole, START + TimeDelta::hours(21)), "");
    assert_eq!(actions(&whole, tomorrow).matches("retire").count(), 1);
    assert_eq!(actions(&snapshot("replicas: 2", "old", 2, "idle starting"), tomorrow), "");
}

#[test]
fn a_bad_edit_keeps_the_pool_serving_and_a_denial_drains_it() {
    let mut pool = snapshot("replicas: 2", "old", 2, "idle busy");
    pool.template = Err(Vec::new());
    assert_eq!((actions(&pool, START), ready(&pool)), ("detach busy".into(), "False InvalidSpec".into()));
    pool.decision = Decision::Denied(Vec::new());
    assert_eq!((actions(&pool, START), ready(&pool)), ("pause, detach busy".into(), "False PolicyDenied".into()));
}

#[test]
fn ready_speaks_of_the_template_in_the_spec() {
    for (spec, asked, replicas, pods, expected) in [
        ("replicas: 1", "old", 1, "idle", "True Listening"),
        ("replicas: 1", "old", 1, "starting", "True Listening"),
        ("replicas: 1, maxRunnerPods: 1", "old", 1, "busy", "True Listening"),
        ("replicas: 2", "old", 2, "idle failed", "True Listening"),
        ("replicas: 1", "old", 1, "failed", "False SetupFailed"),
        ("replicas: 0", "old", 0, "", "True ScaledToZero"),
        ("suspend: true", "new", 0, "", "True Suspended"),
        ("replicas: 1", "new", 1, "idle starting-out-new", "False TryingTemplate"),
        ("replicas: 1", "new", 1, "failed starting-out-new", "False TryingTemplate"),
        ("replicas: 1", "new", 1, "idle failed-out-new", "False SetupFailed"),
        ("replicas: 1", "new", 1, "idle idle-out-new", "True RollingOut"),
    ] {
        assert_eq!(ready(&snapshot(spec, asked, replicas, pods)), expected, "{spec}: {pods}");
    }
}

#[test]
fn an_outage_matters_only_once_the_token_has_run_out() {
    for (reason, minutes_left, expected) in [
        (Reason::GitHubUnavailable, 5, "True Listening"),
        (Reason::GitHubUnavailable, -5, "False GitHubUnavailable"),
        (Reason::CredentialRejected, 5, "False CredentialRejected"),
    ] {
        let mut pool = snapshot("replicas: 1", "old", 1, "idle");
        pool.credential = Some(CredentialStatus {
            deprecation: None,
            expires_at: Some(START + TimeDelta::minutes(minutes_left)),
            problem: Some(Explanation::new(reason, "")),
        });
        assert_eq!(ready(&pool), expected);
    }
}

#[test]
fn a_pod_that_only_a_sidecar_keeps_is_reported_and_not_waited_for() {
    let mut pool = snapshot("replicas: 1, maxRunnerPods: 1", "old", 1, "done-leaving");
    let sidecars = Sidecars { running: vec!["db".into()], signalled_at: START, ..Sidecars::default() };
    Arc::make_mut(&mut pool.pods[0]).sidecars = Some(sidecars);
    Arc::make_mut(&mut pool.pods[0]).is_recorded = true;
    let (later, reported) = (START + TimeDelta::seconds(30), |pool: &Snapshot| {
        pool.stored().condition(ConditionType::SlowToStop).is_some()
    });
    Arc::make_mut(&mut pool.pods[0]).node = Some("node".into());
    Arc::make_mut(&mut pool.nodes).set("node", crate::nodes::NodeState::Unreachable, START);
    store_status(&mut pool, later);
    assert!(!reported(&pool), "an unreachable node says nothing of its sidecars");
    pool.nodes = Arc::default();
    for (now, expected) in [(START, false), (later, true)] {
        store_status(&mut pool, now);
        assert_eq!((reported(&pool), pool.stored().desired), (expected, 1));
    }

    edit(&mut pool, |pool| pool.metadata.deletion_timestamp = Some(to_kubernetes(START)));
    assert_eq!((actions(&pool, START), plan(&pool, START).wake_at), ("pause".into(), Some(later)));
    let pool = Snapshot { deployment: Child::Absent, ..paused(pool, None) };
    assert!(actions(&pool, later).ends_with("RemoveFinalizer"));
}

#[test]
fn deletion_waits_for_jobs_but_never_for_ever() {
    let mut pool = snapshot("drainTimeout: 1h", "old", 1, "idle busy-out");
    edit(&mut pool, |pool| pool.metadata.deletion_timestamp = Some(to_kubernetes(START)));
    assert_eq!(actions(&pool, START), "pause");

    pool.pods = snapshot("replicas: 1", "old", 1, "idle-out busy-out").pods;
    let mut pool = paused(pool, None);
    assert_eq!(actions(&pool, START), "DeleteDeployment, retire idle-out");

    (pool.deployment, pool.pods) = (Child::Absent, snapshot("replicas: 1", "old", 1, "busy-out").pods);
    let drain_at = plan(&pool, START).wake_at.unwrap();
    assert_eq!((actions(&pool, drain_at), drain_at - START), ("drain busy-out".into(), TimeDelta::hours(6)));

    pool.pods = snapshot("replicas: 1", "old", 1, "busy-out-leaving").pods;
    let overdue = plan(&pool, drain_at).wake_at.unwrap();
    assert_eq!(actions(&pool, overdue), "Deregister { last_try: false }, RemoveFinalizer");

    store_status(&mut pool, overdue);
    let drained_at = from_kubernetes(&pool.stored().condition(ConditionType::Drained).unwrap().last_transition_time);
    assert!(actions(&pool, drained_at + TimeDelta::minutes(15)).starts_with("Deregister { last_try: true }"));
}

#[test]
fn a_terminating_pod_is_released_once_its_job_is_recorded_although_its_container_runs() {
    for (name, is_recorded, expected) in [
        ("busy-out-leaving", false, ""),
        ("done-out-leaving", false, "record done-out-leaving"),
        ("done-out-leaving", true, "release done-out-leaving"),
    ] {
        let mut pool = snapshot("replicas: 1", "old", 1, &format!("{name} idle"));
        let pod = Arc::make_mut(&mut pool.pods[0]);
        (pod.has_finalizer, pod.is_recorded) = (true, is_recorded);
        assert_eq!(actions(&pool, START), expected);
    }
}

#[test]
fn a_pool_that_waits_for_its_turn_to_roll_out_tries_nothing_and_stays_ready() {
    let mut pool = snapshot("replicas: 2", "new", 2, "idle1 idle2");
    assert_eq!(actions(&pool, START), "trial");
    pool.fleet.rollout_must_wait = true;
    assert_eq!([actions(&pool, START), ready(&pool)], ["", "True RollingOut"]);
}
