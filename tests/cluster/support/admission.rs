//! Admission rules that others have installed. Each applies to the scenario's namespace only, and is named after it.

use super::{Order, Scenario, Value, eventually, json, words};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

fn here(s: &Scenario) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": s.namespace}})
}

fn rules(group: &str, resource: &str, operations: &[&str]) -> Value {
    json!([{"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": operations}])
}

/// Refuses an operation on a pod unless `expression` holds, and waits until the kubectl command `probe` is refused.
pub async fn validate_pods(s: &Scenario, operation: &str, expression: &str, message: &str, probe: &str) {
    let name = &s.namespace;
    let policy = json!({
        "matchConstraints": {"resourceRules": rules("", "pods", &[operation])},
        "validations": [{"expression": expression, "message": message}],
    });
    let binding =
        json!({"policyName": name, "validationActions": ["Deny"], "matchResources": {"namespaceSelector": here(s)}});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        s.apply(
            &json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string(),
        )
        .await;
    }
    let is_refused = async || s.try_kubectl(&words(probe), "").await.err().filter(|said| said.contains(message));
    eventually("the rule is in force", async || is_refused().await.ok_or(String::new())).await;
}

/// Applies a JSON patch to each new pod, or to each write of a Deployment, and waits until that shows `sign`.
pub async fn mutate(s: &Scenario, resource: &str, patch: Value, sign: &str) {
    use base64::{Engine, prelude::BASE64_STANDARD};

    let (rules, probe) = match resource {
        "pods" => (rules("", resource, &["CREATE"]), "run"),
        _ => (rules("apps", resource, &["CREATE", "UPDATE"]), "create deployment"),
    };
    let authority = BASE64_STANDARD.encode(s.order::<String>(Order::Authority).await);
    let webhook = json!({
        "name": "injector.testbed.invalid", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules,
        "clientConfig": {"url": testbed::injector::url(&patch), "caBundle": authority}, "namespaceSelector": here(s),
    });
    let kind = "MutatingWebhookConfiguration";
    s.apply(
        &json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": s.namespace}, "webhooks": [webhook]})
            .to_string(),
    )
    .await;
    let probe = format!("{probe} probe --image=probe --dry-run=server -o yaml");
    eventually("the webhook is in force", async || {
        s.try_kubectl(&words(&probe), "").await.and_then(|said| if said.contains(sign) { Ok(()) } else { Err(said) })
    })
    .await;
}

pub async fn remove(s: &Scenario) {
    let kinds = "validatingadmissionpolicybinding,validatingadmissionpolicy,mutatingwebhookconfiguration";
    s.kubectl(&format!("delete {kinds} {} --ignore-not-found", s.namespace)).await;
}
