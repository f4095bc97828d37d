//! Ten times the usual size, with more jobs than a small control plane can take.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use crate::{
    fleet::Fleet,
    growth::{self, Sample},
    meters::{Controllers, cpu_by_program},
    support::{Scenario, report},
};

const POOLS: usize = 1000;
const PODS: usize = 10_000;
const JOBS: usize = 1200;
const BETWEEN_JOBS: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub struct Findings {
    pub at_the_usual_rate: Sample,
    /// These two count from the first job. The second lasts until every pod has been replaced.
    pub jobs_passed_per_second: f64,
    pub pods_replaced_per_second: f64,
    pub cpu_ms_per_job: BTreeMap<String, f64>,
    pub peak_rss_mib: f64,
}

pub async fn measure(s: &Scenario) -> Findings {
    let mut fleet = Fleet::with_every_feature(s).await;
    fleet.grow(POOLS, PODS).await;
    let at_the_usual_rate = growth::sample(&fleet, PODS).await;

    let (began, before) = (Instant::now(), cpu_by_program());
    fleet.offer(JOBS, BETWEEN_JOBS).await;
    let rate = || JOBS as f64 / began.elapsed().as_secs_f64();
    fleet.until("every job has passed", |now| now.unfinished == 0).await;
    let jobs_passed_per_second = rate();
    fleet.rested().await;
    let for_a_job = |(program, after): (String, f64)| {
        let seconds = after - before.get(&program).unwrap_or(&0.0);
        (program, (1000.0 * seconds / JOBS as f64).round())
    };
    let findings = Findings {
        at_the_usual_rate,
        jobs_passed_per_second,
        pods_replaced_per_second: rate(),
        cpu_ms_per_job: cpu_by_program().into_iter().map(for_a_job).collect(),
        peak_rss_mib: Controllers::find(s).await.peak_rss_mib(),
    };
    report("at twenty jobs a second", &serde_json::to_string(&findings).unwrap());
    findings
}
