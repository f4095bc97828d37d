//! A steady stream of jobs under faults chosen and timed by a seed. `make chaos` runs it long.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use fastrand::Rng;
use kube::{ResourceExt, api::DeleteParams};
use testbed::control::Job;
use tokio::time::sleep;

use crate::support::{controllers::HostPod, *};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mischief {
    Rollout,
    BrokenRollout,
    Scale,
    Suspend,
    Eviction,
    PodDeletion,
    ControllerKill,
    ControllerRestart,
    GitHubFault,
    StoreKill,
    StoreDiskFull,
}

/// Dealt in shuffled rounds, so that even a short run has some of each.
const DECK: [Mischief; 15] = {
    use Mischief::*;
    [
        Rollout,
        Rollout,
        BrokenRollout,
        BrokenRollout,
        Scale,
        Scale,
        Suspend,
        Eviction,
        PodDeletion,
        PodDeletion,
        ControllerKill,
        ControllerRestart,
        GitHubFault,
        StoreKill,
        StoreDiskFull,
    ]
};
/// Of each pool.
const CAP: usize = 7;
const CONTAINERS: &str = "containers";
const STALL: Duration = Duration::from_mins(3);

/// A `drainTimeout` of 10 s is shorter than one job in ten, so any deletion of a busy pod can end its job. The other pools
/// have the default, so no deletion should end one of theirs.
const POOLS: [(&str, &str); 5] = [
    ("token", "registration: Token, drainTimeout: 10s"),
    ("jit", "registration: JIT, drainTimeout: 10s"),
    ("scaleset", "registration: ScaleSet, drainTimeout: 10s"),
    (CONTAINERS, "containerJobs: {}"),
    ("buildkite", "buildkite: {stepPods: {}}"),
];

