//! Buildkite's real agent in warm pods.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use testbed::control::{BuildkiteOrder, Job};

use crate::{
    support::{controllers::HostPod, *},
    task_sources::repository,
};

pub fn assert_passed(job: &Job, signs: &[&str]) {
    let has_signs = signs
        .iter()
        .all(|sign| job.log.lines().any(|line| line.trim_end().trim_end_matches("\x1b[0m").ends_with(sign)));
    assert!(
        job.conclusion == Some(Conclusion::Success) && has_signs,
        "{:?}, wanting {signs:?}:\n{}",
        job.buildkite,
        job.log
    );
}

/// Returns what the stack said as it failed the job, in the way that a retry rule can match.
pub fn stack_error(job: &Job) -> &str {
    let record = job.buildkite.as_ref().unwrap();
    assert_eq!((record.exit_status, record.signal_reason.as_deref()), (Some(-1), Some("stack_error")), "{job:?}");
    record.notifications.last().unwrap()
}

pub fn build_url(job: &Job) -> String {
    format!("https://buildkite.com/acme/app/builds/{}", job.run_id)
}

/// A private repository whose address has a token in it.
pub async fn private_repository(s: &Scenario, script: &str) -> String {
    let (url, _) = repository(&s.namespace, script).await;
    let token = &s.order::<Credentials>(Order::NewPersonalToken).await.secret["token"];
    url.replace("://", &format!("://git:{token}@"))
}

const PIPELINE: &str = r#"
mkdir .buildkite; echo from git >file
cat >.buildkite/pipeline.yml <<'END'
steps:
- label: make
  command:
  - tr a-z A-Z <file >built.txt
  - buildkite-agent artifact upload built.txt
  - buildkite-agent meta-data set version 1.2.3
- wait
- label: use
  command:
  - buildkite-agent artifact download built.txt .
  - echo "got $$(cat built.txt) $$(buildkite-agent meta-data get version)"
END"#;

