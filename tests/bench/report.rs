//! Turns what the parts have found into the figures that have targets.

use std::collections::BTreeMap;

use testbed::replay::{Figures, Waits};

use crate::{
    Part, cache, chart, endurance,
    growth::{self, Sample},
    idle::HalfHour,
    neighbours, pods, replay, store,
    support::checkout,
    tenfold, warm,
};

struct Figure {
    key: &'static str,
    at_most: f64,
    /// `None` unless every part that it needs has been run.
    value: Option<f64>,
}

pub fn publish() {
    let (pods, idle) = (Part::Pods.findings::<pods::Findings>(), Part::Idle.findings::<HalfHour>());
    let [fleet, pool] = [Part::Fleet, Part::Pool].map(Part::findings::<Vec<Sample>>);
    let noisy = Part::Neighbours.findings::<neighbours::Findings>();
    let mut figures = Vec::from(of_waits(Part::Replay.findings().as_ref()));
    figures.extend(of_pods(pods.as_ref(), fleet.as_deref(), pool.as_deref(), idle.as_ref()));
    figures.extend(beside_a_noisy_tenant(noisy.as_ref()));
    figures.extend(with_a_full_store(Part::Store.findings().as_ref()));
    figures.extend(of_the_cache(Part::Cache.findings().as_ref()));
    figures.extend(kept_warm(Part::Warm.findings().as_ref()));

    println!("| Key | Measured | Target | |\n|---|---|---|---|");
    for Figure { key, at_most, value } in &figures {
        let verdict = value.map_or("not run", |value| if value <= *at_most { "met" } else { "MISSED" });
        println!(
            "| `{key}` | {} | at most {at_most} | {verdict} |",
            value.map(|it| format!("{it:.2}")).unwrap_or_default()
        );
    }
    if let Some(mut fleet) = fleet {
        let pool = pool.unwrap_or_default();
        fleet.extend(Part::Tenfold.findings().map(|it: tenfold::Findings| it.at_the_usual_rate));
        print_growth(fleet.iter().chain(&pool));
        chart::draw(&fleet, &pool, &checkout().join("target/bench/growth.svg")).unwrap();
    }
    if let Some(readings) = Part::Endurance.findings::<Vec<f64>>() {
        let verdict = if endurance::is_flat(&readings) { "flat" } else { "NOT FLAT" };
        println!("\nThe controller's MiB after each {} jobs, {verdict}: {readings:.1?}", endurance::JOBS_A_ROUND);
    }
    let values: BTreeMap<_, _> = figures.iter().map(|figure| (figure.key, figure.value)).collect();
    std::fs::write(checkout().join("target/bench.json"), serde_json::to_string_pretty(&values).unwrap() + "\n")
        .unwrap();
}

fn print_growth<'a>(samples: impl Iterator<Item = &'a Sample>) {
    println!(
        "\n| Pools | Pods | Peak MiB | CPU ms a job | Writes a job | Restart s | Busy, median ms | Busy, p99 ms | API server, p99 ms |"
    );
    println!("|{}", "---|".repeat(9));
    for sample in samples {
        let Sample { pools, pods, peak_rss_mib: rss, cpu_ms_per_job: cpu, restart_s, .. } = sample;
        let Sample { busy_median_ms: median, busy_p99_ms: p99, api_server_p99_ms: floor, .. } = sample;
        let writes = sample.writes.per_job(growth::JOBS);
        println!(
            "| {pools} | {pods} | {rss:.1} | {cpu:.1} | {writes:.2} | {restart_s:.1} | {median:.0} | {p99:.0} | {floor:.0} |"
        );
    }
}

