//! What ships beside the code, checked with its own tools: the chart, the alerts, the workflows and Argo CD's script.

#![allow(clippy::unwrap_used)]

use std::{collections::BTreeMap, path::Path, process::Command};

use serde_json::{Value, json};

fn run(program: &str, arguments: &[&str]) -> Result<String, String> {
    let path = format!("{}:{}", testbed::cache().join("tools/bin").display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(program);
    command.args(arguments).env("PATH", path).env("KUBECONFIG", "/dev/null").current_dir(checkout());
    let output = command.output().expect("`make unit` installs this program");
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(out + &err) }
}

fn checkout() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// By `KIND NAMESPACE/NAME`.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let named = |it: Value| {
        (format!("{} {}/{}", text(&it["kind"]), text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"])), it)
    };
    yaml.split("\n---")
        .map(|it| serde_saphyr::from_str::<Value>(it).unwrap())
        .filter(Value::is_object)
        .map(named)
        .collect()
}

fn chart(namespace: &str, values: &str) -> Result<String, String> {
    let settings = values.split_whitespace().flat_map(|value| ["--set", value]);
    run(
        "helm",
        &["template", "paddock", "config/chart", "--no-hooks", "-n", namespace]
            .into_iter()
            .chain(settings)
            .collect::<Vec<_>>(),
    )
}

#[test]
fn the_chart_and_the_kustomize_base_install_the_same() {
    let [mut chart, mut base] =
        [chart("paddock-system", ""), run("kubectl", &["kustomize", "config/base"])].map(|it| objects(&it.unwrap()));
    base.remove("Namespace /paddock-system").unwrap();
    // These concern Helm's own record of the release.
    chart.retain(|name, _| !name.ends_with("/paddock-stays-deployed"));
    for crd in chart.values_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
        assert_eq!(
            crd["metadata"].as_object_mut().unwrap().remove("annotations"),
            Some(json!({"helm.sh/resource-policy": "keep"}))
        );
    }
    for all in [&mut chart, &mut base] {
        let policy = &mut all.get_mut("ConfigMap paddock-system/paddock-policy").unwrap()["data"]["policy.yaml"];
        *policy = serde_saphyr::from_str(policy.as_str().unwrap()).unwrap();
    }
    assert_eq!(chart.keys().collect::<Vec<_>>(), base.keys().collect::<Vec<_>>());
    chart.iter().for_each(|(name, object)| assert_eq!(*object, base[name], "{name}"));
}

