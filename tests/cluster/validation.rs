//! `paddock validate` agrees with the cluster, and overlays and second managers merge by name.

use crate::support::*;

const BASE: &str = "
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: build}
spec:
  organization: acme
  suspend: true
  template:
    spec:
      volumes: [{name: a, emptyDir: {}}]
      containers:
      - {name: runner, image: a, env: [{name: A, value: a}], volumeMounts: [{name: a, mountPath: /a}], resources: {requests: {cpu: '1'}}}";
const OVERLAY: &str = "
apiVersion: paddock.dev/v1alpha1
kind: RunnerPool
metadata: {name: build}
spec:
  template:
    spec:
      volumes: [{name: b, emptyDir: {}}]
      containers:
      - {name: runner, env: [{name: B, value: b}], volumeMounts: [{name: b, mountPath: /b}], resources: {limits: {cpu: '2'}}}";

fn assert_merged(pool: &Value) {
    let (pod, runner) = (&pool["spec"]["template"]["spec"], &pool["spec"]["template"]["spec"]["containers"][0]);
    let lengths = [&pod["volumes"], &runner["env"], &runner["volumeMounts"]].map(|list| list.as_array().unwrap().len());
    assert_eq!((lengths, &runner["image"]), ([2; 3], &json!("a")), "{pool}");
    assert_eq!(runner["resources"], json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}));
}

#[test]
fn an_overlay_and_a_second_manager_each_change_only_what_they_name() {
    scenario("merging", async |s| {
        for (manager, manifest) in [("first", BASE), ("second", OVERLAY)] {
            s.try_kubectl(&["apply", "--server-side", "--field-manager", manager, "-f", "-"], manifest).await.unwrap();
        }
        assert_merged(&s.get("runnerpool build").await.unwrap());

        let folder = s.scratch();
        std::fs::copy(checkout().join("config/schemas/kustomize-openapi.json"), folder.join("openapi.json")).unwrap();
        let kustomization = "{resources: [base.yaml], patches: [{path: overlay.yaml}], openapi: {path: openapi.json}}";
        for (file, text) in [("kustomization.yaml", kustomization), ("base.yaml", BASE), ("overlay.yaml", OVERLAY)] {
            std::fs::write(folder.join(file), text).unwrap();
        }
        assert_merged(&serde_saphyr::from_str(&s.kubectl(&format!("kustomize {}", folder.display())).await).unwrap());
        s.paddock(&format!("validate -k {}", folder.display())).await.into_result().unwrap();
        let as_files = s.paddock(&format!("validate -f {}", folder.display())).await;
        assert!(as_files.code == 1 && as_files.out.contains("pass -k if this is a patch"), "{as_files:?}");
    });
}

#[test]
fn the_cluster_refuses_each_pod_that_validate_refuses() {
    scenario("refused", async |s| {
        let cases: Vec<Value> = serde_saphyr::from_str(include_str!("../refused-pods.yaml")).unwrap();
        let url = format!("/apis/paddock.dev/v1alpha1/namespaces/{}/runnerpools?dryRun=All", s.namespace);
        for case in cases {
            let spec = json!({"organization": "acme", "template": case.get("template").unwrap_or(&json!({"spec": case["pod"]}))});
            let pool = json!({"apiVersion": "paddock.dev/v1alpha1", "kind": "RunnerPool", "metadata": {"name": "a"}, "spec": spec});
            // The webhook lets a pool in if the API server is too busy to check it in time.
            let is_refused = async || {
                let request = http::Request::post(&url).header("content-type", "application/json");
                match s.client.request_text(request.body(pool.to_string().into_bytes()).unwrap()).await {
                    Err(kube::Error::Api(status)) if status.message.contains("spec.template") => Ok(()),
                    other => Err(format!("{other:?}")),
                }
            };
            eventually(&format!("{case} is refused"), is_refused).await;
        }
    });
}
