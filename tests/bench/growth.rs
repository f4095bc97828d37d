//! What a job and a restart cost as the fleet grows.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    fleet::Fleet,
    meters::{Controllers, Tail, Writes, percentile, time_in_api_server},
    support::{Scenario, report},
};

pub const JOBS: usize = 300;
const BETWEEN_JOBS: Duration = Duration::from_millis(200);
const STRANGERS: usize = 5000;

#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub pools: usize,
    pub pods: usize,
    pub cpu_ms_per_job: f64,
    pub busy_median_ms: f64,
    pub busy_p99_ms: f64,
    /// The floor under the last: what the API server alone takes for one such write.
    pub api_server_p99_ms: f64,
    pub writes: Writes,
    pub restart_s: f64,
    /// While growing to this size, running the jobs, being scraped, and starting again.
    pub peak_rss_mib: f64,
}

pub async fn in_many_pools(s: &Scenario) -> Vec<Sample> {
    let (mut fleet, mut samples) = (Fleet::with_every_feature(s).await, Vec::new());
    for (pools, pods) in [(60, 500), (600, 5000)] {
        if pods == 5000 {
            fleet.add_strangers(STRANGERS).await;
        }
        fleet.grow(pools, pods).await;
        samples.push(sample(&fleet, pods).await);
    }
    samples
}

pub async fn in_one_pool(s: &Scenario) -> Vec<Sample> {
    let (mut fleet, mut samples) = (Fleet::new(s), Vec::new());
    fleet.grow(1, 1).await;
    for pods in [500, 5000] {
        fleet.scale_its_one_pool(pods).await;
        samples.push(sample(&fleet, pods).await);
    }
    samples
}

pub async fn sample(fleet: &Fleet<'_>, pods: usize) -> Sample {
    // The restart comes first, so that the leader's next sweep falls outside the jobs at every size.
    let while_growing = Controllers::find(fleet.s).await.peak_rss_mib();
    let restart_s = fleet.restart().await.as_secs_f64();

    let (controllers, audit, markings) = (Controllers::find(fleet.s).await, Tail::of("audit"), Tail::of("busy"));
    let cpu_before = controllers.cpu();
    fleet.offer(JOBS, BETWEEN_JOBS).await;
    fleet.rested().await;
    let cpu_ms_per_job = (controllers.cpu() - cpu_before).as_secs_f64() * 1000.0 / JOBS as f64;
    let markings: Vec<f64> = markings.lines().iter().map(|micros| micros.parse::<f64>().unwrap() / 1000.0).collect();
    assert_eq!(markings.len(), JOBS, "some jobs ended before their pods were marked");
    fleet.scrape().await;

    let sample = Sample {
        pools: fleet.pools(),
        pods,
        cpu_ms_per_job,
        busy_median_ms: percentile(&markings, 50),
        busy_p99_ms: percentile(&markings, 99),
        api_server_p99_ms: percentile(&time_in_api_server(&audit), 99),
        writes: Writes::in_audit_log(&audit),
        restart_s,
        peak_rss_mib: controllers.peak_rss_mib().max(while_growing),
    };
    report("a sample", &serde_json::to_string(&sample).unwrap());
    sample
}
