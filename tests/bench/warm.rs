//! On the real node: `autoWarm` beside what `paddock simulate` predicts, and a start in the room of a placeholder.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use crate::support::{Scenario, Value, View, eventually, json, program, setting};

const STARTS: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub jobs: usize,
    pub start_s: u64,
    pub achieved_share: f64,
    pub predicted_share: f64,
    /// The median times from a job being queued until it started.
    pub with_room_s: f64,
    pub displacing_s: f64,
}

/// Returns the seconds at which jobs come. `BENCH_TRACE` names a file whose first jobs are squeezed into the same time.
fn arrivals() -> Vec<f64> {
    let (seconds, jobs) = (setting("BENCH_REPLAY_SECONDS", 420) as f64, setting("BENCH_REPLAY_JOBS", 200) as usize);
    let times: Vec<f64> = match std::env::var("BENCH_TRACE") {
        Ok(file) => {
            let text = std::fs::read_to_string(file).unwrap();
            text.lines().filter_map(|line| line.split(',').next()?.parse().ok()).take(jobs).collect()
        }
        Err(_) => {
            let (mut random, mut now) = (fastrand::Rng::with_seed(1), 0.0);
            let pushes = std::iter::repeat_with(|| {
                now -= random.f64().ln();
                vec![now; random.usize(1..=6)]
            });
            pushes.flatten().take(jobs).collect()
        }
    };
    times.iter().map(|time| (time - times[0]) / (times[times.len() - 1] - times[0]) * seconds).collect()
}

pub async fn measure(s: &Scenario) -> Findings {
    let (with_room_s, displacing_s) = (cold_start(s, 0).await, cold_start(s, 1).await);
    // The setup command makes the start-up depend less on how busy the node is.
    let spec = "{registration: ScaleSet, replicas: 0, scaleDownDelay: 2m, setupCommand: [sleep, '10'], autoWarm: {}}";
    let (pool, arrivals) = (s.pool("learning", spec).await, arrivals());
    pool.until("it has a runner", |view| view.names("idle").len() == 1).await;
    let began = Instant::now();
    for second in &arrivals {
        sleep_until(began + Duration::from_secs_f64(*second)).await;
        pool.queue("sleep 1", 1).await;
    }
    let jobs = s.items("jobs --pool learning --limit 0", |jobs| jobs.len() == arrivals.len()).await;
    let start_s = pool.view().await.status("autoWarm")["startSeconds"].as_u64().unwrap();
    let trace: String = arrivals.iter().map(|second| format!("{},1\n", 1.8e9 + second)).collect();
    let flags =
        ["simulate", "--trace=-", "--instant-start-percent=90", "-ojson", &format!("--start-seconds={start_s}")];
    let predicted: Value = serde_json::from_str(&program("paddock", &flags, &trace).await.out).unwrap();
    Findings {
        jobs: jobs.len(),
        start_s,
        achieved_share: jobs.iter().filter(|job| job["warm"] == true).count() as f64 / jobs.len() as f64,
        predicted_share: predicted["instantShare"].as_f64().unwrap(),
        with_room_s,
        displacing_s,
    }
}

/// The node has room for one pod of the pool.
async fn cold_start(s: &Scenario, headroom: u32) -> f64 {
    let (name, slot) = (format!("headroom-{headroom}"), format!("testbed.invalid/slot-{headroom}"));
    s.kubectl(&format!("patch node node1 --subresource=status -p {}", json!({"status": {"capacity": {&slot: "1"}}})))
        .await;
    let template = format!("{{spec: {{containers: [{{name: runner, resources: {{limits: {{{slot}: 1}}}}}}]}}}}");
    let pool = s.pool(&name, &format!("{{registration: ScaleSet, replicas: 0, template: {template}}}")).await;
    let is_at_zero = |view: &View| view.is_ready() && view.pods.is_empty();
    pool.until("its template has worked", is_at_zero).await;
    pool.edit(&format!("headroom: {headroom}")).await;
    let mut waits = Vec::new();
    for _ in 0..STARTS {
        pool.until("it is at zero", is_at_zero).await;
        let running = format!("get pods -l paddock.dev/headroom={name} --field-selector status.phase=Running -o name");
        let has_placeholders = async || (s.kubectl(&running).await.lines().count() == headroom as usize).then_some(());
        eventually("the placeholder runs", async || has_placeholders().await.ok_or(String::new())).await;
        let job = pool.ended(pool.queue("true", 1).await[0]).await;
        waits.push((job.started_at.unwrap() - job.created_at).as_seconds_f64());
    }
    waits.sort_by(f64::total_cmp);
    waits[STARTS / 2]
}
