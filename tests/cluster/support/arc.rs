//! A stand-in for ARC, built on GitHub's own scale set client, with its resources.

use tokio::process::Command;

use super::{Scenario, Value, checkout, eventually, json};

/// The keys that ARC gives a credential.
pub fn credential(s: &Scenario) -> Value {
    let (id, key) = (&s.credentials.secret["app-id"], &s.credentials.secret["app-private-key"]);
    json!({"github_app_id": id, "github_app_installation_id": installation(s), "github_app_private_key": key})
}

pub fn installation(s: &Scenario) -> String {
    testbed::github::installation_id(s.account()).to_string()
}

/// Installs a scale set as ARC's chart would. Its name is the namespace's, and it has the label `<name>-extra` too.
pub async fn install(s: &Scenario) {
    let name = &s.namespace;
    for kind in ["AutoscalingRunnerSet", "AutoscalingListener"] {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema});
        let spec = json!({"group": "actions.github.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let metadata = json!({"name": format!("{plural}.actions.github.com")});
        s.apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec}).to_string()).await;
    }
    let secret = format!("{name}-gha-rs-github-secret");
    s.store(&secret, &credential(s)).await;
    let objects = format!(
        "
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata:
  name: {name}
  annotations: {{meta.helm.sh/release-name: {name}}}
  finalizers: [autoscalingrunnerset.actions.github.com/finalizer]
spec:
  githubConfigUrl: http://10.77.0.1/acme
  githubConfigSecret: {secret}
  runnerScaleSetLabels: [{name}-extra]
  minRunners: 1
  maxRunners: 6
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: {name}-gha-rs-no-permission
      containers: [{{name: runner, image: 'testbed.invalid/runner:1', command: [/home/runner/run.sh]}}]
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: arc}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: arc}}
roleRef: {{kind: ClusterRole, name: cluster-admin, apiGroup: rbac.authorization.k8s.io}}
subjects: [{{kind: ServiceAccount, name: arc, namespace: {name}}}]"
    );
    eventually("the cluster knows ARC's kinds", async || s.try_kubectl(&["apply", "-f", "-"], &objects).await).await;

    let from_secret =
        |variable, key| json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}});
    let container = json!({
        "name": "arc", "image": "testbed.invalid/busybox:1", "volumeMounts": [{"name": "program", "mountPath": "/arc"}],
        "command": ["/arc", "-namespace", name, "-name", name, "-url", "http://10.77.0.1/acme", "-installation", installation(s)],
        "env": [
            from_secret("APP_ID", "github_app_id"), from_secret("APP_KEY", "github_app_private_key"),
            {"name": "SSL_CERT_FILE", "value": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"},
        ],
    });
    let volume = json!({"name": "program", "hostPath": {"path": build().await, "type": "File"}});
    s.run_pod("arc", json!({"serviceAccountName": "arc", "containers": [container], "volumes": [volume]})).await;
}

async fn build() -> std::path::PathBuf {
    let (program, mut go) =
        (testbed::cluster_directory().join("arc"), Command::new(testbed::cache().join("tools/bin/go")));
    go.current_dir(checkout().join("tests/scaleset-client")).env("CGO_ENABLED", "0");
    let built = go.args(["build", "-buildvcs=false", "-o"]).arg(&program).arg("./arc").output().await.unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    program
}
