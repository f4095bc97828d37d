//! Objects and rules that others can make, and that must not stop the controller or a pool.

use crate::support::{controllers::HostPod, *};

#[test]
fn a_pod_that_may_not_be_deleted_holds_up_nothing_else() {
    scenario("undeletable", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let pod = pool.view().await.one("idle");
        let (rule, probe) =
            (format!("oldObject.metadata.name != '{pod}'"), format!("delete pod {pod} --dry-run=server"));
        admission::validate_pods(s, "DELETE", &rule, "kept for the auditors", &probe).await;

        for _ in 0..2 {
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        }
        pool.edit("replicas: 2").await;
        pool.until("it grows, and says what it cannot do", |view| {
            view.names("idle").len() == 2 && view.status("conditions").to_string().contains("kept for the auditors")
        })
        .await;
        admission::remove(s).await;
        pool.settled().await;
    });
}

#[test]
fn a_webhook_that_changes_the_deployment_is_lived_with_or_named_and_never_fought() {
    scenario("mutated", async |s| {
        let applies = || s.writes().iter().filter(|write| write.contains("deployments/build?")).count();
        admission::mutate(
            s,
            "deployments",
            json!([{"op": "add", "path": "/spec/strategy", "value": {"type": "Recreate"}}]),
            "Recreate",
        )
        .await;
        let pool = s.warm_pool("replicas: 1").await;
        let before = applies();
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        pool.settled().await;
        assert_eq!(applies(), before);

        admission::mutate(
            s,
            "deployments",
            json!([{"op": "add", "path": "/spec/replicas", "value": 3}]),
            "replicas: 3",
        )
        .await;
        pool.edit("replicas: 2").await;
        assert!(pool.fault("RunnersHealthy", "DeploymentAltered").await.contains("admission webhook"));
        let (began, before) = (std::time::Instant::now(), applies());
        assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        // A correction is a pause, an undo of two writes and an apply, and the first wait is 10 s.
        assert!(applies() - before <= 4 * (1 + began.elapsed().as_secs() as usize / 10), "{:#?}", s.writes());
        admission::remove(s).await;
        pool.edit("replicas: 1").await;
        pool.settled().await;
    });
}

#[test]
fn deep_and_large_objects_neither_stop_the_controller_nor_fill_it() {
    scenario_alone("hostile", async |s| {
        let host_pod = HostPod::start(s).await;
        let create = async |path: &str, object: String| {
            let request =
                http::Request::post(path.replace("{}", &s.namespace)).header("content-type", "application/json");
            s.client.request_text(request.body(object.into_bytes()).unwrap()).await.unwrap();
        };
        // Whoever may create an object may write its managedFields.
        let deep = format!(r#"{}{{}}{}"#, r#"{"f:a":"#.repeat(200), "}".repeat(200));
        let entry = format!(
            r#"{{"manager":"m","operation":"Apply","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{deep}}}"#
        );
        create(
            "/api/v1/namespaces/{}/secrets",
            format!(r#"{{"metadata":{{"name":"deep","managedFields":[{entry}]}}}}"#),
        )
        .await;
        assert!(s.kubectl("get secret deep -o yaml --show-managed-fields").await.matches("f:a").count() >= 200);
        for index in 0..200 {
            let name = format!("large-{index}");
            let metadata =
                json!({"name": name, "labels": {"paddock.dev/pool": name}, "annotations": {"a": "x".repeat(250_000)}});
            let spec = json!({"containers": [{"name": "a", "image": "a"}], "schedulingGates": [{"name": "never"}]});
            create("/api/v1/namespaces/{}/pods", json!({"metadata": metadata, "spec": spec}).to_string()).await;
        }

        // A new replica lists them all.
        controllers::on_replicas("delete pods --wait=false").await;
        controllers::steady().await;
        s.warm_pool("replicas: 1").await;
        report("the controller's peak memory beside 50 MB of pods", &format!("{} MiB", host_pod.peak_memory().await));
        s.kubectl("delete secret/deep --wait=false").await;
    });
}
