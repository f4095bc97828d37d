//! `testbed replay`, against a pool and against nothing.

use crate::support::*;

async fn replay(s: &Scenario, flags: &str) -> (i32, Value) {
    let command = format!("replay --namespace {} --controller-namespace paddock-system {flags}", s.namespace);
    let ran = program("testbed", &words(&command), "").await;
    (ran.code, serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}")))
}

#[test]
fn a_replay_measures_a_pool_under_drains_beside_bare_pods_and_counts_lost_jobs() {
    scenario("replay", async |s| {
        let pool = s.warm_pool("replicas: 3").await;
        let (code, found) =
            replay(s, &format!("--runs-on {} --jobs 3 --job-seconds 9 --drains 15s --scale-down 5s", pool.label()))
                .await;
        assert_eq!(
            json!([code, found["jobs"], found["jobs_lost"], found["floor"]["jobs_lost"]]),
            json!([0, 3, 0, 0]),
            "{found}"
        );
        // No job starts sooner than the simulator and the runner allow, and each costs at least its pod's reports.
        for (figure, least) in [
            (&found["queue_to_start_p50_s"], 2.69),
            (&found["floor"]["queue_to_start_p50_s"], 3.09),
            (&found["overhead_p50_ms"], 0.0),
            (&found["mean_ms_until"]["job_assigned"], 2000.0),
            (&found["floor"]["mean_ms_until"]["runner_listening"], 400.0),
            (&found["idle_pod_seconds"], 5.0),
            (&found["writes_per_job"], 5.0),
            (&found["controller_cpu_seconds"], 0.01),
            (&found["controller_peak_mib"], 20.0),
        ] {
            assert!(figure.as_f64() >= Some(least), "{least}: {found:#}");
        }
        let (code, found) =
            replay(s, "--runs-on nobody --workload burst --jobs 2 --patience 1s --scale-down 0s --no-floor").await;
        assert_eq!(json!([code, found["jobs_lost"], found["last_start_s"]]), json!([1, 2, null]));
    });
}