#[test]
fn chaos() {
    let (jobs, faults, seed) =
        (setting("CHAOS_JOBS", 48) as usize, setting("CHAOS_FAULTS", 15) as usize, setting("CHAOS_SEED", 1));
    scenario_heavy("chaos", async |s| {
        let (mut pools, host_pod) = (Vec::new(), HostPod::start(s).await);
        s.dispatch_at_once(false).await;
        let only = std::env::var("CHAOS_ONLY").unwrap_or_default();
        for (name, fields) in POOLS.into_iter().filter(|(name, _)| only.is_empty() || words(&only).contains(name)) {
            let spec = format!("{{{fields}, replicas: 2, maxRunnerPods: {CAP}, scaleDownDelay: 5s}}");
            let pool =
                if name == "buildkite" { s.buildkite_pool(name, &spec).await } else { s.pool(name, &spec).await };
            // So each pool follows demand in its own way.
            if name == "jit" {
                deliveries::subscribe(s, &pool, true).await;
            }
            pools.push(pool);
        }
        for pool in &pools {
            pool.settled().await;
        }
        let (mut random, began, queued, dealt) = (Rng::with_seed(seed), Instant::now(), Cell::new(0), Cell::new(0));
        let mut schedule: Vec<usize> = (0..faults).map(|_| random.usize(..jobs)).collect();
        schedule.sort();

        let mut feeder = random.fork();
        let feed = async {
            let (mut depth, mut progress) = (0, [Instant::now(); POOLS.len()]);
            // It goes on until the last fault, so that none falls on idle pools.
            while queued.get() < jobs || dealt.get() < faults {
                // The backlog comes and goes, so pods are met both idle and busy.
                if feeder.u8(..10) == 0 || depth == 0 {
                    depth = [1, 2, 4, 6][feeder.usize(..4)];
                }
                for (pool, progress) in pools.iter().zip(&mut progress) {
                    for _ in pool.github().await.jobs.iter().filter(|job| job.status == Status::Queued).count()..depth {
                        let seconds = if feeder.u8(..10) == 0 { 15.0 } else { feeder.f32().powi(3) * 8.0 };
                        if pool.has_queue {
                            let image = if feeder.u8(..8) == 0 { "image: 'testbed.invalid/busybox:1'" } else { "" };
                            pool.queue_step(&format!("{{command: sleep {seconds:.1}, {image}}}"), None, 1).await;
                        } else {
                            pool.queue_workflow(&job(pool, seconds)).await;
                        }
                        queued.set(queued.get() + 1);
                        *progress = Instant::now();
                    }
                    assert!(progress.elapsed() < STALL, "no job has been taken for minutes:\n{}", pool.view().await);
                }
                sleep(Duration::from_millis(700)).await;
            }
        };
        let meddle = async {
            let (mut hand, mut tally, mut deleted) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
            for due in schedule {
                while queued.get() < due {
                    sleep(Duration::from_millis(50)).await;
                }
                if hand.is_empty() {
                    hand = DECK.to_vec();
                    random.shuffle(&mut hand);
                }
                let (mischief, mut dice) = (hand.pop().unwrap(), random.fork());
                sleep(Duration::from_millis(dice.u64(..700))).await;
                inflict(mischief, s, &pools[dice.usize(..pools.len())], &host_pod, &mut dice, &mut deleted).await;
                *tally.entry(mischief).or_insert(0) += 1;
                dealt.set(dealt.get() + 1);
                if dealt.get() % 20 == 0 {
                    println!("{:4} s: {} jobs, {} faults", began.elapsed().as_secs(), queued.get(), dealt.get());
                }
            }
            (tally, deleted)
        };
        let ((), (tally, deleted)) = tokio::join!(feed, meddle);

        // Leaks are counted while the pool still exists, since its finalizer would hide them.
        s.behave().await;
        s.misbehave(Fault::ShortLocks).await;
        controllers::steady().await;
        for pool in &pools {
            let image = good_images(pool)[0];
            pool.edit(&format!(
                "template: {{spec: {{containers: [{{name: runner, image: 'testbed.invalid/{image}'}}]}}}}"
            ))
            .await;
        }
        let was_deleted = |job: &&Job| job.runner.as_ref().is_some_and(|pod| deleted.contains(pod));
        println!("\nseed {seed}, {} s, {faults} faults: {tally:?}\n", began.elapsed().as_secs());
        println!(
            "| pool | jobs run | ended because a fault deleted the pod | lost otherwise | runners leaked | pods leaked |\n|---|---|---|---|---|---|"
        );
        let (calm, mut views) = (Instant::now(), Vec::new());
        for pool in &pools {
            let mut view = pool.view().await;
            while !(view.is_settled() && view.count_jobs(Status::Completed) == view.jobs.len())
                && calm.elapsed() < STALL
            {
                sleep(Duration::from_millis(500)).await;
                view = pool.view().await;
            }
            let idle = view.names("idle");
            let runners_leaked = view.runners.iter().filter(|runner| !idle.contains(&runner.name)).count();
            let pods_leaked =
                view.pods.len() - idle.len().min(view.pool["spec"]["replicas"].as_u64().unwrap() as usize);
            println!(
                "| {} | {} | {} | {} | {runners_leaked} | {pods_leaked} |",
                pool.name,
                view.jobs.len(),
                lost(&view).filter(was_deleted).count(),
                lost(&view).filter(|job| !was_deleted(job)).count()
            );
            views.push(view);
        }
        records_equal_jobs(s, &views).await;
        for (pool, view) in pools.iter().zip(views) {
            for job in lost(&view) {
                assert!(was_deleted(&job), "lost with no fault to its pod: {job:#?}");
                assert!(job.log.contains("the runner's pod was deleted"), "GitHub was not told why: {job:#?}");
                pool.event("JobInterrupted", job.runner.as_ref().unwrap()).await;
            }
            // Each step has ended, so none is left reserved. Buildkite would refuse a second agent, so those are counted.
            for record in view.jobs.iter().filter_map(|job| job.buildkite.as_ref()) {
                assert!(record.state == "finished" && record.refused_agents.is_empty(), "{record:?}");
            }
            assert!(view.is_settled(), "{view}");
        }

        s.kubectl("delete runnerpools --all").await;
        for pool in &pools {
            let view = pool.view().await;
            assert!(view.pods.is_empty() && view.runners.is_empty(), "{view}");
        }
        assert_eq!(s.stacks().await, [""; 0]);
        eventually("no Secret is left but the credentials", async || {
            let all = s.kubectl("get secrets -o name").await;
            all.lines().all(|name| name.ends_with("-credentials")).then_some(()).ok_or(all)
        })
        .await;
    });
}

async fn records_equal_jobs(s: &Scenario, views: &[View]) {
    let mut ran: Vec<_> = views.iter().flat_map(|view| &view.jobs).map(|job| job.runner.clone()).collect();
    let records = s.items("jobs --limit 0", |records| records.len() >= ran.len()).await;
    let mut recorded: Vec<_> = records.iter().map(|record| record["pod"].as_str().map(String::from)).collect();
    [&mut ran, &mut recorded].into_iter().for_each(|pods| pods.sort());
    let counted = s.items("usage --by namespace", |_| true).await[0]["jobs"].clone();
    println!("\n{} jobs, {} records, and {counted} in the totals", ran.len(), recorded.len());
    assert!(recorded == ran && counted == ran.len(), "{recorded:?}\n{ran:?}");
}