#[test]
fn each_value_reaches_its_object_and_a_misspelt_one_is_refused() {
    let values = "namespaces={a,b} imagePullSecret=pull proxy.https=http://proxy trust.certificates=PEM slack.botToken=x deliveries.secret=s
        deliveries.ingress.host=ci.example monitoring.podMonitor=true monitoring.rules=true monitoring.dashboard=true env.RUST_LOG=debug
        hostNetwork=true networkPolicy.extraCidrs={10.1.0.0/24} store.retentionDays=30 store.postgresSecret=database
        monitoring.otlpEndpoint=http://collector:4318 policy.prices.cpuHour=1 policy.prices.memoryGibHour=2";
    let yaml = chart("elsewhere", values).unwrap();
    assert!(!yaml.contains("paddock-system") && chart("elsewhere", values).unwrap() == yaml);
    let all = objects(&yaml);
    for (object, words) in [
        ("RoleBinding a/paddock-pools", "elsewhere"),
        ("RoleBinding b/paddock-pools", "elsewhere"),
        ("Deployment elsewhere/paddock", r#"{"name":"PADDOCK_NAMESPACES","value":"a,b"}"#),
        ("Deployment elsewhere/paddock", r#"{"name":"PADDOCK_AGENT_PULL_SECRET","value":"pull"}"#),
        ("Deployment elsewhere/paddock", r#"{"name":"RUST_LOG","value":"debug"}"#),
        ("Deployment elsewhere/paddock", r#"{"name":"PADDOCK_WEBHOOK_PORT","value":"9443"}"#),
        ("Deployment elsewhere/paddock", r#"{"containerPort":9443,"name":"webhook"}"#),
        ("Deployment elsewhere/paddock", r#"{"name":"PADDOCK_STORE_RETENTION_DAYS","value":"30"}"#),
        ("Deployment elsewhere/paddock", r#"{"name":"PADDOCK_STORE_POSTGRES_SECRET","value":"database"}"#),
        ("Deployment elsewhere/paddock", "OTEL_EXPORTER_OTLP_ENDPOINT"),
        ("APIService /v1alpha1.records.paddock.dev", "elsewhere"),
        ("ConfigMap elsewhere/paddock-policy", "cpuHour: 1"),
        ("Secret elsewhere/paddock-proxy", "HTTPS_PROXY"),
        ("Secret elsewhere/paddock-slack", "bot-token"),
        ("Secret elsewhere/paddock-github-webhook", "secret"),
        ("ConfigMap elsewhere/paddock-trust", "PEM"),
        ("Ingress elsewhere/paddock-deliveries", "ci.example"),
        ("NetworkPolicy elsewhere/paddock", "10.1.0.0/24"),
        ("PodMonitor elsewhere/paddock", "honorLabels"),
        ("PrometheusRule elsewhere/paddock", "{{ $labels.pool }}"),
        ("ConfigMap elsewhere/paddock-dashboard", "paddock_pods"),
    ] {
        assert!(all.get(object).is_some_and(|it| it.to_string().contains(words)), "{object}: {words}");
    }
    assert!(!all.contains_key("ClusterRoleBinding /paddock-pools"));
    assert!(!chart("a", "networkPolicy.enabled=false").unwrap().contains("kind: NetworkPolicy"));
    let without_store = chart("a", "store.enabled=false").unwrap();
    assert!(
        !without_store.contains("kind: APIService") && without_store.contains(r#""PADDOCK_STORE", value: "false""#)
    );
    // `helm upgrade --reuse-values` has none of the values that are newer than the installed chart.
    let newer = "store=null networkPolicy=null hostNetwork=null webhookPort=null monitoring.otlpEndpoint=null";
    assert_eq!(chart("a", newer), chart("a", ""));
    for (wrong, named) in [
        ("policy.organisationRule=acme", "organisationRule"),
        ("replica=1", "replica"),
        ("slack.channel=ci", "botToken"),
    ] {
        assert!(chart("a", wrong).unwrap_err().contains(named), "{wrong}");
    }
}

#[test]
fn the_alerts_and_the_workflows_pass_their_tools() {
    run("promtool", &["test", "rules", "tests/alerts.yaml"]).unwrap();
    run("actionlint", &[".github/workflows/ci.yaml", ".github/workflows/release.yaml"]).unwrap();
}

#[test]
fn argo_cd_tells_healthy_pools_and_tasks_from_the_others() {
    let patch: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(checkout().join("config/argocd/health.yaml")).unwrap())
            .unwrap();
    let script = patch["data"]["resource.customizations.health.paddock.dev_RunnerPool"].as_str().unwrap();
    for (generation, status, reason, expected) in [
        (2, "True", "Listening", "Healthy"),
        (1, "True", "Listening", "Progressing"),
        (2, "True", "Suspended", "Suspended"),
        (2, "False", "TryingTemplate", "Progressing"),
        (2, "False", "ImagePullFailed", "Degraded"),
    ] {
        let status = format!(
            "{{observedGeneration = {generation}, conditions = {{{{type = 'Ready', status = '{status}', reason = '{reason}'}}}}}}"
        );
        let program = format!(
            "obj = {{metadata = {{generation = 2}}, status = {status}}}; io.write((function() {script} end)().status)"
        );
        assert_eq!(run("lua", &["-e", &program]).unwrap(), expected);
    }
    let script = patch["data"]["resource.customizations.health.paddock.dev_RunnerTask"].as_str().unwrap();
    for (spec, phase, expected) in
        [("", "Running", "Progressing"), ("schedule = '@daily'", "Pending", "Healthy"), ("", "Error", "Degraded")]
    {
        let task = format!("{{metadata = {{}}, spec = {{{spec}}}, status = {{phase = '{phase}'}}}}");
        assert_eq!(
            run("lua", &["-e", &format!("obj = {task}; io.write((function() {script} end)().status)")]).unwrap(),
            expected
        );
    }
}

#[test]
fn the_json_schemas_take_the_samples_and_refuse_a_misspelt_field() {
    for (kind, folder) in [("RunnerPool", "samples"), ("RunnerTask", "tasks")] {
        let read = |path| std::fs::read_to_string(path).unwrap();
        let schema = read(checkout().join(format!("config/schemas/{}_v1alpha1.json", kind.to_lowercase())));
        let schema = jsonschema::validator_for(&serde_json::from_str(&schema).unwrap()).unwrap();
        let files = checkout().join("config").join(folder).read_dir().unwrap().map(|entry| read(entry.unwrap().path()));
        let samples: Vec<Value> =
            files.flat_map(|text| objects(&text).into_values()).filter(|it| it["kind"] == kind).collect();
        assert!(!samples.is_empty());
        for mut sample in samples {
            schema.validate(&sample).unwrap();
            sample["spec"]["template"]["spec"]["nodeSelectr"] = json!({});
            assert!(!schema.is_valid(&sample));
        }
    }
}
