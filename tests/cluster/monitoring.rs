//! The dashboard and the alerts, against a real Prometheus that scrapes the controller.

use std::process::Stdio;

use futures::future::join;

use crate::support::*;

/// It scrapes by way of the API server, since pods cannot be reached from here.
async fn prometheus(s: &Scenario) -> (tokio::process::Child, String) {
    let kubeconfig: Value =
        serde_json::from_slice(&std::fs::read(testbed::cluster_directory().join("kubeconfig")).unwrap()).unwrap();
    let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap().trim_start_matches("https://");
    let job = |pod: &String| {
        json!({
            "job_name": pod, "scheme": "https", "metrics_path": format!("/api/v1/namespaces/paddock-system/pods/{pod}:8080/proxy/metrics"),
            "bearer_token": kubeconfig["users"][0]["user"]["token"], "tls_config": {"insecure_skip_verify": true},
            "static_configs": [{"targets": [server]}],
        })
    };
    let jobs: Vec<Value> = controllers::replicas().await.iter().map(job).collect();
    let directory = s.scratch();
    std::fs::write(
        directory.join("prometheus.yml"),
        json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}).to_string(),
    )
    .unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = tokio::process::Command::new(testbed::cache().join("tools/bin/prometheus"));
    command
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .arg(format!("--web.listen-address={address}"))
        .current_dir(directory)
        .stderr(Stdio::null())
        .kill_on_drop(true);
    (command.spawn().unwrap(), format!("http://{address}"))
}

/// Waits until `query` gives a number.
async fn value(server: &str, query: &str) -> f64 {
    let promtool = testbed::cache().join("tools/bin/promtool");
    let look = async || {
        let answer = program(promtool.to_str().unwrap(), &["query", "instant", "-o", "json", server, query], "")
            .await
            .into_result()?;
        let first = serde_json::from_str::<Value>(&answer).unwrap()[0]["value"][1]
            .as_str()
            .and_then(|it| it.parse::<f64>().ok());
        first.filter(|number| number.is_finite()).ok_or(answer)
    };
    eventually(query, look).await
}

/// The range of a panel's highest line, with one idle pod and after three short jobs.
fn expected(panel: &str, line: &str) -> (f64, f64) {
    match (panel.split(',').next().unwrap(), line) {
        ("Pods" | "Leaders", _) | ("Demand", "idle runners wanted") => (1.0, 1.0),
        ("Demand" | "Pools in trouble", _) => (0.0, 0.0),
        // These two are shares. Other scenarios' Apps have quotas too.
        ("Jobs that found a warm runner" | "Share of pod time spent on jobs", _) => (0.001, 0.99),
        ("GitHub quota left", _) => (0.5, 1.0),
        ("Jobs a minute", _) => (0.05, 1.0),
        ("Reconcile errors a minute", _) => (0.0, 1.0),
        ("GitHub calls a minute", _) => (0.05, 5000.0),
        ("Life left in the oldest registration token", _) => (3000.0, 3600.0),
        ("Reconcile time", _) => (0.00001, 10.0),
        ("Wait for a runner" | "Pod start-up" | "Job time", _) => (0.01, 120.0),
        // A pod of the default size costs 0.025 an hour, and the rate is over more time than the pools have had.
        ("Cost an hour" | "Cost of idle runners an hour", _) => (0.00001, 0.1),
        ("Share of requested CPU that jobs used", _) => (0.001, 4.0),
        ("Minutes that jobs waited an hour", _) => (0.0, 60.0),
        ("Records that wait for the store", _) => (0.0, 100.0),
        ("Runners that autoWarm calls for", _) => (0.0, 1.0),
        ("Jobs that autoWarm started at once", _) => (90.0, 100.0),
        ("Jobs an hour that autoWarm expects", _) => (1.0, 20.0),
        ("Cache requests a minute", _) => (0.05, 1.0),
        ("Cache traffic", _) => (1000.0, 100_000.0),
        _ => panic!("nothing is expected of the panel {panel}"),
    }
}

#[test]
fn every_query_of_the_dashboard_has_the_right_answer_and_a_pools_series_go_with_it() {
    scenario("metrics", async |s| {
        let (_prometheus, server) = prometheus(s).await;
        let (pool, set) = (
            s.warm_pool("{replicas: 1, autoWarm: {max: 1}, cache: {}}").await,
            s.pool("set", "{registration: ScaleSet, replicas: 0}").await,
        );
        deliveries::subscribe(s, &pool, false).await;
        s.task("nightly", "schedule: '@yearly', command: ['true']").await;
        let of_pool = format!(r#"namespace="{}""#, s.namespace);
        value(&server, &format!("sum(paddock_pool_ready{{{of_pool}}}) == 2")).await;
        pool.rested().await;
        let script = "await restore('key'); await save('key'); await new Promise(wake => setTimeout(wake, 2000))";
        pool.passed(
            pool.queue_from("acme/app", Default::default(), cache::javascript(&script.replace("key", &s.namespace)))
                .await,
        )
        .await;
        pool.run("exit 1").await;
        set.ended(set.queue("true", 1).await[0]).await;
        for query in [
            r#"sum(paddock_job_starts_total{$pool, warm="hit"}) == 2"#,
            r#"sum(paddock_job_starts_total{$pool, warm="miss"}) == 1"#,
            r#"sum(paddock_jobs_total{$pool, result="success"}) == 2"#,
            r#"sum(paddock_jobs_total{$pool, result="failure"}) == 1"#,
            "sum(paddock_job_duration_seconds_sum{$pool}) > 2",
            r#"count(paddock_task_phase{$pool, task="nightly", phase="Pending", scheduled="true"}) == 1"#,
            // The scale set's job had to wait for its pod.
            r#"sum(paddock_job_wait_seconds_sum{$pool, pool="set"}) > 0.5"#,
        ] {
            value(&server, &query.replace("$pool", &of_pool)).await;
        }
        let of_secret = format!(r#"paddock_github_quota_secret{{secret="{}/github-credentials"}}"#, s.namespace);
        value(&server, &format!("paddock_github_quota_remaining and on (quota) {of_secret}")).await;
        join(pool.settled(), set.settled()).await;

        let read = |file: &str| std::fs::read_to_string(checkout().join("config/chart/monitoring").join(file)).unwrap();
        let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
        let fill = |query: &str| {
            query.replace("$namespace", &s.namespace).replace("$pool", ".*").replace("$__rate_interval", "10m")
        };
        for panel in dashboard["panels"].as_array().unwrap() {
            for target in panel["targets"].as_array().unwrap() {
                let query = fill(target["expr"].as_str().unwrap());
                let (low, high) = expected(panel["title"].as_str().unwrap(), target["legendFormat"].as_str().unwrap());
                value(&server, &format!("max({query}) >= {low} <= {high}")).await;
            }
        }
        let variables =
            dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|it| it["query"].as_str());
        let variables = variables.filter_map(|query| Some(query.strip_prefix("label_values(")?.rsplit_once(',')?.0));
        let alerts = read("alerts.yaml");
        let alerted_on =
            alerts.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("paddock_"));
        for query in variables.chain(alerted_on) {
            value(&server, &fill(query)).await;
        }

        s.kubectl("delete runnerpools,runnertasks --all").await;
        value(&server, &format!("absent({{{of_pool}}})")).await;
    });
}
