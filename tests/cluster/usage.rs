//! What a job has used, in its own log and in its record.

use crate::{docker::WITH_CLIENT, support::*};

const MIB: f64 = 1_048_576.0;

/// `dd` holds its buffer while nothing reads the pipe. The loop ends when the shell and its children have had `seconds` of CPU.
fn work(seconds: u32) -> String {
    format!(
        "dd if=/dev/zero bs=200M count=1 2>/dev/null | (head -c 1 >/dev/null; sleep 1) || true
        while read -r stat </proc/self/stat; set -- $stat; shift 13; [ $(($1 + $2 + $3 + $4)) -lt {seconds}00 ]; do :; done"
    )
}

const IMPORT: &str = "mkdir -p root/bin root/dev; cp /bin/busybox root/bin; for name in sh dd sleep head; do ln -s busybox root/bin/$name; done
    tar -C root -c . | docker import - busybox >/dev/null";

async fn record(s: &Scenario, pod: &str) -> Value {
    let is_it = |record: &Value| record["pod"] == pod;
    s.items("jobs", |records| records.iter().any(is_it)).await.into_iter().find(is_it).unwrap()
}

/// Returns the CPU seconds and the MiB of memory.
async fn figures(s: &Scenario, what: &str, pod: &str) -> (f64, f64) {
    let record = record(s, pod).await;
    let (cpu, memory) = (record["cpuSeconds"].as_f64().unwrap(), record["peakMemoryBytes"].as_f64().unwrap() / MIB);
    report(what, &format!("{cpu:.2} CPU seconds and {memory:.0} MiB"));
    (cpu, memory)
}

#[test]
fn a_job_is_measured_within_a_tenth_and_its_log_ends_with_its_limits() {
    scenario("usage", async |s| {
        let resources = "{requests: {cpu: 2}, limits: {cpu: 2, memory: 512Mi}}";
        let template = format!("{{spec: {{containers: [{{name: runner, resources: {resources}}}]}}}}");
        let pool =
            s.warm_pool(&format!("{{workVolume: {{emptyDir: {{sizeLimit: 1Gi}}}}, template: {template}}}")).await;
        let job = pool.run(&format!("dd if=/dev/zero of=big bs=1M count=30 2>/dev/null\n{}", work(5))).await;
        let pod = job.runner.as_ref().unwrap();
        let (cpu, memory) = figures(s, "a job of 5 CPU seconds and 200 MiB", pod).await;
        assert!((4.5..=5.5).contains(&cpu) && (180.0..=220.0).contains(&memory), "{job:?}");
        let last = job.log.lines().last().unwrap();
        assert!(
            ["Mi of 512Mi", "of 2 cores", "peak disk 31Mi of 1024Mi"].iter().all(|it| last.contains(it)),
            "{job:?}"
        );
        let record = record(s, pod).await;
        assert!(record["imageDigest"].is_string() && record["runnerVersion"].is_string(), "{record}");
        let fields = ["repository", "result", "cpuRequest", "memoryLimit"].map(|field| &record[field]);
        assert_eq!(fields, ["acme/app", "success", "2", "512Mi"]);
    });
}

#[test]
fn the_containers_of_a_job_and_of_its_docker_are_measured_too() {
    scenario("usage-apart", async |s| {
        let work = work(1);
        let in_container = async {
            let pool = s.pool("containers", "containerJobs: {}").await;
            pool.settled().await;
            let job = json!({"container": {"image": "testbed.invalid/busybox:1"}, "steps": [{"run": work}]});
            (
                pool.ended(pool.queue_workflow(&job.to_string()).await).await,
                "a job's container",
                "container paddock-job: ",
            )
        };
        let in_step_pod = async {
            let pool = s.buildkite_pool("steps", "{replicas: 0, buildkite: {stepPods: {}}}").await;
            let step = json!({"command": work, "image": "testbed.invalid/busybox:1"});
            (pool.ended(pool.queue_step(&step.to_string(), None, 1).await[0]).await, "a step's own pod", "")
        };
        let in_docker = async {
            let pool = s
                .warm_pool(&format!("{{docker: {{}}, template: {{spec: {{containers: [{{{WITH_CLIENT}}}]}}}}}}"))
                .await;
            let script = format!(
                "{IMPORT}\ncat >work <<'END'\n{work}\nEND\ndocker run --interactive --network=none busybox sh <work"
            );
            (pool.run(&script).await, "Docker", "container dind: ")
        };
        for (job, place, line) in <[_; 3]>::from(tokio::join!(in_container, in_step_pod, in_docker)) {
            assert!(job.conclusion == Some(Conclusion::Success) && job.log.contains(line), "{job:?}");
            let (cpu, memory) =
                figures(s, &format!("a job of 1 CPU second and 200 MiB, in {place}"), job.runner.as_ref().unwrap())
                    .await;
            assert!(cpu >= 0.9 && memory >= 180.0, "{job:?}");
        }
    });
}
