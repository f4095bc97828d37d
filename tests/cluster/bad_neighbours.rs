//! Objects and rules that others can make, and that must not stop the controller or a pool.

use crate::support::{controllers::HostPod, *};

#[test]
fn a_pod_that_may_not_be_deleted_holds_up_nothing_else() {
    scenario("undeletable", async |s| {
        let pool = s.warm_pool("replicas: 1").await;
        let (pod, name) = (pool.view().await.one("idle"), &s.namespace);
        let rules =
            json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["DELETE"]}]);
        let policy = json!({
            "matchConstraints": {"resourceRules": rules},
            "validations": [{"expression": format!("oldObject.metadata.name != '{pod}'"), "message": "kept for the auditors"}],
        });
        let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
        let binding = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": here});
        for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
            let api_version = "admissionregistration.k8s.io/v1";
            s.apply(
                &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string(),
            )
            .await;
        }
        eventually("the rule is in force", async || {
            s.try_kubectl(&["delete", "pod", &pod, "--dry-run=server"], "").await.err().ok_or(String::new())
        })
        .await;

        for _ in 0..2 {
            assert_eq!(pool.run("true").await.conclusion, Some(Conclusion::Success));
        }
        pool.edit("replicas: 2").await;
        pool.until("it grows, and says what it cannot do", |view| {
            view.names("idle").len() == 2 && view.status("conditions").to_string().contains("kept for the auditors")
        })
        .await;
        s.kubectl(&format!("delete validatingadmissionpolicybinding/{name} validatingadmissionpolicy/{name}")).await;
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
            create("/apis/policy/v1/namespaces/{}/poddisruptionbudgets", json!({"metadata": metadata}).to_string())
                .await;
        }

        // A new replica lists them all.
        controllers::kubectl("delete pods --all --wait=false").await;
        controllers::steady().await;
        s.warm_pool("replicas: 1").await;
        report(
            "the controller's peak memory beside 50 MB of budgets",
            &format!("{} MiB", host_pod.peak_memory().await),
        );
        s.kubectl("delete secret/deep --wait=false").await;
        s.kubectl(
            "delete --raw /apis/policy/v1/namespaces/{}/poddisruptionbudgets".replace("{}", &s.namespace).as_str(),
        )
        .await;
    });
}