fn of_waits(found: Option<&replay::Findings>) -> [Figure; 3] {
    let over_floor = |it: &Figures, read: fn(&Waits) -> Option<f64>| Some(read(&it.waits)? / read(it.floor.as_ref()?)?);
    [
        ("cold_start_ratio", 1.15, found.and_then(|it| over_floor(&it.cold, |waits| waits.queue_to_start_p50_s))),
        ("cold_burst_ratio", 1.15, found.and_then(|it| over_floor(&it.burst, |waits| waits.last_start_s))),
        ("warm_overhead_ms", 50.0, found.and_then(|it| it.warm.waits.overhead_p99_ms)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

/// Where a figure is measured in several ways, it is the worst of them.
fn of_pods(
    pods: Option<&pods::Findings>,
    fleet: Option<&[Sample]>,
    pool: Option<&[Sample]>,
    idle: Option<&HalfHour>,
) -> [Figure; 12] {
    let worst = |read: &dyn Fn(&[Sample]) -> f64| Some(read(fleet?).max(pool.map_or(0.0, read)));
    let of_all = |read: fn(&Sample) -> f64| worst(&|samples| samples.iter().map(read).fold(0.0, f64::max));
    let lone_writes = pods.map(|it| it.lone_jobs_writes.per_job(pods::LONE_JOBS));
    let writes =
        of_all(|it| it.writes.per_job(growth::JOBS)).zip(lone_writes).map(|(under_load, lone)| under_load.max(lone));
    [
        ("turnaround_ratio", 1.15, pods.map(|it| it.turnaround_s / it.floor_s)),
        ("busy_over_apiserver_ratio", 1.25, of_all(|it| it.busy_p99_ms / it.api_server_p99_ms)),
        ("burst_ratio", 1.3, pods.map(|it| it.burst_from_2_s / it.burst_from_30_s)),
        ("writes_per_job", 7.0, writes),
        ("idle_writes_per_hour", 0.0, idle.map(|it| 2.0 * it.writes_beside_refreshes() as f64)),
        ("github_calls_per_hour", 250.0, idle.map(|it| 2.0 * it.github_calls.values().sum::<usize>() as f64)),
        ("controller_rss_mib_500", 40.0, fleet.map(|samples| at(samples, 500).peak_rss_mib)),
        ("controller_rss_mib_5000", 96.0, fleet.map(|samples| at(samples, 5000).peak_rss_mib)),
        (
            "cpu_per_job_ratio",
            1.2,
            worst(&|samples| at(samples, 5000).cpu_ms_per_job / at(samples, 500).cpu_ms_per_job),
        ),
        ("restart_s_5000", 10.0, worst(&|samples| at(samples, 5000).restart_s)),
        ("agent_rss_mib", 6.0, pods.map(|it| it.agent_rss_mib)),
        ("agent_binary_mib", 8.0, pods.map(|it| it.agent_binary_mib)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

fn beside_a_noisy_tenant(found: Option<&neighbours::Findings>) -> [Figure; 3] {
    [
        ("noisy_wait_ratio", 1.2, found.map(|it| it.noisy_p99_s / it.quiet_p99_s)),
        ("noisy_rss_mib", 40.0, found.map(|it| it.peak_rss_mib)),
        ("noisy_unanswered_calls", 0.0, found.map(|it| it.unanswered_calls as f64)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

fn with_a_full_store(found: Option<&store::Findings>) -> [Figure; 3] {
    [
        ("why_ms", 200.0, found.map(|it| it.why_ms)),
        ("month_usage_s", 2.0, found.map(|it| it.usage_s)),
        ("bytes_per_record", 1024.0, found.map(|it| it.bytes_per_record)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

fn of_the_cache(found: Option<&cache::Findings>) -> [Figure; 3] {
    [
        ("cache_restore_ratio", 1.2, found.map(|it| it.restore_s / it.nginx_restore_s)),
        ("cache_store_rss_mib", 128.0, found.map(|it| it.peak_rss_mib)),
        ("cache_lookup_ms", 10.0, found.map(|it| it.lookup_p99_ms)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

fn kept_warm(found: Option<&warm::Findings>) -> [Figure; 2] {
    [
        ("simulate_error_points", 5.0, found.map(|it| 100.0 * (it.achieved_share - it.predicted_share).abs())),
        ("displacing_delay_s", 2.0, found.map(|it| it.displacing_s - it.with_room_s)),
    ]
    .map(|(key, at_most, value)| Figure { key, at_most, value })
}

fn at(samples: &[Sample], pods: usize) -> &Sample {
    samples.iter().find(|sample| sample.pods == pods).unwrap()
}
