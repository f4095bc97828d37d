//! The store of finished jobs, and the commands that read it.

use crate::{holds::run_url, support::*};

const WITH_A_SECRET: &str = "
setupCommand: [sh, -c, 'echo deploying with $DEPLOY_KEY']
template:
  spec:
    containers:
    - {name: runner, envFrom: [{secretRef: {name: deploy}}], resources: {limits: {memory: 96Mi}}}";

#[test]
fn a_viewer_learns_of_an_oom_kill_after_all_else_is_gone_and_sees_no_other_namespace() {
    scenario_alone("records", async |s| {
        let viewer = s.viewer().await;
        s.store("deploy", &json!({"DEPLOY_KEY": "correct horse"})).await;
        let pool = s.warm_pool(WITH_A_SECRET).await;
        let job = pool.run_and_discard("exec awk 'BEGIN { s = \"x\"; while (1) s = s s }'").await;
        let run = run_url(job.id);
        let advice = s.says(&format!("advise {viewer}"), 0, "Out of memory in acme/app").await;
        let patch = advice.lines().find(|line| line.starts_with("kubectl ")).unwrap();
        program("sh", &["-c", patch], "").await.into_result().unwrap();
        assert_eq!(s.kubectl("get runnerpool build -o jsonpath={.spec..limits.memory}").await, "192Mi");
        assert_eq!(s.items("advise", |rows| rows.len() == 2).await[0]["patch"], Value::Null);

        s.kubectl("delete runnerpool build").await;
        controllers::kubectl("delete pods --all").await;
        controllers::steady().await;
        s.kubectl("delete events --all").await;
        s.items("jobs", |jobs| jobs.len() == 1).await;
        let why = s.says(&format!("why {run} {viewer}"), 1, "the memory limit is 96Mi for container runner").await;
        assert!(why.lines().count() == 1 && why.contains(", peak memory "), "{why}");
        let log = s.says(&format!("logs {run} {viewer}"), 0, "deploying with ***").await;
        assert!(log.contains("Running job") && !log.contains("horse"), "{log}");

        s.with_teams(async |[other]: &[Scenario; 1]| {
            let outsider = other.viewer().await;
            for command in ["jobs", "jobs -A", "usage", "advise", &format!("logs {run}")] {
                let ran = s.paddock(&format!("{command} {outsider}")).await;
                assert!(ran.code == 3 && ran.out.is_empty() && ran.err.contains("may not list runnerpools"), "{ran:?}");
            }
            let why = program("paddock", &words(&format!("why {run} {outsider}")), "").await;
            assert!(why.out.contains("no pool that you can see") && !why.out.contains("96Mi"), "{why:?}");
        })
        .await;

        // This caller comes through the API server's plain proxy, which has no client certificate, as a job has none.
        let (query, api) = (json!({"question": {"jobs": {}}}), "apis/records.paddock.dev/v1alpha1/jobqueries");
        assert_eq!(gateway::post(s, "paddock-webhook", api, query.to_string()).await.0, 401);
        assert_eq!(gateway::post(s, "paddock-store", "v1/queries", query.to_string()).await.0, 401);
    });
}

