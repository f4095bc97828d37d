//! The default install and the minimal pool, under the rules of managed clusters and service meshes.

use kube::ResourceExt;

use crate::support::*;

#[test]
fn the_minimal_pool_suits_schedulers_autoscalers_and_stock_alerts() {
    scenario("minimal", async |s| {
        let pool = s.warm_pool("hold: {}").await;
        let spec = json!(pool.view().await.pods[0].spec);
        let requests = json!({"cpu": "500m", "memory": "1Gi", "ephemeral-storage": "5Gi"});
        assert_eq!(
            [&spec["containers"][0]["resources"]["requests"], &spec["nodeSelector"]],
            [&requests, &json!({"kubernetes.io/os": "linux"})]
        );

        // The rules of kube-prometheus, OpenShift and AKS all compare these numbers.
        let (job, busy) = pool.start(GATED).await;
        for namespace in [&s.namespace, "paddock-system"] {
            let budgets: Value =
                serde_json::from_str(&kubectl(namespace, &words("get pdb -o json"), "").await.unwrap()).unwrap();
            for status in budgets["items"].as_array().unwrap().iter().map(|budget| &budget["status"]) {
                assert!(status["desiredHealthy"].as_u64() < status["currentHealthy"].as_u64(), "{status}");
            }
        }
        assert_eq!(pool.evict(&busy).await, Err(429));

        // A finalizer keeps the finished pod to be looked at.
        s.kubectl(&format!(r#"patch pod {busy} -p {{"metadata":{{"finalizers":["testbed.invalid/kept"]}}}}"#)).await;
        pool.finish(job).await;
        let view = pool.until("the pod has finished", |view| view.pod(&busy).unwrap().state() == "finished").await;
        assert_eq!(view.pod(&busy).unwrap().annotations().get("karpenter.sh/do-not-disrupt"), None);
        s.kubectl(&format!(r#"patch pod {busy} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#)).await;

        assert_eq!(
            controllers::kubectl("get --raw /api/v1/namespaces/paddock-system/services/paddock-deliveries:http/proxy/")
                .await,
            "ok\n"
        );
        let port = controllers::kubectl(
            "get endpointslices -l kubernetes.io/service-name=paddock-webhook -o jsonpath={..ports[0].port}",
        )
        .await;
        assert_eq!(port, "10250");
    });
}

#[test]
fn the_minimal_pool_runs_where_each_namespace_has_its_own_uids() {
    scenario("uid-range", async |s| {
        // These do what OpenShift's `restricted-v2` does about users.
        let user = json!({"runAsUser": 1_000_680_000, "runAsGroup": 0, "fsGroup": 1_000_680_000, "runAsNonRoot": true});
        admission::mutate(
            s,
            "pods",
            json!([{"op": "add", "path": "/spec/securityContext", "value": user}]),
            "1000680000",
        )
        .await;
        let in_range = "(object.spec.containers + object.spec.?initContainers.orValue([])).all(it, it.?securityContext.?runAsUser.orValue(1000680000) >= 1000680000)";
        let probe = r#"run probe --image=probe --dry-run=server --override-type=strategic --overrides={"spec":{"containers":[{"name":"probe","securityContext":{"runAsUser":1001}}]}}"#;
        admission::validate_pods(s, "CREATE", in_range, "must be in the ranges", probe).await;

        let job = s.warm_pool("replicas: 1").await.run("id -u; touch file $HOME/.gitconfig").await;
        assert_eq!((job.conclusion, &*job.output()), (Some(Conclusion::Success), "1000680000\n"));
        admission::remove(s).await;
    });
}

#[test]
fn an_injected_proxy_outlives_the_job_of_a_deleted_pod() {
    scenario("mesh", async |s| {
        let script = "trap 'rm /work/proxy-is-up; exit' TERM; touch /work/proxy-is-up; sleep 3600 & wait";
        let proxy = |name| {
            let container = json!({
                "name": name, "image": "testbed.invalid/busybox:1", "command": ["sh", "-c", script.replace("proxy", name)],
                "volumeMounts": [{"name": "mesh", "mountPath": "/work"}],
            });
            json!({"op": "add", "path": format!("/spec/containers/{}", if name == "first" { "0" } else { "-" }), "value": container})
        };
        let volume = json!({"op": "add", "path": "/spec/volumes/-", "value": {"name": "mesh", "emptyDir": {}}});
        let mount = json!({"op": "add", "path": "/spec/containers/0/volumeMounts/-", "value": {"name": "mesh", "mountPath": "/mesh"}});
        admission::mutate(s, "pods", json!([volume, mount, proxy("first"), proxy("last")]), "last-is-up").await;

        let pool = s.warm_pool("replicas: 1").await;
        let (job, pod) = pool.start(&format!("{GATED}; ls /mesh/first-is-up /mesh/last-is-up")).await;
        s.kubectl(&format!("delete pod {pod} --wait=false")).await;
        eventually("the kubelet has signalled the pod", async || {
            let log = s.kubectl(&format!("logs {pod} -c runner")).await;
            if log.contains("told to stop") { Ok(()) } else { Err(log) }
        })
        .await;
        pool.finish(job).await;
        pool.settled().await;
        admission::remove(s).await;
    });
}