#[test]
fn a_build_checks_out_uploads_its_pipeline_and_passes_meta_data_and_an_artifact() {
    scenario("bk-build", async |s| {
        let (pool, url) = (s.buildkite_pool("build", "{}").await, private_repository(s, PIPELINE).await);
        pool.settled().await;
        pool.queue_step("command: buildkite-agent pipeline upload", Some(url), 1).await;
        let view =
            pool.until("the build has ended", |view| view.count_jobs(Status::Completed) == view.jobs.len()).await;
        view.jobs.iter().for_each(|job| assert_passed(job, &[]));
        assert_eq!(view.jobs.len(), 3);
        assert_passed(&view.jobs[2], &["got FROM GIT 1.2.3"]);
        assert!(pool.event("JobSucceeded", "use").await.contains(&format!("acme/app (run {})", view.jobs[2].run_id)));

        let (id, _) = pool.start("echo the first line; sleep 999").await;
        pool.until("the log streams", |view| view.job(id).log.contains("the first line\r")).await;
        s.order::<()>(Order::Buildkite(BuildkiteOrder::Cancel { job: id })).await;
        assert_eq!(pool.ended(id).await.conclusion, Some(Conclusion::Cancelled));
        pool.settled().await;
        for (result, count) in [("success", 3), ("cancelled", 1)] {
            let series = format!(r#"paddock_jobs_total{{namespace="{}",pool="build",result="{result}"}}"#, s.namespace);
            eventually("the jobs are counted", async || {
                (controllers::metric(&series).await == count).then_some(()).ok_or(series.clone())
            })
            .await;
        }

        // The finalizer waits for the job, and then deregisters the stack.
        let (id, _) = pool.start(GATED).await;
        assert_eq!(s.stacks().await.len(), 1);
        s.kubectl("delete runnerpool build --wait=false").await;
        pool.until("the idle pod is gone", |view| view.pods.len() == 1).await;
        pool.finish(id).await;
        pool.gone().await;
        assert_eq!(s.stacks().await, [""; 0]);
    });
}

#[test]
fn a_job_finds_no_cluster_token() {
    scenario("bk-token", async |s| {
        let pool = s
            .buildkite_pool(
                "build",
                "template: {spec: {containers: [{name: runner, securityContext: {runAsUser: 0}}]}}",
            )
            .await;
        // The search includes the memory of every process, and finding the job's own token shows that it works.
        let search = r#"
all() {
  cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
  find / -path /proc -prune -o -path /sys -prune -o -path /dev -prune -o -path /usr -prune -o -type f -size -2000k -exec cat {} +
  for process in 1 $(pidof buildkite-agent); do
    grep ' rw-p ' /proc/$process/maps | while IFS='- ' read -r from to _; do
      dd if=/proc/$process/mem bs=4096 skip=$((0x$from / 4096)) count=$(((0x$to - 0x$from) / 4096))
    done
  done
}
all 2>/dev/null | strings -n 30 | grep -oE 'bk[a-z]+_[0-9a-f]{32}' | cut -d_ -f1 | sort -u | sed 's/^/found /'"#;
        let job = pool.run(search).await;
        assert_passed(&job, &["found bkaj"]);
        assert!(!job.log.contains("found bkct"), "{}", job.log);
        let seen =
            s.kubectl("get runnerpools,deployments,pods,events -o yaml").await + &controllers::log().await.unwrap();
        assert!(!seen.contains("bkct_") && !seen.contains("bkjat_"), "{seen}");
    });
}

#[test]
fn a_pool_wakes_from_zero_and_obeys_its_cap_tags_priorities_and_a_pause() {
    scenario("bk-order", async |s| {
        let pool = s.buildkite_pool("build", "{replicas: 0, maxRunnerPods: 1, labels: [os=linux]}").await;
        pool.settled().await;
        let pause = async |paused| {
            s.order::<()>(Order::Buildkite(BuildkiteOrder::Pause { queue: pool.queue_name(), paused })).await
        };
        pause(true).await;
        let mut ids = Vec::new();
        for fields in ["agents: {os: mac}, priority: 9", "priority: 0", "agents: {os: linux}, priority: 1"] {
            ids.extend(pool.queue_step(&format!("{{command: 'true', {fields}}}"), None, 1).await);
        }
        pool.fault("Connected", "QueuePaused").await;
        let view = pool.view().await;
        assert!(view.pods.is_empty() && s.paddock("why build").await.out.contains("QueuePaused"), "{view}");

        pause(false).await;
        let (second, first) = (pool.ended(ids[1]).await, pool.ended(ids[2]).await);
        [&first, &second].into_iter().for_each(|job| assert_passed(job, &[]));
        assert!(first.completed_at < second.started_at, "{first:?} {second:?}");
        let unmatched = pool.settled().await.job(ids[0]).clone();
        let why = s.paddock(&format!("why {}", build_url(&unmatched))).await;
        assert!(why.code == 1 && why.out.contains("os=mac"), "{why:?}");

        let [start, end] = [-1, 2].map(|hours| (Utc::now() + TimeDelta::hours(hours)).format("%-M %-H * * *"));
        pool.edit(&format!("schedules: [{{name: day, start: '{start}', end: '{end}', timeZone: UTC, replicas: 1}}]"))
            .await;
        pool.until("the schedule keeps a pod warm", |view| view.names("idle").len() == 1).await;
    });
}

#[test]
fn a_failed_step_is_held_announced_and_entered_by_its_builds_address() {
    scenario("bk-hold", async |s| {
        let spec = format!("{{hold: {{}}, docker: {{}}, notifications: {{slack: {{channel: '#{}'}}}}}}", s.namespace);
        let pool = s.buildkite_pool("build", &spec).await;
        let (job, pod) = pool.run_and_hold("docker info --format 'from {{.OSType}}' >clue; exit 3").await;
        assert_eq!(job.buildkite.as_ref().unwrap().exit_status, Some(3), "{job:?}");
        let shell = program("paddock", &["shell", &build_url(&job), "--", "cat", "clue"], "").await;
        assert_eq!(shell.out, "from linux\n", "{shell:?}");
        slack::saying(s, &build_url(&job)).await;
        assert!(s.paddock(&format!("why {}", build_url(&job))).await.out.contains(&pod));
        let doctor = s.paddock("doctor").await;
        assert!(doctor.out.contains(&format!("may list the jobs of queue {}", pool.queue_name())), "{doctor:?}");
        assert!(s.paddock("runners").await.into_result().unwrap().contains(&pod));
    });
}

#[test]
fn a_deleted_pod_finishes_its_step_and_a_killed_one_fails_it_at_once() {
    scenario("bk-killed", async |s| {
        let pool = s.buildkite_pool("build", "replicas: 2").await;
        let (id, pod) = pool.start(GATED).await;
        pool.until("the command runs", |view| view.job(id).log.contains("Running")).await;
        assert_eq!(pool.evict(&pod).await, Err(429));
        s.kubectl(&format!("delete pod {pod} --wait=false")).await;
        pool.edit("template: {spec: {containers: [{name: runner, image: 'testbed.invalid/busybox:1'}]}}").await;
        assert!(pool.fault("RunnersHealthy", "RunnerNotFound").await.contains("buildkite-agent"));
        pool.finish(id).await;

        // The pods of the last good template still take jobs.
        let (id, pod) = pool.start("sleep 999").await;
        HostPod::start(s).await.signal(&pod, "runner", "KILL").await;
        let began = std::time::Instant::now();
        assert!(stack_error(&pool.ended(id).await).contains(&pod));
        measured("from the killing of a step's pod to its failure at Buildkite", began);
        pool.event("JobInterrupted", &pod).await;
    });
}

#[test]
fn a_reservation_outlasts_the_leader_and_a_failing_pod() {
    scenario_alone("bk-failover", async |s| {
        let (pool, host) = (s.buildkite_pool("build", "{}").await, HostPod::start(s).await);
        // The agent of the one warm pod is stopped, so the job stays reserved for it.
        let stuck = pool.settled().await.one("idle");
        let uid = s.kubectl(&format!("get pod {stuck} -o jsonpath={{.metadata.uid}}")).await;
        let signal = |name| {
            format!(
                "for p in /proc/[0-9]*; do ! grep -qs $1/containers/runner/ $p/mountinfo || kill -{name} ${{p#/proc/}}; done"
            )
        };
        host.run(&signal("STOP"), &uid).await;
        let id = pool.queue("echo once", 1).await[0];
        pool.until("the pod has the job", |view| view.names("busy").contains(&stuck)).await;
        host.kill(&controllers::replicas().await).await;

        let job = pool.ended(id).await;
        assert_passed(&job, &["once"]);
        host.run(&signal("CONT"), &uid).await;
        let job = pool.settled().await.job(id).clone();
        assert!(job.runner != Some(stuck) && job.buildkite.as_ref().unwrap().refused_agents.is_empty(), "{job:?}");
    });
}

#[test]
fn the_time_from_queued_to_the_commands_start() {
    let uptime = |text: &str| text.split_whitespace().next()?.parse::<f64>().ok();
    scenario_alone("bk-time", async |s| {
        let pool = s.buildkite_pool("build", "buildkite: {stepPods: {}}").await;
        for (what, image) in [("a warm pod", ""), ("a pod made for the step", "image: 'testbed.invalid/buildkite:1'")] {
            let mut times = Vec::new();
            for round in 0..setting("BUILDKITE_STEPS", 3) {
                pool.settled().await;
                // The steps come at different points between two of the controller's polls.
                tokio::time::sleep(Duration::from_millis(round * 97 % 250)).await;
                let queued = uptime(&std::fs::read_to_string("/proc/uptime").unwrap()).unwrap();
                let step = format!("{{command: 'read now _ </proc/uptime; echo; echo $now is the time', {image}}}");
                let job = pool.ended(pool.queue_step(&step, None, 1).await[0]).await;
                assert_passed(&job, &["is the time"]);
                let line = job.log.lines().rfind(|line| line.trim_end().ends_with("is the time")).unwrap();
                times.push(uptime(line.rsplit('\x07').next().unwrap()).unwrap() - queued);
            }
            times.sort_by(f64::total_cmp);
            let (least, median, most) = (times[0], times[times.len() / 2], times[times.len() - 1]);
            report(
                &format!("from queued to the command's start in {what}"),
                &format!("{median:.2} s (p50), {least:.2} to {most:.2} s"),
            );
        }
    });
}