#[test]
fn jobs_of_both_providers_have_their_waits_and_add_up_to_one_bill() {
    scenario("bill", async |s| {
        let (set, steps) = tokio::join!(
            s.pool("set", "{registration: ScaleSet, replicas: 0}"),
            s.buildkite_pool("steps", "replicas: 1")
        );
        let cold = async {
            let job = set.queue(GATED, 1).await[0];
            let pod = set.until("the job has a pod", |view| view.names("busy").len() == 1).await.one("busy");
            set.until("the queue time is known", |view| json!(view.pod(&pod)).to_string().contains("queued-at")).await;
            set.finish(job).await;
        };
        tokio::join!(cold, steps.run("exit 1"));
        let jobs = s.items("jobs", |jobs| jobs.len() == 2).await;
        let of = |pool: &str| jobs.iter().find(|job| job["pool"] == pool).unwrap();
        assert_eq!(
            json!([of("set")["warm"], of("steps")["warm"], of("steps")["result"]]),
            json!([false, true, "failure"])
        );
        assert!(of("set")["waitSeconds"].as_f64() > Some(0.3) && of("steps")["waitSeconds"].is_number(), "{jobs:#?}");
        assert_eq!(s.items("jobs --result failure --since 1h", |_| true).await, [of("steps").clone()]);
        let csv = s.says("jobs --pool set -o csv", 0, "id,namespace,pool,").await;
        assert_eq!(csv.lines().count(), 2, "{csv}");

        let pools =
            s.items("usage --by pool", |rows| rows.iter().any(|row| row["idleMinutes"].as_f64() > Some(0.0))).await;
        let sum = |rows: &[Value], field: &str| rows.iter().filter_map(|row| row[field].as_f64()).sum::<f64>();
        // Every pod requests half a core at 0.04 and 1 GiB at 0.005.
        let cost = |minutes: f64| minutes / 60.0 * 0.025;
        let busy = sum(&jobs, "durationSeconds") / 60.0;
        assert!((sum(&pools, "cost") - cost(busy + sum(&pools, "idleMinutes"))).abs() < 5e-6, "{pools:#?}");
        let workflows = s.items("usage --by workflow", |_| true).await;
        assert!((sum(&workflows, "minutes") - busy).abs() < 1e-3 && sum(&workflows, "jobs") == 2.0, "{workflows:#?}");
        s.says("usage", 0, "(idle runners)").await;
    });
}

#[test]
fn records_wait_for_postgresql_and_two_replicas_share_it() {
    scenario_alone("postgres", async |s| {
        let url = format!("postgres://postgres:hush-hush@database.{}.svc/postgres", s.namespace);
        controllers::store("Secret", "postgres", json!({"url": format!("{url}\n")})).await;
        controllers::kubectl("set env deployment/paddock PADDOCK_STORE_POSTGRES_SECRET=postgres").await;
        controllers::steady().await;
        let store_log =
            async || kubectl("paddock-system", &words("logs -l app.kubernetes.io/name=paddock-store"), "").await;
        let complains =
            async || store_log().await.ok().filter(|log| log.contains("cannot open the database at database."));
        assert!(
            !eventually("the store says why", async || complains().await.ok_or(String::new())).await.contains("hush")
        );
        s.warm_pool("replicas: 1").await.run_and_discard("exit 1").await;
        s.says("doctor", 0, "the store of job records is not available").await;

        let container = json!({"name": "a", "image": "testbed.invalid/postgres:1", "args": ["postgres", "-h", "*"],
            "env": [{"name": "POSTGRES_PASSWORD", "value": "hush-hush"}], "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1}});
        s.run_pod("database", json!({"containers": [container]})).await;
        s.kubectl("label pod database app=database").await;
        s.kubectl("expose pod database --port 5432").await;
        controllers::kubectl("wait deployment/paddock-store --for=jsonpath={.status.readyReplicas}=2 --timeout=2m")
            .await;
        let jobs = s.items("jobs", |jobs| jobs.len() == 1).await;
        s.says(&format!("logs {}", jobs[0]["pod"].as_str().unwrap()), 0, "Running job").await;
    });
}

#[test]
fn a_job_whose_pod_stays_in_the_deployment_has_its_wait_too() {
    scenario("capped", async |s| {
        let pool = s.warm_pool("{registration: ScaleSet, replicas: 1, maxRunnerPods: 1}").await;
        let job = pool.queue(GATED, 1).await[0];
        pool.until("the queue time is known", |view| json!(view.pods).to_string().contains("queued-at")).await;
        pool.finish(job).await;
        assert!(s.items("jobs", |jobs| jobs.len() == 1).await[0]["waitSeconds"].is_number());
    });
}