/// A container job needs a new container both before its sleep and after it.
fn job(pool: &Pool, seconds: f32) -> String {
    let sleep = format!("{{run: sleep {seconds:.1}}}");
    if pool.name != CONTAINERS {
        return format!("steps: [{sleep}]");
    }
    format!(
        "
container: {{image: 'testbed.invalid/busybox:1'}}
services: {{web: {{image: 'testbed.invalid/alpine:1', env: {{A: b}}, ports: ['80']}}}}
steps:
- run: nc web 80 </dev/null; touch file
- {sleep}
- {{uses: 'docker://testbed.invalid/bare:1', with: {{entrypoint: cat, args: file}}}}"
    )
}

fn good_images(pool: &Pool) -> [&'static str; 2] {
    if pool.has_queue { ["buildkite:1"; 2] } else { ["runner:1", "runner:2"] }
}

fn lost(view: &View) -> impl Iterator<Item = &Job> {
    view.jobs.iter().filter(|job| job.conclusion != Some(Conclusion::Success))
}

async fn inflict(
    mischief: Mischief,
    s: &Scenario,
    pool: &Pool<'_>,
    host_pod: &HostPod<'_>,
    dice: &mut Rng,
    deleted: &mut BTreeSet<String>,
) {
    // The webhook may have just been killed.
    let edit = async |spec: String| eventually("the edit is taken", async || pool.try_edit(&spec).await).await;
    let template = |image: &str, dice: &mut Rng| {
        format!(
            "template: {{metadata: {{labels: {{round: r{}}}}}, spec: {{containers: [{{name: runner, image: 'testbed.invalid/{image}'}}]}}}}",
            dice.u32(..)
        )
    };
    let a_moment = Duration::from_millis(dice.u64(500..3000));
    let some_pods = async |dice: &mut Rng| {
        let mut names: Vec<String> =
            pool.view().await.pods.iter().filter(|pod| !pod.is_terminating()).map(ResourceExt::name_any).collect();
        dice.shuffle(&mut names);
        names.into_iter().take(dice.usize(1..=4))
    };
    let replicas = async || {
        eventually("a replica serves", async || {
            Some(controllers::replicas().await).filter(|all| !all.is_empty()).ok_or(String::new())
        })
        .await
    };
    match mischief {
        Mischief::Rollout => drop(edit(template(good_images(pool)[dice.usize(..2)], dice)).await),
        // The bad template stays until the pool's next rollout, so its trial is retried under load.
        Mischief::BrokenRollout => drop(edit(template("missing:1", dice)).await),
        Mischief::Scale => {
            s.kubectl(&format!("scale runnerpool {} --replicas={}", pool.name, dice.u32(..2))).await;
            sleep(a_moment / 2).await;
            edit(format!("{{replicas: {}, maxRunnerPods: {}}}", dice.u32(2..4), dice.usize(4..=CAP))).await;
        }
        Mischief::Suspend => {
            edit("suspend: true".into()).await;
            sleep(a_moment / 2).await;
            edit("suspend: false".into()).await;
        }
        // Either may find that its pod has just gone, and eviction may be refused.
        Mischief::Eviction => {
            for pod in some_pods(dice).await {
                let outcome = pool.evict(&pod).await;
                assert!(matches!(outcome, Ok(()) | Err(404 | 409 | 429)));
                deleted.extend(outcome.is_ok().then_some(pod));
            }
        }
        Mischief::PodDeletion => {
            for pod in some_pods(dice).await {
                deleted.extend(pool.pods().delete(&pod, &DeleteParams::default()).await.is_ok().then_some(pod));
            }
        }
        Mischief::ControllerKill => {
            let mut victims = replicas().await;
            dice.shuffle(&mut victims);
            host_pod.kill(&victims[..dice.usize(1..=victims.len())]).await;
        }
        Mischief::ControllerRestart => drop(
            controllers::kubectl(&format!("delete pod --wait=false {}", dice.choice(replicas().await).unwrap())).await,
        ),
        Mischief::StoreKill => host_pod.kill_store().await,
        Mischief::StoreDiskFull => {
            host_pod.fill_store_volume().await;
            sleep(a_moment * 2).await;
            host_pod.free_store_volume().await;
        }
        Mischief::GitHubFault => {
            let faults = [
                Fault::Outage,
                Fault::ApiOutage,
                Fault::RateLimit,
                Fault::SecondaryRateLimit,
                Fault::Latency,
                Fault::HeldDispatch,
                Fault::HastyDeregistration,
            ];
            s.misbehave_for(dice.choice(faults).unwrap(), a_moment * 2).await;
        }
    }
}
